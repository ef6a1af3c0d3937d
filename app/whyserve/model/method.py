"""What a method is given, what it returns, and what it says of itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from whyserve.core.arrays import Bools, Floats, Ints, digest, row_rng
from whyserve.core.batch import Batch, Texts, joined
from whyserve.core.cached import cached_property
from whyserve.core.inputs import Metadata
from whyserve.core.schema import Players
from whyserve.core.units import Units
from whyserve.model.profile import Capability, CapabilityName, Profile
from whyserve.model.ranges import TrainingRanges
from whyserve.model.route import Route, choose_route
from whyserve.model.verified import Model
from whyserve.structure.additive import Structure


class Options(BaseModel):
    """A method's options. Every field has a default and a description."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True, eq=False)
class Scope:
    """A resolved request, as far as it is known without loading the model."""

    profile: Profile
    units: Units
    players: Players
    background: Floats  # canonical rows
    seed: int
    by_default: bool = field(default=False, kw_only=True)  # whether it is the default background
    backgrounds: Mapping[str, Floats] = field(default_factory=dict, kw_only=True)  # as registered
    # Whether each row has a background of its own, of one row. Until `Context.against` gives that,
    # `background` is a stand-in.
    has_rivals: bool = field(default=False, kw_only=True)

    @property
    def is_slow(self) -> bool:
        """Whether the model is a network or a server that reads texts or images."""
        return bool(self.profile.media and self.profile.media.slow)

    @cached_property
    def route(self) -> Route:
        return choose_route(self.profile, self.units, self.players)


@dataclass(frozen=True, eq=False)
class Context(Scope):
    """A scope with the loaded model, in the process that computes."""

    model: Model
    sample: Floats  # the stored sample of typical rows, in random order
    population: Floats  # that sample, or the background if the request chose its own
    key: bytes  # identifies the units, players, background and population, for `Model.prepared`
    metadata: Sequence[Metadata] | None = None  # of a dataset method's rows
    sample_queries: Ints | None = None  # for a dataset method, as `StoredRows.queries`

    def queries(self, row_count: int) -> Floats:
        """For each of a dataset method's rows, a number for its query. NaN if it has none."""
        known = self.metadata or [Metadata()] * row_count
        return np.array([each.get("query") for each in known], dtype=np.float64)

    @property
    def texts(self) -> Texts:
        """What the negative codes stand for, in the stored rows and in those that were unpacked."""
        return joined(self.model.texts, self.model.schema.texts)

    @property
    def ranges(self) -> TrainingRanges:
        """What the registered data held. An older version's sample stands in for what it lacks."""
        if (stored := self.profile.seen) and stored.values:
            return stored

        def derived() -> TrainingRanges:
            own = TrainingRanges.of(self.profile.schema, self.sample)
            return (
                replace(own, low=stored.low, high=stored.high, missing=stored.missing)
                if stored
                else own
            )

        return self.model.prepared("ranges", derived)

    def with_texts(self, texts: Texts) -> Context:
        """A context whose model can also score these texts, in any mix with other rows."""
        if not texts or texts is self.model.texts:
            return self
        return replace(self, model=self.model.with_texts(texts))

    def unpack(self, batch: Batch) -> tuple[Context, Floats]:
        """The context for a batch, and its rows as a float matrix that methods may mix."""
        return self.with_texts(batch.texts), batch.values

    def against(self, rival: Batch) -> Context:
        """The context for the rows whose whole background is this one row."""
        key, row = digest(self.key, *rival.digests), rival.values
        return replace(self, background=row, population=row, key=key).with_texts(rival.texts)

    def black_box(self) -> Context:
        """A context in which nothing that was parsed from the model is used."""
        return replace(self, model=self.model.black_box)

    def without_probed(self) -> Context:
        """For work that has no single row to check the model's `probes` on."""
        return self.black_box() if self.model.probes else self

    def linked_structure(self) -> Structure | None:
        """The structure that can score this request's games, if there is one."""
        return self._structure_in(self.units) if self.route.has_link else None

    def column_wise_structure(self, units: Units) -> Structure | None:
        """The structure, if it gives these units and each of its columns reads one raw column."""
        return self._structure_in(units) if self.profile.is_column_wise(units) else None

    def _structure_in(self, units: Units) -> Structure | None:
        """Under other libraries than at registration, it may have failed its check."""
        structure = self.model.structure
        return structure if structure and units in structure.links else None

    def rng(self, row: Floats) -> np.random.Generator:
        """Randomness from the seed and the row itself, never from its place in a batch."""
        return row_rng(self.seed, row)


@dataclass(frozen=True, eq=False)
class Attribution:
    """Explanations of n rows for k outputs each, over m players.

    Lists are indexed [row][output]. An empty one means that there is nothing to say.
    """

    values: Floats  # (n, k, m)
    prediction: Floats  # (n, k)
    base_value: Floats | None  # (n, k); None where the method is not additive
    exact: Bools  # (n,): whether the values are exact Shapley values
    stderr: Floats | None = None  # (n, k, m); NaN in a row where nothing was sampled
    diagnostics: list[list[dict[str, Any]]] = field(default_factory=list)
    # Further fields of each attribution, such as {"condition": [one per player]}.
    annotations: list[list[dict[str, list[Any]]]] = field(default_factory=list)
    # Per row. Equal texts are merged across rows, so they should hold no row's own figures.
    warnings: list[list[str]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # the same for every row
    features: tuple[str, ...] | None = None  # names for the last axis, if not the players
    sum_stderr: Floats | None = None  # (n, k, sums): an estimator's, for `FeatureSpace.sums`
    sizes: Floats | None = None  # (n, k): Σ|part|, where parts may cancel within a player

    @classmethod
    def concat(cls, parts: list[Attribution]) -> Attribution:
        """The rows of several results of one method, in order."""
        joined: dict[str, Any] = {}
        for name, first in vars(parts[0]).items():
            if isinstance(first, np.ndarray):
                joined[name] = np.concatenate([getattr(part, name) for part in parts])
            elif isinstance(first, list):
                joined[name] = [row for part in parts for row in getattr(part, name)]
        return replace(parts[0], **joined)


@dataclass(frozen=True, eq=False)
class Importance:
    """How much each of m players matters over a data set, for k outputs."""

    values: Floats  # (k, m)
    outputs: tuple[str | None, ...]  # None stands for the model as a whole
    stderr: Floats | None = None
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    signed: bool = False  # whether a negative value matters as much, and so ranks by its size


@dataclass(frozen=True, eq=False)
class Measured:
    """Entries about many rows together, in the form that their kind of result declares."""

    entries: list[dict[str, Any]]
    details: dict[str, Any]
    warnings: list[str]


class Method(ABC, Generic[OptionsT]):
    """The API process imports every method, so import numba or torch only when computing."""

    name: ClassVar[str]
    summary: ClassVar[str]  # one sentence, for GET /methods
    result_kind: ClassVar[str]  # the section of its kind of result
    options: type[OptionsT]
    revision: ClassVar[int] = 1  # raise it when the numbers change: it is in the cache key
    delegates: ClassVar[tuple[str, ...]] = ()  # the methods that it may hand work to
    is_sampled: ClassVar[bool] = False  # whether its attributions can have standard errors
    needs: CapabilityName | None = None
    needs_labels: ClassVar[bool] = False
    takes_rivals: ClassVar[bool] = False  # whether it means something against a single row
    checks_probes: ClassVar[bool] = False  # for a dataset method: row by row, by itself
    needs_additive_units: ClassVar[bool] = True  # whether `needs` must hold in the asked units

    def for_modality(self, modality: Any) -> Method[Any]:
        """The method for models of this `Modality` class, which may add options of its own."""
        return self

    def unsupported_reason(self, scope: Scope, options: OptionsT) -> str | None:
        """Why the method can't serve this scope, and the way out; None if it can."""
        if (failure := scope.profile.failures.get(self.name)) and failure.is_final:
            return failure.reason
        return self.missing_from(scope.profile.capabilities, scope.units)

    def missing_from(
        self, capabilities: Mapping[CapabilityName, Capability], units: Units
    ) -> str | None:
        """Why these capabilities don't meet `needs`; None if they do."""
        if self.needs is None:
            return None
        found = capabilities[self.needs]
        if found.reason is None and self.needs_additive_units and units not in found.units:
            return f"it is exact only in {' or '.join(found.units)}, not in {units}"
        return found.reason

    def resolve(self, scope: Scope, options: OptionsT, has_labels: bool) -> OptionsT:
        """The options with model-dependent defaults filled in, as the result echoes them."""
        return options

    @abstractmethod
    def cost(self, scope: Scope, options: OptionsT) -> float:
        """The most work for one row, counted in model predictions of one row in a batch."""

    def prepare(self, context: Context) -> None:
        """Build and compile what the default options need, before the first request."""

    def one_off(self, context: Context, options: OptionsT) -> int:
        """Prepare for these options. Gives the model rows that this takes, which all rows share."""
        self.prepare(context)
        return 0 if self.reference(context, options) else len(context.background)

    def reference(self, scope: Scope, options: OptionsT) -> str | None:
        """What a row is compared with, in words, if that is not the background."""
        return None

    def named_output(self, options: OptionsT) -> str | None:
        """An output that the options choose, in place of the request's `outputs`."""
        return None

    def counts_instances(self, options: OptionsT) -> bool:
        """Whether the options tell instances apart by their place, so that none may be skipped."""
        return False

    def attributes(self, profile: Profile, options: OptionsT) -> list[str]:
        """The columns that it groups rows by, which needn't be the model's."""
        return []

    def needs_queries(self, options: OptionsT) -> bool:
        """Whether it measures a ranker by query, so that each row must name its own."""
        return False

    def values_per_output(self, scope: Scope, options: OptionsT) -> int:
        """The most numbers in one row's entry, by which replies and chunks are bounded."""
        return len(scope.players)

    def shares(self, values: Floats) -> dict[str, Bools]:
        """Named conditions on values. `summarize` reports how often each one holds."""
        return {}


class RowMethod(Method[OptionsT]):
    """Explains each row on its own: the answer can't depend on the rest of the batch."""

    result_kind = "explanations"
    takes_rivals = True
    adds_up: ClassVar[bool] = True  # whether a visible residual is a fault, to be warned of

    @abstractmethod
    def explain(
        self, context: Context, options: OptionsT, instances: Batch, outputs: Ints
    ) -> Attribution:
        """`outputs` is (n, k): the positions in `model.outputs` to explain for each row."""

    def explain_pairs(
        self, context: Context, instances: Batch, rivals: Batch, outputs: Ints
    ) -> Attribution | None:
        """Each row against its own rival, where the method has a quicker way than one by one."""
        return None


class DatasetMethod(Method[OptionsT]):
    """Ranks the players over many rows. A tensor input is one player here."""

    result_kind = "importances"

    @abstractmethod
    def measure(
        self,
        context: Context,
        options: OptionsT,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Importance:
        """`labels` are as `parse_labels` gives them; `outputs` is None unless some were named."""


@dataclass(frozen=True, eq=False)
class Findings:
    """For each row, its entries in the form that its kind of result declares."""

    entries: list[list[dict[str, Any]]]
    warnings: list[list[str]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


class EntryMethod(Method[OptionsT]):
    """Answers another question about each row, on its own and in named columns."""

    @abstractmethod
    def find(
        self, context: Context, options: OptionsT, instances: Batch, outputs: Ints
    ) -> Findings:
        """`outputs` is as for `RowMethod.explain`."""
