"""Read the jobs of formats 1 and 2.

Their results are gzip files of JSON lines: the totals, and then for each row its entries, instance,
id and reason for being skipped, between tabs. A dataset method's one line is its whole result.
An unfinished job's rows are `rows.f64`, `labels.f64` and `texts.sqlite`; see `upgrading`.
"""

from __future__ import annotations

import gzip
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import orjson

from whyserve.core.cached import cached_property
from whyserve.core.errors import Conflict
from whyserve.core.ids import RowId
from whyserve.core.inputs import erased
from whyserve.jobs.record import FORMAT_VERSION, JobRecord
from whyserve.modalities.vocabulary import without_quoted_values
from whyserve.results.answers import as_json
from whyserve.results.totals import Totals
from whyserve.results.view import Listed

OLDER_CHUNKS = "results"

_NOT_SUMMED = "Left out of the summary, since a row that was summed with them was erased."


def read_record(content: bytes) -> JobRecord:
    fields = orjson.loads(content)
    if fields["format_version"] > FORMAT_VERSION:
        raise Conflict("A newer whyserve stored this job. Upgrade.", code="newer_format")
    if "head" in fields:
        fields |= {"header": fields["head"], "has_ids": "ids" in fields["head"]["request"]}
    return JobRecord.model_validate(fields)


@dataclass(frozen=True)
class LineChunk:
    content: bytes
    job: JobRecord
    number: int

    @property
    def computed_at(self) -> float:
        return self.job.created_at

    def totals(self) -> Totals:
        first = orjson.loads(self._lines[0])
        if not self.job.is_dataset:
            return Totals(**first)
        totals, known = Totals(details=first["details"]), self.job.header["warnings"]
        own = [text for text in first["warnings"] if text not in known and "`skipped`" not in text]
        totals.add_dataset(without_quoted_values(own), first["cached"])
        return totals

    def check(self) -> None:
        self.listed(0, 0)

    def listed(self, start: int, stop: int) -> Listed:
        if self.job.is_dataset:
            result = orjson.loads(self._lines[0])
            return Listed(result[self.job.section], skipped=result.get("skipped", []))
        first, listed = self.job.span(self.number).start, Listed()
        lines = self._lines[1:]
        for line in lines if self.job.is_summary else lines[max(start - first, 0) : stop - first]:
            listed.extend(_row(line))
        return Listed(skipped=listed.skipped) if self.job.is_summary else listed

    def ids(self) -> dict[int, RowId]:
        """By place. A summary has those of its skipped rows only."""
        listed = self.listed(0, self.job.rows)
        rows: list[Any] = [*listed.entries, *listed.skipped]
        return {row["instance"]: row["id"] for row in rows if row.get("id") is not None}

    def erasing(self, places: Set[int]) -> LineChunk:
        first = orjson.loads(self._lines[0])
        if self.job.is_dataset:
            rows = first.get("skipped", [])
            first["skipped"] = [
                erased(r["instance"]) if r["instance"] in places else r for r in rows
            ]
            first["warnings"] = without_quoted_values(first["warnings"])
            return self._holding([as_json(first)])
        totals, lines, span = Totals(**first), [], self.job.span(self.number)
        explained, removed = list[int](), list[int]()
        for line in self._lines[1:]:
            own: Any = (listed := _row(line)).entries or listed.skipped
            if (place := own[0]["instance"]) in places:
                line = b"\tnull\t%d\t%b" % (place, as_json(erased(place)))
            if listed.entries:
                (removed if place in places else explained).append(place)
            lines.append(line)
        totals.add_skipped(removed)
        # The sums can't be made again, since `top_k` may have cut the other rows short.
        if totals.sums and (removed or len(places) == len(span)):
            totals.sums, totals.cohorts = {}, {}
            totals.warn(_NOT_SUMMED, explained or list(span))
        return self._holding([as_json(vars(totals)), *lines])

    @cached_property
    def _lines(self) -> list[bytes]:
        try:
            return gzip.decompress(self.content).split(b"\n")
        except gzip.BadGzipFile as error:
            raise ValueError(error) from None

    def _holding(self, lines: list[bytes]) -> LineChunk:
        return LineChunk(gzip.compress(b"\n".join(lines), 1), self.job, self.number)


def _row(line: bytes) -> Listed:
    return Listed(*(orjson.loads(b"[%b]" % piece) for piece in line.split(b"\t")))
