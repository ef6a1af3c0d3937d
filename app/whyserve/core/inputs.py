"""A request's rows, with their places, ids and labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NotRequired, TypedDict

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.ids import RowId
from whyserve.core.kept import Kept

ERASED = "It was erased."


class Skipped(TypedDict):
    """A row that is not explained, as a result lists it."""

    instance: int
    id: RowId | None
    message: str
    line: NotRequired[int]  # in its file, as an error about that file would name it


class Metadata(TypedDict, total=False):
    """What is known of a row besides the model's inputs."""

    attributes: dict[str, Any]
    time: int  # when it was decided, in microseconds since 1970
    served_score: Any
    query: int  # a number for a ranker's query: its `query_key`, or its place in the stored sample
    rival: str  # the `subject_hash`, in hex, of the id that its row in `against` carried


@dataclass(frozen=True, eq=False)
class Inputs:
    """Consecutive rows of one request. A skipped row is in `skipped` and `kept` alone."""

    batch: Batch
    instances: Ints  # (rows,): each row's place in the request, rising
    ids: list[RowId] | None = None
    cohorts: list[Any] | None = None  # each row's value of `group_by`
    labels: Floats | None = None
    skipped: Sequence[Skipped] = ()
    kept: Kept | None = None
    sum_rows: Sequence[int] = ()  # the places of a file's rows that seem to sum up others
    metadata: list[Metadata] | None = None

    def __len__(self) -> int:
        return len(self.instances)

    @property
    def count(self) -> int:
        """The number of rows, with the skipped ones."""
        return len(self.instances) + len(self.skipped)

    def places(self) -> set[int]:
        """Of the rows that something is held of: all but the erased ones."""
        skipped = (row["instance"] for row in self.skipped if row != erased(row["instance"]))
        return {*self.instances.tolist(), *skipped}

    def ids_by_place(self) -> dict[int, RowId]:
        skipped = {row["instance"]: row["id"] for row in self.skipped if row["id"] is not None}
        return dict(zip(self.instances.tolist(), self.ids or (), strict=False)) | skipped

    def take(self, positions: Ints) -> Inputs:
        """The rows at these positions of `batch`. `skipped` and `kept` stay as they are."""
        return Inputs(
            self.batch.take(positions),
            self.instances[positions],
            picked(self.ids, positions),
            picked(self.cohorts, positions),
            None if self.labels is None else self.labels[positions],
            self.skipped,
            self.kept,
            self.sum_rows and np.intersect1d(self.sum_rows, self.instances[positions]).tolist(),
            picked(self.metadata, positions),
        )

    def positions(self, start: int, stop: int) -> Ints:
        """Where in `batch` the rows lie whose places are from `start` up to `stop`."""
        return np.arange(*np.searchsorted(self.instances, [start, stop]))

    def between(self, start: int, stop: int) -> Inputs:
        """The rows, skipped or not, whose places are from `start` up to `stop`."""
        skipped = [entry for entry in self.skipped if start <= entry["instance"] < stop]
        return self._between(start, stop, skipped)

    def _between(self, start: int, stop: int, skipped: list[Skipped]) -> Inputs:
        kept = self.kept and self.kept.between(start, stop)
        return replace(self.take(self.positions(start, stop)), skipped=skipped, kept=kept)

    def split(self, size: int) -> list[Inputs]:
        """Pieces of `size` places each."""
        if self.count <= size:
            return [self]
        first = min([*self.instances[:1].tolist(), *map(_place, self.skipped[:1])])
        pieces: dict[int, list[Skipped]] = {at: [] for at in range(first, first + self.count, size)}
        for entry in self.skipped:
            pieces[_place(entry) - (_place(entry) - first) % size].append(entry)
        return [self._between(start, start + size, skipped) for start, skipped in pieces.items()]

    def skipping(self, messages: Mapping[int, str]) -> Inputs:
        """With the rows at these positions of `batch` moved to `skipped`."""
        if not messages:
            return self
        more = [
            Skipped(
                instance=int(self.instances[at]),
                id=self.ids[at] if self.ids else None,
                message=text,
            )
            for at, text in messages.items()
        ]
        kept = self.take(np.delete(np.arange(len(self)), list(messages)))
        return replace(kept, skipped=sorted([*self.skipped, *more], key=_place))

    def erasing(self, places: Set[int]) -> Inputs:
        """With nothing left of the rows at these places but the fact that they were erased."""
        if not places:
            return self
        positions = [at for at, place in enumerate(self.instances.tolist()) if place in places]
        left = self.skipping(dict.fromkeys(positions, ERASED))
        skipped = [erased(_place(row)) if _place(row) in places else row for row in left.skipped]
        return replace(left, skipped=skipped, kept=self.kept and self.kept.erasing(places))

    @classmethod
    def concat(cls, pieces: Sequence[Inputs]) -> Inputs:
        first = pieces[0]
        if len(pieces) == 1:
            return first
        return cls(
            Batch.concat([piece.batch for piece in pieces]),
            np.concatenate([piece.instances for piece in pieces]),
            None if first.ids is None else [x for piece in pieces for x in piece.ids or ()],
            None if first.cohorts is None else [x for piece in pieces for x in piece.cohorts or ()],
            None if first.labels is None else np.concatenate([piece.labels for piece in pieces]),
            [entry for piece in pieces for entry in piece.skipped],
            first.kept and Kept.concat([piece.kept for piece in pieces if piece.kept]),
            [place for piece in pieces for place in piece.sum_rows],
            [x for piece in pieces for x in piece.metadata or ()] or None,
        )


def erased(instance: int) -> Skipped:
    return Skipped(instance=instance, id=None, message=ERASED)


def picked(items: list[Any] | None, positions: Ints) -> Any:
    return None if items is None else [items[at] for at in positions.tolist()]


_place = itemgetter("instance")
