"""Resolve a request against one model version, without loading the model."""

from __future__ import annotations

import pickle
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import orjson

from whyserve.core.arrays import digest
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Players, Schema
from whyserve.core.units import Units
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.methods import METHODS, methods_for
from whyserve.methods.auto import AUTO, choose_method
from whyserve.modalities import modality_of
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.vocabulary import OutOfVocabulary
from whyserve.model.method import Method, Options, Scope
from whyserve.model.profile import Profile
from whyserve.registry.data import DEFAULT_BACKGROUND, check_background_size
from whyserve.registry.loading import scope_key
from whyserve.registry.version import ModelVersion, Place
from whyserve.results import KINDS
from whyserve.results.kind import DatasetKind, ResultKind

# Raise this when the records in the cache change their form.
RECORD_REVISION = 2

_SMALL_WORK_BYTES = 10_000


@dataclass(frozen=True, eq=False)
class Work:
    """What a worker needs of a plan. It is sent with every chunk, so it is small."""

    model_id: str
    version: int
    place: Place
    fingerprint: str
    method: str
    options: dict[str, Any]
    units: Units
    groups: dict[str, list[str]]
    outputs: tuple[int, ...] | None  # None leaves the choice to each row, or to the method
    background: str | Batch
    seed: int
    scope_key: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        """Most work repeats, so it is pickled once, and a worker keeps what it made of it."""
        return _known_work if len(self._pickled) < _SMALL_WORK_BYTES else _work, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps([getattr(self, field.name) for field in fields(self)])


def _work(pickled: bytes) -> Work:
    return Work(*pickle.loads(pickled))


@lru_cache(32)
def _known_work(pickled: bytes) -> Work:
    return _work(pickled)


@dataclass(frozen=True, eq=False)
class Plan:
    version: ModelVersion
    method: Method[Any]
    options: Options
    scope: Scope
    work: Work
    warnings: tuple[str, ...]

    @cached_property
    def key(self) -> bytes:
        """With a canonical row, this decides every number of its explanation."""
        work = self.work
        parts = [RECORD_REVISION, work.fingerprint, work.method, self.method.revision]
        parts += [work.options, work.groups, work.outputs, work.seed]
        return digest(orjson.dumps(parts), work.scope_key)

    @cached_property
    def kind(self) -> ResultKind:
        return KINDS[self.method.result_kind]

    @cached_property
    def is_dataset(self) -> bool:
        return isinstance(self.kind, DatasetKind)

    @cached_property
    def cost(self) -> float:
        return self.method.cost(self.scope, self.options)

    @cached_property
    def values_per_row(self) -> int:
        per_output = self.method.values_per_output(self.scope, self.options)
        return per_output * len(self.work.outputs or (0,))

    @cached_property
    def header(self) -> dict[str, Any]:
        """The fields of a result that say what was resolved."""
        work = self.work
        name = work.background if isinstance(work.background, str) else None
        background = {"name": name, "rows": len(self.scope.background)}
        reference = self.method.reference(self.scope, self.options)
        return {
            "model": {
                "id": work.model_id,
                "version": work.version,
                "fingerprint": work.fingerprint,
            },
            "method": work.method,
            "options": work.options,
            "units": work.units,
            "seed": work.seed,
            "background": background | ({"reference": reference} if reference else {}),
        }

    @cached_property
    def replay(self) -> dict[str, Any]:
        """The request fields that give this plan again, whatever is registered later."""
        work, outputs = self.work, self.version.profile.outputs
        background = work.background
        return {
            "model_id": work.model_id,
            "model_version": work.version,
            "method": work.method,
            "options": work.options,
            "outputs": work.outputs and [outputs[at] for at in work.outputs],
            "units": work.units,
            "background": background if isinstance(background, str) else self.show(background),
            "groups": work.groups,
            "seed": work.seed,
        }

    def show(self, rows: Batch) -> list[dict[str, Any]]:
        return modality_of(self.version.profile.schema).show(rows)


def make_plan(version: ModelVersion, request: ExplainRequest) -> Plan:
    profile = version.profile
    units = request.units or profile.units[0]
    if units not in profile.units:
        raise InvalidInput.at(["units"], f"this model has {', '.join(profile.units)}")
    if request.method != AUTO and request.method not in METHODS:
        raise InvalidInput.at(["method"], f"the methods are {AUTO}, {', '.join(METHODS)}")
    groups = profile.schema.groups if request.groups is None else request.groups
    background, warnings = _background(version, request)
    inline = background if isinstance(background, Batch) else None
    values = inline.values if inline else version.rows.backgrounds[str(background)]
    players = players_for(profile.schema, groups, METHODS.get(request.method))
    scope = Scope(
        profile, units, players, values, request.seed, by_default=background == DEFAULT_BACKGROUND
    )

    method = methods_for(profile).get(request.method) or choose_method(scope)
    options = _options(method, request)
    if reason := method.unsupported_reason(scope, options):
        raise InvalidInput.at(
            ["method"],
            f"{method.name} can't explain this: {reason.rstrip('.')}. "
            f"`{AUTO}` picks a method that can.",
            code="method_not_usable",
        )
    stored_labels = request.instances is None and version.manifest.has_labels
    options = method.resolve(scope, options, request.labels is not None or stored_labels)
    work = Work(
        version.model_id,
        version.version,
        version.place,
        version.fingerprint,
        method.name,
        options.model_dump(mode="json", by_alias=True),
        units,
        groups,
        _outputs(
            profile, method, [named] if (named := method.named_output(options)) else request.outputs
        ),
        background,
        request.seed,
        scope_key(scope, background == DEFAULT_BACKGROUND),
    )
    return Plan(
        version, method, options, scope, work, tuple(f"Background: {text}" for text in warnings)
    )


def players_for(
    schema: Schema, groups: dict[str, list[str]], method: Method[Any] | None
) -> Players:
    kind = modality_of(schema)
    over_rows = method is not None and isinstance(KINDS[method.result_kind], DatasetKind)
    return kind.features(groups) if over_rows else kind.players(groups)


def _background(version: ModelVersion, request: ExplainRequest) -> tuple[str | Batch, list[str]]:
    given = DEFAULT_BACKGROUND if request.background is None else request.background
    if isinstance(given, list):
        check_background_size(version.profile.schema, len(given))
        schema, faults = version.profile.schema, RowFaults(["background"])
        rows = modality_of(schema).parse(given, faults)
        return rows, [*faults.warnings, *OutOfVocabulary.of(schema, rows).warnings()]
    if given not in version.manifest.backgrounds:
        names = ", ".join(version.manifest.backgrounds)
        raise InvalidInput.at(["background"], f"give rows, or one of these names: {names}")
    return given, []


def _options(method: Method[Any], request: ExplainRequest) -> Options:
    known = method.options.model_fields
    if unknown := [name for name in request.options if name not in known]:
        chosen = f", which `{AUTO}` chose," if request.method == AUTO else ""
        raise InvalidInput.at(
            ["options", unknown[0][:100]],
            f"{method.name}{chosen} has no such option; it has {', '.join(known) or 'none'}",
        )
    return parse_body(method.options, request.options, "options")


def _outputs(
    profile: Profile, method: Method[Any], asked: list[str] | None
) -> tuple[int, ...] | None:
    if asked is not None:
        position = {name: at for at, name in enumerate(profile.outputs)}
        for at, name in enumerate(asked):
            if name not in position:
                known = ", ".join(profile.outputs[:50])
                raise InvalidInput.at(["outputs", at], f"the model's outputs are {known}")
        return tuple(dict.fromkeys(position[name] for name in asked))
    if isinstance(KINDS[method.result_kind], DatasetKind):
        return None
    if profile.task == "regression":
        return tuple(range(len(profile.outputs)))
    if profile.decision:
        return (profile.outputs.index(str(profile.decision.output)),)
    return (1,) if len(profile.outputs) == 2 else None
