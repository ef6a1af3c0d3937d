"""A result is a head, which the request decides, and parts, which are computed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from whyserve.results import kind_of
from whyserve.results.kind import DatasetKind, as_record
from whyserve.results.totals import Totals

Head = dict[str, Any]


class PresentedRows(NamedTuple):
    """What a result holds for one instance or several, serialised and separated by commas."""

    entries: bytes
    instances: bytes  # null for a skipped row
    ids: bytes = b""
    skipped: bytes = b""

    @classmethod
    def skipping(cls, entry: dict[str, Any], has_ids: bool) -> PresentedRows:
        row_id = entry["instance"] if entry["id"] is None else entry["id"]  # a replay needs one
        return cls(b"", b"null", as_record(row_id) * has_ids, as_record(entry))

    @classmethod
    def joining(cls, rows: Sequence[PresentedRows]) -> PresentedRows:
        return cls(*(b",".join(filter(None, pieces)) for pieces in zip(*rows, strict=True)))

    def line(self) -> bytes:
        return b"\t".join(self).rstrip(b"\t")


@dataclass(repr=False)  # asyncio.Runner formats each result, which for many rows is slow
class RowsPart:
    """Consecutive rows. `totals` may cover more, when they are one page of a job."""

    rows: list[PresentedRows]
    totals: Totals

    def extend(self, following: RowsPart) -> None:
        self.rows += following.rows
        self.totals.merge(following.totals)

    def result(self, head: Head) -> dict[str, Any]:
        replay, totals = head["request"], self.totals
        held = [name for name in ("instances", "ids") if replay.get(name) is not None]
        summary = {"summary": totals.summary()} if replay["summarize"] else {}
        result = head | {
            kind_of(head).section: self._listed("entries"),
            "importances": totals.importances(),
            "details": totals.details | summary,
            "warnings": [*head["warnings"], *totals.warnings()],
            "request": replay | {name: self._listed(name) for name in held},
        }
        if "group_by" in replay:
            result |= {"cohorts": totals.cohort_entries(), "request": replay}
        if (skipped := self._listed("skipped")) or "skipped" in head:
            result["skipped"] = skipped
        return result

    def lines(self, head: Head) -> list[bytes]:
        """As a job stores it: the totals, and then a line for each row."""
        return [self.totals.stored(), *map(PresentedRows.line, self.rows)]

    def _listed(self, field: str) -> list[orjson.Fragment]:
        return [orjson.Fragment(piece) for row in self.rows if (piece := getattr(row, field))]


@dataclass
class DatasetPart:
    """The one part of a dataset method's result."""

    kind: DatasetKind
    record: bytes
    cached: bool

    def result(self, head: Head) -> dict[str, Any]:
        record, top_k = orjson.loads(self.record), head["request"]["top_k"]
        entries = record[self.kind.section]
        return head | {
            self.kind.section: self.kind.top(entries, top_k) if top_k else entries,
            "details": record["details"],
            "warnings": [*head["warnings"], *record["warnings"]],
            "cached": self.cached,
        }

    def lines(self, head: Head) -> list[bytes]:
        """As a job stores it: the whole result."""
        return [orjson.dumps(self.result(head))]


Part = RowsPart | DatasetPart


def whole(parts: Sequence[Part]) -> Part:
    first, *others = parts
    for part in others:
        assert isinstance(first, RowsPart)
        assert isinstance(part, RowsPart)
        first.extend(part)
    return first


def as_data(result: dict[str, Any]) -> dict[str, Any]:
    """With its serialised pieces read back."""
    return orjson.loads(orjson.dumps(result))
