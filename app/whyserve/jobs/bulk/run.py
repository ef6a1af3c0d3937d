"""One run from a source to a destination: how its rows are cut into parts, and what names it."""

from __future__ import annotations

import math
from typing import Any

import orjson
from pydantic import BaseModel

from whyserve.core.arrays import digest
from whyserve.core.errors import InvalidInput
from whyserve.core.kept import Carried
from whyserve.engine.plan import Plan
from whyserve.engine.reading import InputReader
from whyserve.engine.request import ExplainRequest
from whyserve.engine.views import view_for
from whyserve.jobs.bulk.destination import Destination
from whyserve.jobs.bulk.source import Source
from whyserve.presentation.reports.tables import check_wide
from whyserve.results.totals import SKIPPED, Totals
from whyserve.results.view import Json, Listed, assemble
from whyserve.storage.data import lies_in, real_location

WARNED = "See the column `warnings`."

# A part is what a kill loses, and what a bucket's writer holds in memory.
_PART_SECONDS, _PART_VALUES, _PART_BYTES, _PART_FILES = 5, 3_000_000, 2**27, 100
# A small source has so many parts, for the cores to share, if each is worth a file.
_FEWEST_PARTS, _SHORTEST_SECONDS = 32, 0.25
_SECONDS_PER_FILE, _BYTES_PER_SECOND = 0.05, 10**8


class Run(BaseModel):
    id: str  # the same for the same rows, version and fields, whoever runs them
    source: str
    destination: str
    roots: list[str] | None
    rows: int
    part_rows: int
    part_seconds: float  # an estimate
    id_column: str | None  # as the request named it
    keep: list[str]
    carried: Carried

    @classmethod
    def plan(
        cls,
        plan: Plan,
        request: ExplainRequest,
        reader: InputReader,
        source: Source,
        destination: str,
    ) -> Run:
        """`reader` has seen all the rows' columns."""
        view, rows = view_for(plan, request, has_ids=False), reader.total_rows or 0
        check_wide(view, reader.carried)
        if lies_in(destination := real_location(destination), source.location):
            raise InvalidInput.at(
                ["destination"], "it lies in the source, and would be read as rows"
            )
        size, groups = zip(*((f.size, f.largest_group) for f in source.files), strict=True)
        part_rows = min(
            plan.rows_within(_PART_SECONDS, _PART_VALUES),
            max(math.ceil(rows / _FEWEST_PARTS), plan.rows_within(_SHORTEST_SECONDS, _PART_VALUES)),
            max(1, min(_PART_BYTES * rows // max(sum(size), 1), _PART_FILES * rows // len(size))),
        )
        reading = min(len(size), _PART_FILES) * _SECONDS_PER_FILE + max(groups) / _BYTES_PER_SECOND
        # Not `on_error`: a run that a bad row stopped may go on with `skip`.
        asked = view.header["request"] | {"on_error": None}
        files = [(file.name, file.stamp) for file in source.files]
        facts = [
            asked,
            reader.id_column,
            reader.keep,
            source.dialect.model_dump(),
            files,
            part_rows,
        ]
        return cls(
            id=digest(plan.key, orjson.dumps(facts, option=orjson.OPT_SORT_KEYS)).hex()[:16],
            source=source.location,
            destination=destination,
            roots=source.roots,
            rows=rows,
            part_rows=part_rows,
            part_seconds=part_rows * plan.seconds_per_row + reading,
            id_column=request.id_column,
            keep=reader.keep or [],
            carried=reader.carried,
        )

    @property
    def parts(self) -> int:
        """With no rows there is one, which has the columns."""
        return max(1, math.ceil(self.rows / self.part_rows))

    def span(self, number: int) -> range:
        return range(number * self.part_rows, min((number + 1) * self.part_rows, self.rows))

    def folder(self) -> Destination:
        return Destination(self.destination, self.roots, self.id, self.parts)

    def summary(self, header: Json, totals: Totals) -> Json:
        """The result without its rows, as `_SUCCESS` holds it."""
        result = assemble(header, "explanations", Listed(), totals)
        skipped, warned = (totals.warned_counts.get(text, 0) for text in (SKIPPED, WARNED))
        counts = {"rows": self.rows, "explained": self.rows - skipped, "skipped": skipped}
        result["warnings"] = [t.replace("`skipped`", "`warnings`") for t in result["warnings"]]
        own: dict[str, Any] = {"source": self.source, "destination": self.destination}
        own["counts"] = counts | {"warned": warned, "parts": self.parts}
        return {name: value for name, value in result.items() if name != "skipped"} | own


def check_request(request: ExplainRequest, registry: str, destination: str) -> None:
    """Refuse the fields that a folder of parts has no use for, before any file is read."""
    if lies_in(real_location(destination), registry):
        raise InvalidInput.at(["destination"], "it lies in the registry; name another")
    for name, why in {
        "instances": "the rows come from the source",
        "labels": "the rows come from the source",
        "against": "a folder's rows have no order to match it by; use a background",
        "ids": "name the source's column of ids in id_column",
        "top_k": "the wide table has every feature; ask for reasons",
        "record": "the rows of a folder aren't recorded, since the destination keeps them",
    }.items():
        if getattr(request, name):
            raise InvalidInput.at([name], why)
