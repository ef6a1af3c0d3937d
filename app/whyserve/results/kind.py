"""What a kind of result says of itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import orjson
from pydantic import BaseModel, Field

from whyserve.core.wording import Json
from whyserve.results.differences import differences, rounding_of

if TYPE_CHECKING:
    from whyserve.core.arrays import Bools, Floats, Ints
    from whyserve.core.batch import Batch
    from whyserve.core.schema import Players
    from whyserve.modalities.base import Modality
    from whyserve.model.method import Context
    from whyserve.results.answers import Answers
    from whyserve.results.part import Part
    from whyserve.results.reasons import Reasoner
    from whyserve.results.terms import ModelTerms
    from whyserve.results.totals import Totals


# How an entry came about, which may differ while it holds.
_INCIDENTAL = (
    "cached",
    "diagnostics",
    "record_id",
    "created_at",
    "warnings",
    "time",
    "served_score",
)


class RowEntry(BaseModel):
    instance: int
    id: int | str | None = Field(None, description="The row's, if the request gave ids.")
    output: str
    cached: bool
    time: str | None = Field(None, description="When it was decided, if the request said.")
    served_score: Any = Field(None, description="From `score_column`, or a logged response.")
    warnings: list[str] | None = Field(None, description="The row's own, if it has any.")
    decision: str | None = Field(None, description="The row's, if the model has one.")
    decision_score: float | None = Field(None, description="What was held against the threshold.")
    record_id: str | None = Field(None, description="If it was recorded.")
    created_at: str | None = None


@dataclass(frozen=True)
class Presentation:
    """What a request asks of the entries once they are found. None of it is in a cache key."""

    terms: ModelTerms
    modality: Modality
    players: Players
    top_k: int | None
    summarize: bool
    reasoner: Reasoner | None
    shares: Callable[[Floats], dict[str, Bools]]  # the method's


class ResultKind(ABC):
    """One section of a result. The client uses kinds too, so they import numpy only when needed."""

    section: ClassVar[str]  # the field of a result that it fills
    entry: ClassVar[type[BaseModel]]
    in_every_result: ClassVar[bool] = False  # if only as an empty list
    shows_values: ClassVar[bool] = True  # whether an entry can hold some row's own values
    decides: ClassVar[bool] = False  # whether its entries hold their rows' decisions
    ranks_features: ClassVar[bool] = False  # whether it has `reasons` and `summarize`

    def differences(self, saved: Sequence[Json], now: Sequence[Json]) -> Iterator[str]:
        """Where a replay's entries differ from the saved ones by more than rounding."""
        if len(saved) != len(now):
            yield f"{self.section}: saved {len(saved)}, now {len(now)}"
            return
        for at, (before, after) in enumerate(zip(saved, now, strict=True)):
            compared = self.comparable(before), self.comparable(after)
            yield from differences(self.place(before, at), *compared, self.rounding(after))

    def place(self, entry: Json, at: int) -> str:
        return f"{self.section}, {at}"

    def comparable(self, entry: Json) -> Json:
        return {key: value for key, value in entry.items() if key not in _INCIDENTAL}

    def rounding(self, entry: Json) -> float:
        return rounding_of(entry.get("prediction"))


class RowKind(ResultKind):
    """Entries that are each about one instance: cached, chunked and paged by row."""

    decides = True

    @abstractmethod
    def answers(
        self, context: Context, method: Any, batch: Batch, outputs: Ints, found: Any
    ) -> Answers:
        """Pack what a method found. `outputs` is (rows, k): those that it explained."""

    @abstractmethod
    def entries(
        self, answers: Answers, shown: list[dict[str, Any]], asked: Presentation
    ) -> Iterator[tuple[list[dict[str, Any]], list[str]]]:
        """For each row, its entries and its own warnings. `shown` has the rows as instances."""

    def add_totals(self, totals: Totals, part: Part, asked: Presentation) -> None:
        """Add what depends on how the entries are presented, such as a summary's sums."""

    def place(self, entry: Json, at: int) -> str:
        return f"instance {entry['instance']}, output {entry['output']}"


class EntryKind(RowKind):
    """Filled by an `EntryMethod`, whose findings are entries already."""

    def answers(
        self, context: Context, method: Any, batch: Batch, outputs: Ints, found: Any
    ) -> Answers:
        from whyserve.model.deciding import decided
        from whyserve.results.answers import Answers

        warned = found.warnings or [[]] * len(batch)
        notes = [
            {"entries": [entry | decision for entry in entries], "warnings": warnings}
            for entries, warnings, decision in zip(
                found.entries, warned, decided(context, batch), strict=True
            )
        ]
        shared = {"details": found.details, "warnings": context.model.predictor.notices}
        return Answers.of_notes(notes, shared)

    def entries(
        self, answers: Answers, shown: list[dict[str, Any]], asked: Presentation
    ) -> Iterator[tuple[list[dict[str, Any]], list[str]]]:
        for note in map(orjson.loads, answers.notes):
            yield [{"instance": None, **entry} for entry in note["entries"]], note["warnings"]


class DatasetKind(ResultKind):
    """Entries that are about all the rows together: cached whole, and one chunk of a job."""

    @abstractmethod
    def answers(self, context: Context, batch: Batch, found: Any) -> Answers:
        """Pack what a method measured, as one answer with `entries`."""

    def top(self, entries: list[Json], count: int) -> list[Json]:
        """What `top_k` keeps."""
        return entries
