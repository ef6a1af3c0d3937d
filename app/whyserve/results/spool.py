"""A result that is too large to keep in memory while it is computed and sent."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import orjson

from whyserve.results import kind_of
from whyserve.results.pages import members
from whyserve.results.parts import Head, PresentedRows, RowsPart, as_data
from whyserve.results.totals import Totals


class SpooledResult:
    """Its calls block, so make them in a thread."""

    def __init__(self, head: Head) -> None:
        self.head = head
        self._totals = Totals()
        self._count = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, part: RowsPart) -> None:
        pickle.dump(tuple(PresentedRows.joining(part.rows)), self._file)
        self._file.flush()
        self._totals.merge(part.totals)
        self._count += 1

    def pages(self) -> Iterator[dict[str, Any]]:
        for block in self._blocks():
            yield as_data(RowsPart([block], self._totals).result(self.head))

    def json(self) -> Iterator[bytes]:
        fields = RowsPart([], self._totals).result(self.head)
        section, request = kind_of(self.head).section, dict(fields.pop("request"))
        lists = {section: "entries"} | ({"skipped": "skipped"} if "skipped" in fields else {})
        yield b"{%b" % members({key: fields[key] for key in fields if key not in lists})
        yield from self._lists(lists)
        lists = {name: name for name in ("instances", "ids") if request.get(name) is not None}
        yield b',"request":{%b' % members({k: request[k] for k in request if k not in lists})
        yield from self._lists(lists)
        yield b"}}"

    def _lists(self, fields: dict[str, str]) -> Iterator[bytes]:
        for name, field in fields.items():
            yield b",%b:[" % orjson.dumps(name)
            yield from _separated(filter(None, (getattr(b, field) for b in self._blocks())))
            yield b"]"

    def _blocks(self) -> Iterator[PresentedRows]:
        self._file.seek(0)
        for _ in range(self._count):
            yield PresentedRows(*pickle.load(self._file))


def _separated(pieces: Iterator[bytes]) -> Iterator[bytes]:
    for at, piece in enumerate(pieces):
        yield b"," + piece if at else piece
