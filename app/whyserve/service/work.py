"""A plan as it travels to a worker process, and the models that such a process keeps loaded."""

from __future__ import annotations

import gc
import pickle
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from whyserve.config.settings import WorkerSettings
from whyserve.engine.plan import Plan, Resolved
from whyserve.methods import methods_for
from whyserve.registry.loading import LoadedModel, default_context, load
from whyserve.registry.version import ModelVersion, Place

T = TypeVar("T")

_SMALL_WORK_BYTES = 10_000
_PICKLED: WeakKeyDictionary[Plan, bytes] = WeakKeyDictionary()


class Address(NamedTuple):
    """Where a worker finds a version."""

    model_id: str
    number: int
    place: Place
    fingerprint: str

    @classmethod
    def of(cls, version: ModelVersion) -> Address:
        return cls(version.model_id, version.version, version.place, version.fingerprint)


def work_of(plan: Plan) -> bytes:
    """What `perform` needs of a plan. It is sent with every chunk, so it is pickled once."""
    if (work := _PICKLED.get(plan)) is None:
        work = _PICKLED[plan] = pickle.dumps((Address.of(plan.version), plan.resolved))
    return work


def perform(work: bytes, function: Callable[..., T], *arguments: Any) -> T:
    """In a worker, call `function(loaded, plan, *arguments)`."""
    address, plan = (_known_plan if len(work) < _SMALL_WORK_BYTES else _plan)(work)
    return function(loaded_model(address), plan, *arguments)


def warm_up(address: Address) -> None:
    """Load a model and prepare its methods, so that its first request waits for neither."""
    loaded = loaded_model(address)
    context = default_context(loaded)
    # The exact ones go last, as the last to be evicted.
    for method in reversed(methods_for(context.profile).values()):
        if method.unsupported_reason(context, method.options()) is None:
            loaded.require(method, context)
            method.prepare(context)


def loaded_model(address: Address) -> LoadedModel:
    models = _models()
    if (loaded := models.get(address)) is None:
        model_id, number, place, _ = address
        version = ModelVersion.read(model_id, number, Path(place.folder), place.source)
        evicts = len(models) == models.maxsize
        loaded = models[address] = load(version, WorkerSettings().table_mb * 2**20)
        if evicts:
            _known_plan.cache_clear()
            gc.collect()  # a model refers to itself, so only a collection frees its tables
    return loaded


@cache
def _models() -> LRUCache[Address, LoadedModel]:
    return LRUCache(WorkerSettings().max_models)


def _plan(work: bytes) -> tuple[Address, Plan]:
    address: Address
    resolved: Resolved
    address, resolved = pickle.loads(work)
    return address, Plan(loaded_model(address).version, resolved)


_known_plan = lru_cache(32)(_plan)
