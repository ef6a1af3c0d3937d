"""What runs in a worker: load the model, run the method, return records."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from whyserve.config.settings import WorkerSettings
from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.schema import Players
from whyserve.engine.plan import Work, players_for
from whyserve.methods import methods_for
from whyserve.methods.running import run_dataset, run_rows
from whyserve.model.method import Context, Method, Options, Scope
from whyserve.registry.data import DEFAULT_BACKGROUND
from whyserve.registry.loading import LoadedModel, default_context, load
from whyserve.registry.version import ModelVersion, Place
from whyserve.results import KINDS
from whyserve.results.kind import DatasetKind, RowKind

_RESOLVED: WeakKeyDictionary[Work, tuple[Method[Any], Options, Players]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Computed:
    records: list[bytes]
    evaluations: int  # rows that the model scored


def execute(work: Work, rows: Batch, labels: Floats | None = None) -> Computed:
    """One record for each row; or, for a dataset method, one for them all."""
    with computing(work, rows) as context:
        method, options, _ = _RESOLVED[work]
        kind = KINDS[method.result_kind]
        before = context.model.evaluations
        if isinstance(kind, RowKind):
            outputs = outputs_of(work, context, rows.values)
            found = run_rows(context, method, options, rows, outputs)
            records = kind.records(context, method, rows, outputs, found)
        else:
            assert isinstance(kind, DatasetKind)
            named = None if work.outputs is None else np.array(work.outputs)
            found = run_dataset(context, method, options, rows, labels, named)
            records = [kind.record(context, rows, found)]
        return Computed(records, context.model.evaluations - before)


@contextmanager
def computing(work: Work, rows: Batch | None = None) -> Iterator[Context]:
    """The context for some work. A remote model must be unchanged before and after it."""
    loaded = _loaded(work.model_id, work.version, work.place, work.fingerprint)
    version, background = loaded.version, work.background
    if isinstance(background, str):
        background = Batch(version.rows.backgrounds[background])
    if (resolved := _RESOLVED.get(work)) is None:
        method = methods_for(version.profile)[work.method]
        players = players_for(version.profile.schema, work.groups, method)
        resolved = _RESOLVED[work] = method, method.options.model_validate(work.options), players
    method, _, players = resolved
    scope = Scope(version.profile, work.units, players, background.values, work.seed)
    loaded.require(method, scope)
    if version.profile.remote:
        loaded.check_unchanged()
    context = loaded.context(scope, work.scope_key, work.background == DEFAULT_BACKGROUND)
    context = context.unpack(background)[0].unpack(rows or background)[0]
    yield context
    if version.profile.remote:
        loaded.check_unchanged()


def outputs_of(work: Work, context: Context, rows: Floats) -> Ints:
    """The outputs to explain for each row, shape (rows, k)."""
    if work.outputs is not None:
        return np.array([work.outputs] * len(rows), dtype=np.intp)
    return context.model.score_rows(rows, context.profile.units[0]).argmax(axis=1)[:, None]


def check_unchanged(work: Work) -> None:
    _loaded(work.model_id, work.version, work.place, work.fingerprint).check_unchanged()


def prepare(work: Work) -> None:
    with computing(work) as context:
        methods_for(context.profile)[work.method].prepare(context)


def warm_up(model_id: str, version: int, place: Place, fingerprint: str) -> None:
    """Load a model and prepare its methods, so that its first request waits for neither."""
    loaded = _loaded(model_id, version, place, fingerprint)
    context = default_context(loaded)
    # The exact ones go last, as the last to be evicted.
    for method in reversed(methods_for(context.profile).values()):
        if method.unsupported_reason(context, method.options()) is None:
            loaded.require(method, context)
            method.prepare(context)


@cache
def _models() -> LRUCache[tuple[Place, str], LoadedModel]:
    return LRUCache(WorkerSettings().max_models)


def _loaded(model_id: str, number: int, place: Place, fingerprint: str) -> LoadedModel:
    models = _models()
    if (loaded := models.get((place, fingerprint))) is None:
        version = ModelVersion.read(model_id, number, Path(place.folder), place.source)
        evicts = len(models) == models.maxsize
        loaded = models[place, fingerprint] = load(version, WorkerSettings().table_mb * 2**20)
        if evicts:
            gc.collect()  # a model refers to itself, so only a collection frees its tables
    return loaded
