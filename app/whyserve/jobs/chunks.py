"""The files that hold a job's rows: blocks of inputs, and chunks of results.

Each is an .npz file, whose checksums show damage. What is not a number is in its member `rest`,
as JSON, and a chunk's totals are in a member of their own, so that they can be read alone.
"""

from __future__ import annotations

import io
import math
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any, Protocol
from zipfile import BadZipFile

import numpy as np
import orjson

from whyserve.core.batch import Batch
from whyserve.core.cached import cached_property
from whyserve.core.inputs import Inputs
from whyserve.core.kept import Kept
from whyserve.results.answers import Answers, as_json
from whyserve.results.kind import DatasetKind
from whyserve.results.part import Part
from whyserve.results.totals import Totals
from whyserve.results.view import Listed, View


class Chunk(Protocol):
    """The result for some consecutive rows of a job."""

    @property
    def content(self) -> bytes: ...

    @property
    def computed_at(self) -> float: ...

    def totals(self) -> Totals: ...

    def check(self) -> None:
        """Raises if any of it is damaged."""

    def listed(self, start: int, stop: int) -> Listed:
        """The rows whose places are from `start` up to `stop`. A summary lists all that it has."""

    def erasing(self, places: Set[int]) -> Chunk:
        """The chunk without these rows, in its lists and in its totals; itself if it has none."""


@dataclass(frozen=True)
class ArrayChunk:
    content: bytes
    view: View

    @classmethod
    def of(cls, part: Part, computed_at: float, view: View) -> ArrayChunk:
        part = view.storable(part)
        arrays, rest = _members(part.inputs)
        answers = part.answers
        arrays |= {"table": answers.table, "computed_at": np.array(computed_at)}
        arrays["notes"] = _as_array(b"\n".join([answers.shared, *answers.notes]))
        arrays["totals"] = _as_array(as_json(vars(view.totals(part))))
        rest |= {"players": answers.players, "cached": part.cached, "stamps": part.stamps}
        return cls(_packed(arrays, rest), view)

    @property
    def computed_at(self) -> float:
        return float(self._arrays["computed_at"])

    def totals(self) -> Totals:
        return Totals(**orjson.loads(self._arrays["totals"].data))

    def check(self) -> None:
        if self._arrays.zip.testzip():
            raise BadZipFile("a checksum is wrong")

    def part(self) -> Part:
        rest = orjson.loads(self._arrays["rest"].data)
        shared, *notes = self._arrays["notes"].tobytes().split(b"\n")
        answers = Answers(self._arrays["table"], rest["players"], notes, shared)
        return Part(_inputs(self._arrays, rest), answers, rest["cached"], rest["stamps"])

    def listed(self, start: int, stop: int) -> Listed:
        if self.view.is_summary:
            return self.view.listed(self.part(), with_rows=False)
        return self.view.listed(self.part().between(start, stop))

    def erasing(self, places: Set[int]) -> ArrayChunk:
        part = self.part()
        if not (held := part.inputs.places() & places):
            return self
        if isinstance(self.view.kind, DatasetKind):  # a row that was measured isn't "left out"
            measured = np.flatnonzero(~np.isin(part.inputs.instances, list(held)))
            part = replace(part, inputs=part.inputs.take(measured).erasing(held))
        else:
            part = part.erasing(held)
        return ArrayChunk.of(part, self.computed_at, self.view)

    @cached_property
    def _arrays(self) -> Any:
        return np.load(io.BytesIO(self.content))


@dataclass(frozen=True)
class WrittenChunk:
    """Stands for a part in a job's destination. It holds counts, and nothing of any row."""

    content: bytes
    computed_at: float = math.inf  # so it never expires

    @classmethod
    def of(cls, totals: Totals) -> WrittenChunk:
        return cls(as_json(vars(replace(totals, sums={}, out_of_vocabulary=[]))))

    def totals(self) -> Totals:
        return Totals(**orjson.loads(self.content))

    def check(self) -> None:
        self.totals()

    def listed(self, start: int, stop: int) -> Listed:
        return Listed()

    def erasing(self, places: Set[int]) -> WrittenChunk:
        return self


def packed_block(inputs: Inputs) -> bytes:
    return _packed(*_members(inputs))


def read_block(content: bytes) -> Inputs:
    arrays = np.load(io.BytesIO(content))
    return _inputs(arrays, orjson.loads(arrays["rest"].data))


def _members(inputs: Inputs) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays = {"values": inputs.batch.values, "instances": inputs.instances}
    rest: dict[str, Any] = {"texts": list(inputs.batch.texts.items()), "skipped": inputs.skipped}
    if (rivals := inputs.batch.rivals) is not None:
        arrays["rivals"], rest["rival_texts"] = rivals.values, list(rivals.texts.items())
    if kept := inputs.kept:
        arrays["kept"], rest["first"] = _as_array(kept.packed()), kept.first
    return (
        arrays | ({} if inputs.labels is None else {"labels": inputs.labels}),
        rest | {name: getattr(inputs, name) for name in ("ids", "cohorts", "sum_rows", "metadata")},
    )


def _inputs(arrays: Any, rest: dict[str, Any]) -> Inputs:
    rivals = Batch(arrays["rivals"], dict(rest["rival_texts"])) if "rivals" in arrays else None
    return Inputs(
        Batch(arrays["values"], dict(rest["texts"]), rivals),
        arrays["instances"],
        rest["ids"],
        rest["cohorts"],
        arrays.get("labels"),
        rest["skipped"],
        sum_rows=rest["sum_rows"],
        metadata=rest["metadata"],
        kept=Kept.unpacked(rest["first"], arrays["kept"]) if "kept" in arrays else None,
    )


def _packed(arrays: dict[str, Any], rest: dict[str, Any]) -> bytes:
    np.savez(file := io.BytesIO(), rest=_as_array(orjson.dumps(rest)), **arrays)
    return file.getvalue()


def _as_array(content: bytes) -> Any:
    return np.frombuffer(content, np.uint8)
