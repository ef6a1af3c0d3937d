"""A model of any library: one predict function, and the structure that we could read from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass
from threading import get_ident
from typing import Annotated, Any, Literal, Self, TypeVar, cast

import numpy as np
from cachetools import LRUCache
from pydantic import Field

from whyserve.core.arrays import Floats, batches
from whyserve.core.errors import InvalidInput, Unsupported, WhyserveError, describe_exception
from whyserve.core.media import Counting, MediaProfile, Pictures, Words
from whyserve.core.pacing import Slicer
from whyserve.core.ranges import TrainingRanges
from whyserve.core.schema import Schema
from whyserve.core.spec import DecisionSpec, Task
from whyserve.core.units import Units as Units
from whyserve.gradients.graph.network import Network
from whyserve.structure.additive import Bent
from whyserve.structure.encoding import Encoding as Encoding
from whyserve.structure.encoding import Probe, Reads
from whyserve.structure.gates import Gates
from whyserve.structure.linear import Linear
from whyserve.structure.traversal import TraversalStatistics
from whyserve.structure.trees import Trees, TreeSize

CapabilityName = Literal["encoding", "trees", "linear", "network", "gates"]
Prepared = TypeVar("Prepared")

DEFAULT_PREPARED_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Capability:
    """The units in which a capability works, or the reason that it is off."""

    units: tuple[Units, ...] = ()
    reason: str | None = None


@dataclass(frozen=True)
class MixedProfile:
    """What a model offers over encoded columns of which some read several raw columns."""

    capabilities: dict[CapabilityName, Capability]
    reads: Reads  # the distinct sets of raw positions, where a column has several
    tree_size: TreeSize | None = None


@dataclass(frozen=True)
class BentProfile:
    """Enough of a model's `Bent` to plan requests, or the reason that it has none."""

    units: tuple[Units, ...] = ()
    straight: tuple[Units, ...] = ()  # those whose bend is affine
    margins: int = 0
    tree_size: TreeSize | None = None
    has_weights: bool = False
    reads: Reads = ()  # as in `MixedProfile`
    probed: bool = False  # whether a model inside it has steps that each answer must check
    reach: TraversalStatistics | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Profile:
    """What is known of a model without loading it. Requests are planned from this."""

    schema: Schema
    task: Task
    outputs: tuple[str, ...]  # a classifier has one per class, also when it is binary
    units: tuple[Units, ...]  # the additive scale first
    capabilities: dict[CapabilityName, Capability]
    seconds_per_row: float  # sizes chunks of work; never changes a result
    remote: bool = False
    tree_size: TreeSize | None = None
    classes: tuple[str, ...] = ()  # the model's own labels, which `outputs` may have renamed
    mixed: Annotated[MixedProfile | None, Field(exclude_if=lambda mixed: mixed is None)] = None
    bent: BentProfile | None = None  # None in a version from release 0.1
    # Apart from `units`, so that release 0.1 still reads the version.
    more_units: tuple[Units, ...] = ()
    probed: bool = False  # whether each answer checks the structure of a step
    decision: DecisionSpec | None = None  # with every field filled in
    media: MediaProfile | None = None  # for words and pictures
    seen: TrainingRanges | None = None  # in all the data; None in a version from release 0.1

    @property
    def all_units(self) -> tuple[Units, ...]:
        return self.units + self.more_units


class Model(ABC):
    """A format implements `predict`, and the `parse_` methods that apply to it.

    What they return is used only once it has reproduced `predict`; see `core.checks`.
    Trees, weights and networks work on the columns of `encoding`.
    """

    def __init__(
        self,
        schema: Schema,
        task: Task,
        outputs: tuple[str, ...],
        units: tuple[Units, ...],
        classes: tuple[str, ...] = (),
    ) -> None:
        self.schema = schema
        self.task = task
        self.outputs = outputs
        self.units = units
        self.classes = classes
        self.encoding = Encoding(lambda rows: rows, np.arange(schema.width), self.predict)
        self.is_encoded = False  # whether `encoding` is the checked result of `parse_encoding`
        self.trees: Trees | None = None
        self.linear: Linear | None = None
        self.network: Network | None = None
        self.gates: Gates | None = None
        # Two other views of the model, for code that asks for them; see `core.checks`.
        self.mixed: Model | None = None  # with structure over an encoding that mixes columns
        self.unstructured: Model | None = None  # with none, for the rows that fail `probes`
        self.is_unstructured = False  # whether this is that view
        self.probes: tuple[Probe, ...] = ()  # what each answer must check, for any of the views
        self.mixed_profile: MixedProfile | None = None
        self.more_units: tuple[Units, ...] = ()  # `predict` takes these too
        # The view with margins and bends, and its own views; see `core.parsed`.
        self.parsed: Model | None = None
        self.why_not_parsed: str | None = None
        self.bent: Bent | None = None
        self.straightened: dict[Units, Model] = {}
        self.media = MediaProfile()
        self.words: Words | None = None
        self.pictures: Pictures | None = None
        self.notices: tuple[str, ...] = ()  # warnings for every answer
        self._view = ""
        self._scored: Counter[int] = Counter()  # by thread
        self._slicer = Slicer()
        self.limit_prepared(DEFAULT_PREPARED_BYTES)

    @property
    def evaluations(self) -> int:
        """Rows scored so far, without those of other work that ran at a checkpoint."""
        return self._scored[get_ident()]

    def count(self, evaluations: int) -> None:
        self._scored[get_ident()] += evaluations

    @abstractmethod
    def predict(self, rows: Floats, units: Units) -> Floats:
        """The library's own predictions for canonical rows, shape (rows, outputs)."""

    def parse_encoding(self) -> Encoding:
        raise Unsupported("the model takes its raw columns as they are")

    def parse_trees(self) -> Trees:
        raise Unsupported("the model is not a tree ensemble")

    def parse_linear(self) -> Linear:
        raise Unsupported("the model is not linear")

    def parse_bent(self) -> tuple[Encoding, Bent]:
        raise Unsupported("the model is made of neither trees nor weights")

    def parse_network(self) -> Network:
        raise Unsupported("the model is not a neural network")

    def parse_gates(self) -> Gates:
        raise Unsupported("the model has no SENet gates")

    def counting(self) -> Counting | None:
        return None

    def encode(self, rows: Floats) -> Floats:
        """Canonical rows in the columns of `encoding`."""
        return blaming_input(self.encoding.transform, rows)

    def score(self, encoded: Floats, units: Units) -> Floats:
        """Finite predictions for encoded rows, in bounded batches. Methods call this."""
        scores = np.empty((len(encoded), len(self.outputs)))
        for batch in batches(*encoded.shape):
            # Trees score each row alone. Matrix products round by the size of their batch.
            for part in self._slicer.cut(batch) if self.trees else (batch,):
                scores[part] = blaming_input(self.encoding.predict, encoded[part], units)
        self.count(len(encoded))
        require_finite(scores)
        return scores

    def score_rows(self, rows: Floats, units: Units) -> Floats:
        """`score` for canonical rows."""
        parts = batches(len(rows), max(rows.shape[1], len(self.encoding.source)))
        return np.concatenate([self.score(self.encode(rows[part]), units) for part in parts])

    def view(self, name: str) -> Self:
        """A copy that can take other structure. It shares the budget for prepared data."""
        other = copy(self)
        other._view = name
        return other

    def limit_prepared(self, budget_bytes: int) -> None:
        self.prepared_bytes = budget_bytes
        self._prepared: LRUCache[Hashable, Any] = LRUCache(budget_bytes, _bytes_of)

    def prepared(self, key: Hashable, build: Callable[[], Prepared]) -> Prepared:
        """Derived data, kept between requests within `prepared_bytes`. It needs an `nbytes`."""
        key = self._view, key
        if key in self._prepared:
            return cast(Prepared, self._prepared[key])
        built = build()
        if _bytes_of(built) <= self.prepared_bytes:
            self._prepared[key] = built
        return built


def require_finite(scores: Floats) -> None:
    if not np.isfinite(scores).all():
        raise InvalidInput(
            "The model predicts NaN or infinity for these rows, or for a mix of them with "
            "the background. Check for missing or extreme values.",
            code="non_finite_prediction",
        )


def _bytes_of(prepared: Any) -> int:
    return int(prepared.nbytes) + 1024


def blaming_input(call: Callable[..., Floats], *arguments: Any) -> Floats:
    """The model ran on its own data at registration, so a failure now comes from the rows."""
    try:
        return call(*arguments)
    except (WhyserveError, MemoryError):
        raise
    except Exception as error:
        raise InvalidInput(
            f"The model refused these rows. {describe_exception(error)}",
            code="model_refused_input",
        ) from error
