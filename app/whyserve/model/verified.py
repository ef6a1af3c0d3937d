"""A predictor with the parts of it that passed their checks, in the process that computes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from threading import get_ident
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import LRUCache

from whyserve.core.arrays import Floats, batches
from whyserve.core.batch import Batch, Texts, joined
from whyserve.core.errors import InvalidInput
from whyserve.core.pacing import Slicer
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.gradients.graph.network import Network
from whyserve.model.predictor import Predictor
from whyserve.model.profile import Capability, CapabilityName
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import Encoding, Probe, blaming_input
from whyserve.structure.gates import Gates

Prepared = TypeVar("Prepared")

DEFAULT_PREPARED_BYTES = 256 * 2**20


class Workspace:
    """All that changes while a model serves: its derived data, and its count of scored rows."""

    def __init__(self, budget_bytes: int = DEFAULT_PREPARED_BYTES) -> None:
        self.scored: Counter[int] = Counter()  # by thread
        self.slicer = Slicer()
        self.reset(budget_bytes)

    def reset(self, budget_bytes: int) -> None:
        """Drop the derived data, and keep at most so much from now on."""
        self.budget_bytes = budget_bytes
        self.prepared: LRUCache[Hashable, Any] = LRUCache(budget_bytes, _bytes_of)


@dataclass(frozen=True, eq=False)
class Model:
    """What methods score rows with. `verify` makes one."""

    predictor: Predictor
    encoding: Encoding  # never mixes columns, so games may mix encoded rows; else the raw rows
    structure: Structure | None = None  # it has an encoding of its own, which is often the same
    network: Network | None = None
    gates: Gates | None = None
    probes: tuple[Probe, ...] = ()  # what a row must pass before either encoding is used for it
    capabilities: Mapping[CapabilityName, Capability] = field(default_factory=dict)
    parse_errors: tuple[type[Exception], ...] = ()  # unforeseen ones, which may not come again
    workspace: Workspace = field(default_factory=Workspace)
    checked_rows: tuple[Floats, ...] = ()  # the batches of canonical rows on which its parts passed
    texts: Texts = field(default_factory=dict)  # of a request's rows, for whatever is mixed of them

    def with_texts(self, texts: Texts) -> Model:
        """The same model and workspace, able to score rows that hold these texts' codes."""
        return replace(self, texts=joined(texts, self.texts))

    @classmethod
    def unparsed(cls, predictor: Predictor, workspace: Workspace | None = None) -> Model:
        return cls(predictor, predictor.raw_encoding, workspace=workspace or Workspace())

    @property
    def black_box(self) -> Model:
        """The predictor with nothing parsed, for the rows that fail `probes`."""
        return self.unparsed(self.predictor, self.workspace).with_texts(self.texts)

    @property
    def schema(self) -> Schema:
        return self.predictor.schema

    @property
    def units(self) -> tuple[Units, ...]:
        return self.predictor.units

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.predictor.outputs

    @property
    def evaluations(self) -> int:
        """Rows scored so far, without those of other work that ran at a checkpoint."""
        return self.workspace.scored[get_ident()]

    def count(self, evaluations: int) -> None:
        self.workspace.scored[get_ident()] += evaluations

    def encode(self, rows: Floats) -> Floats:
        """Canonical rows in the columns of `encoding`."""
        return self.encoding.encode(rows, self.texts)

    def score(self, encoded: Floats, units: Units, encoding: Encoding | None = None) -> Floats:
        """Finite predictions, shape (rows, outputs), for rows in this encoding or the model's."""
        encoding, structure = encoding or self.encoding, self.structure
        # Trees score each row alone. Matrix products round by the size of their batch.
        is_sliced = structure and not structure.linear and encoding is structure.encoding
        scores = np.empty((len(encoded), len(self.outputs)))
        for batch in batches(*encoded.shape):
            for part in self.workspace.slicer.cut(batch) if is_sliced else (batch,):
                scores[part] = blaming_input(
                    encoding.predict, Batch(encoded[part], self.texts), units
                )
        self.count(len(encoded))
        require_finite(scores)
        return scores

    def score_rows(self, rows: Floats, units: Units) -> Floats:
        """`score` for canonical rows."""
        parts = batches(len(rows), max(rows.shape[1], len(self.encoding.source)))
        return np.concatenate([self.score(self.encode(rows[part]), units) for part in parts])

    def score_by_library(
        self, rows: Floats, encoded: Floats, units: Units, encoding: Encoding
    ) -> Floats:
        """The library's own predictions for rows that are at hand both raw and encoded."""
        if encoding.is_parsed:
            return self.score_rows(rows, units)
        return self.score(encoded, units, encoding)

    @property
    def prepared_bytes(self) -> int:
        return self.workspace.budget_bytes

    def prepared(self, key: Hashable, build: Callable[[], Prepared]) -> Prepared:
        """Derived data, kept between requests within `prepared_bytes`. It needs an `nbytes`."""
        kept, key = self.workspace.prepared, (self.encoding, key)
        if key in kept:
            return cast(Prepared, kept[key])
        built = build()
        if _bytes_of(built) <= kept.maxsize:
            kept[key] = built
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
