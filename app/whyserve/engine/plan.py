"""Resolve a request against one model version, without loading the model."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import orjson
from cachetools import LRUCache

from whyserve.core.arrays import digest
from whyserve.core.axes import By
from whyserve.core.batch import Batch
from whyserve.core.cached import cached_property
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Players
from whyserve.core.units import Units
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.methods import METHODS, methods_for
from whyserve.methods.auto import AUTO, choose_method
from whyserve.methods.revisions import revisions_of
from whyserve.modalities import modality_of
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.players import players_of
from whyserve.modalities.vocabulary import OutOfVocabulary
from whyserve.model.labels import output_position
from whyserve.model.method import Method, Options, Scope
from whyserve.model.profile import Profile
from whyserve.registry.data import DEFAULT_BACKGROUND, check_background_size
from whyserve.registry.loading import scope_key
from whyserve.registry.version import ModelVersion
from whyserve.results import KINDS
from whyserve.results.kind import DatasetKind, ResultKind
from whyserve.results.reasons import Reasoner

# Raise this when `Answers` change their form in the cache.
_ANSWERS_REVISION = 3
_SECONDS_PER_VALUE = 1.5e-6  # to turn one attribution into JSON
_MOST_USUAL_LABELS = 50  # past this, each row's likeliest label is explained
_IF_LOGITS = '. If those are logits, register it with its task and output_units="log_odds"'
_KEPT_PLANS, _KEPT_PLAN_CHARACTERS = 128, 10_000


# A registered name, the request's own rows, or None where each row has its own rival.
Background = str | Batch | None


class Resolved(NamedTuple):
    """All that a request chooses, with the defaults filled in. It is small, and can be pickled."""

    method: str
    options: dict[str, Any]
    units: Units
    groups: dict[str, list[str]]
    by: By | None
    outputs: tuple[int, ...] | None  # None leaves the choice to each row, or to the method
    background: Background
    seed: int
    reasons: dict[str, Any] | None  # only where they need more of the model than attributions


@dataclass(frozen=True, eq=False)
class Plan:
    """What to compute for any rows: with a row, it decides every number of the answer."""

    version: ModelVersion
    resolved: Resolved
    warnings: tuple[str, ...] = ()
    views: dict[Any, Any] = field(default_factory=dict)  # kept by `view_for`

    @cached_property
    def method(self) -> Method[Any]:
        return methods_for(self.version.profile)[self.resolved.method]

    @cached_property
    def options(self) -> Options:
        return self.method.options.model_validate(self.resolved.options)

    @cached_property
    def kind(self) -> ResultKind:
        return KINDS[self.method.result_kind]

    @cached_property
    def is_dataset(self) -> bool:
        return isinstance(self.kind, DatasetKind)

    @cached_property
    def scope(self) -> Scope:
        own = self.resolved
        players = _players(self.version.profile, own.method, own.groups, own.by)
        scope = _scope(self.version, own.units, players, own.background, own.seed)
        profile, rule = scope.profile, scope.profile.decision
        if rule and rule.output is None and own.outputs and len(own.outputs) == 1:
            rule = rule.on(profile.outputs[own.outputs[0]])
            return replace(scope, profile=replace(profile, decision=rule))
        return scope

    @cached_property
    def features(self) -> Players:
        """What a reason can name."""
        schema, own = self.version.profile.schema, self.resolved
        return players_of(schema, own.groups, own.by, over_rows=True)

    @cached_property
    def scope_key(self) -> bytes:
        return scope_key(self.scope, self.scope.by_default)

    @cached_property
    def revisions(self) -> dict[str, int]:
        return revisions_of(self.resolved.method, self.scope.profile.schema)

    @cached_property
    def key(self) -> bytes:
        """The plan's part of a cache key."""
        own = self.resolved
        parts = [_ANSWERS_REVISION, self.version.fingerprint, self.revisions]
        parts += [own.options, own.groups, own.by, own.outputs, own.seed, own.reasons]
        rows = own.background.digests if isinstance(own.background, Batch) else ()
        return digest(orjson.dumps(parts), self.scope_key, *rows)

    @cached_property
    def cost(self) -> float:
        """The most work for one row, counted in the model's predictions."""
        return self.method.cost(self.scope, self.options)

    @cached_property
    def values_per_row(self) -> int:
        """The most numbers in one row's entries."""
        per_output = self.method.values_per_output(self.scope, self.options)
        return per_output * len(self.resolved.outputs or (0,))

    @cached_property
    def seconds_per_row(self) -> float:
        """An estimate, which sizes and orders work and never changes a result."""
        model_seconds = self.cost * self.version.profile.seconds_per_row
        return model_seconds + self.values_per_row * _SECONDS_PER_VALUE

    def rows_within(self, seconds: float, values: int) -> int:
        """How many rows take about so long, and give at most so many numbers. At least one."""
        return max(1, min(int(seconds / self.seconds_per_row), values // self.values_per_row))

    @cached_property
    def replay(self) -> dict[str, Any]:
        """The request fields that give this plan again, whatever is registered later."""
        own, profile = self.resolved, self.version.profile
        fields = {"model_id": self.version.model_id, "model_version": self.version.version}
        fields |= own._asdict() | {
            "outputs": own.outputs and [profile.outputs[at] for at in own.outputs]
        }
        del fields["reasons"]  # a result echoes them in full
        if own.by is None:
            del fields["by"]
        if isinstance(own.background, Batch):
            fields["background"] = modality_of(profile.schema).show(own.background)
        if own.background is None:
            fields["against"] = []  # a result lists them, as it does the instances
        return fields


class Planner:
    """Makes plans and keeps the latest, since most traffic repeats a few with new rows."""

    def __init__(self) -> None:
        self._plans: LRUCache[Any, Plan] = LRUCache(_KEPT_PLANS)
        self._lock = threading.Lock()  # even a look-up reorders the cache

    def plan(self, version: ModelVersion, request: ExplainRequest) -> Plan:
        if isinstance(request.background, list):
            return make_plan(version, request)
        fields = (request.method, request.options, request.outputs, request.units, request.groups)
        given = (request.instances is None, request.labels is None, request.against is None)
        reasons = request.reasons and request.reasons.model_dump_json(exclude_unset=True)
        key = (
            version,
            f"{fields!r}{request.by!r}{reasons}",
            request.background,
            request.seed,
            given,
        )
        with self._lock:
            plan = self._plans.get(key)
        if plan is None:
            plan = make_plan(version, request)
            if len(key[1]) < _KEPT_PLAN_CHARACTERS:
                with self._lock:
                    self._plans[key] = plan
        return plan


def make_plan(version: ModelVersion, request: ExplainRequest) -> Plan:
    profile = version.profile
    units = request.units or profile.units[0]
    if units not in profile.units:
        advice = _IF_LOGITS if units == "probability" and len(profile.units) == 1 else ""
        raise InvalidInput.at(["units"], f"this model has {', '.join(profile.units)}{advice}")
    if request.method != AUTO and request.method not in METHODS:
        raise InvalidInput.at(["method"], f"the methods are {AUTO}, {', '.join(METHODS)}")
    registered = profile.schema.groups if request.by is None else {}
    groups = registered if request.groups is None else request.groups
    background, warnings = _background(version, request)
    players = _players(profile, request.method, groups, request.by)
    scope = _scope(version, units, players, background, request.seed)
    is_summary = request.instances is None
    method = methods_for(profile).get(request.method) or choose_method(scope, over_rows=is_summary)
    options = _options(method, request)
    if reason := method.unsupported_reason(scope, options):
        raise InvalidInput.at(
            ["method"],
            f"{method.name} can't explain this: {reason.rstrip('.')}. "
            f"`{AUTO}` picks a method that can.",
            code="method_not_usable",
        )
    if scope.has_rivals:
        _check_takes_rivals(method, scope, options)
    stored_labels = request.instances is None and version.manifest.has_labels
    options = method.resolve(scope, options, request.labels is not None or stored_labels)
    named = method.named_output(options)
    resolved = Resolved(
        method.name,
        options.model_dump(mode="json", by_alias=True),
        units,
        groups,
        request.by,
        _outputs(profile, method, [named] if named else request.outputs),
        background,
        request.seed,
        Reasoner(request.reasons, version.terms).for_plan() if request.reasons else None,
    )
    return Plan(version, resolved, tuple(f"Background: {text}" for text in warnings))


def _players(profile: Profile, method: str, groups: dict[str, list[str]], by: By | None) -> Players:
    over_rows = method != AUTO and isinstance(KINDS[METHODS[method].result_kind], DatasetKind)
    return players_of(profile.schema, groups, by, over_rows=over_rows)


def _scope(
    version: ModelVersion, units: Units, players: Players, background: Background, seed: int
) -> Scope:
    named = version.rows.backgrounds
    if background is None:
        rows = named[DEFAULT_BACKGROUND][:1]
    else:
        rows = named[background] if isinstance(background, str) else background.values
    return Scope(
        version.profile,
        units,
        players,
        rows,
        seed,
        by_default=background == DEFAULT_BACKGROUND,
        backgrounds=named,
        has_rivals=background is None,
    )


def _check_takes_rivals(method: Method[Any], scope: Scope, options: Options) -> None:
    if reference := method.reference(scope, options):
        message = f"{method.name} compares a row with {reference}, so it takes no other row"
        raise InvalidInput.at(["against"], message)
    if not method.takes_rivals:
        message = f"{method.name} doesn't compare two rows; use a Shapley method"
        raise InvalidInput.at(["against"], message)


def _background(version: ModelVersion, request: ExplainRequest) -> tuple[Background, list[str]]:
    if request.against is not None:
        if request.background is not None:
            raise InvalidInput.at(["against"], "give against or background, not both")
        if request.instances is None:
            raise InvalidInput.at(["against"], "give the instances that `against` is about")
        return None, []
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
    kind, is_by_label = KINDS[method.result_kind], profile.decision and not profile.decision.output
    if is_by_label and kind.decides and not kind.ranks_features and len({*(asked or ())}) != 1:
        raise InvalidInput.at(["outputs"], "each label has its own decision, so name one label")
    if asked is not None:
        found = (output_position(profile, name, ["outputs", at]) for at, name in enumerate(asked))
        return tuple(dict.fromkeys(found))
    if isinstance(kind, DatasetKind):
        return None
    if profile.task in ("regression", "generation"):
        return tuple(range(len(profile.outputs)))
    if profile.decision and profile.decision.output:
        return (profile.outputs.index(profile.decision.output),)
    if profile.task == "multilabel" and len(profile.outputs) <= _MOST_USUAL_LABELS:
        return tuple(range(len(profile.outputs)))
    return (1,) if len(profile.outputs) == 2 else None
