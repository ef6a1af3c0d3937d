"""Pages are results for consecutive rows of one request.

The last page's importances and warnings cover all of them.
"""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from whyserve.core.wording import Json
from whyserve.results import kind_of
from whyserve.results.changes import Changes
from whyserve.results.kind import RowKind

MAX_DRAWN_ATTRIBUTIONS = 200_000
_INSTANCES_IN_MEMORY_BYTES = 32 * 2**20


def joined(pages: Iterable[Json]) -> dict[str, Any]:
    section, notes = None, _RowNotes()
    entries: list[Any] = []
    instances: list[Any] = []
    for page in pages:
        section = section or _paged_section(page)
        entries += page[section]
        instances += page["request"]["instances"] or ()
        notes.add(page)
    last = notes.added_to(page)
    request = last["request"] | ({"instances": instances} if instances else {})
    return {**last, str(section): entries, "request": request}


def json_pieces(pages: Iterable[Json]) -> Iterator[bytes]:
    """The text of `joined(pages)`, holding one page at a time."""
    notes, has_entries = _RowNotes(), False
    with tempfile.SpooledTemporaryFile(_INSTANCES_IN_MEMORY_BYTES) as instances:
        for at, page in enumerate(pages):
            if not at:
                section = _paged_section(page)
                yield b"{%b:[" % orjson.dumps(section)
            if page[section]:
                yield b"," * has_entries + _members(page[section])
                has_entries = True
            if rows := page["request"]["instances"]:
                instances.write(b"," * (at > 0) + _members(rows))
            notes.add(page)
        page = notes.added_to(page)
        header = {key: page[key] for key in page if key not in (section, "request")}
        request = dict(page["request"])
        yield b'],%b,"request":{' % _members(header)
        if request["instances"]:
            del request["instances"]
            yield b'"instances":['
            instances.seek(0)
            yield from iter(lambda: instances.read(2**20), b"")
            yield b"],"
        yield b"%b}}\n" % _members(request)


class _RowNotes:
    """The ids, the rivals and the skipped rows of all the pages."""

    def __init__(self) -> None:
        self._by_row: dict[str, list[Any]] = {"ids": [], "against": []}
        self._skipped: list[Any] = []

    def add(self, page: Json) -> None:
        for name, own in self._by_row.items():
            own += page["request"].get(name) or ()
        self._skipped += page.get("skipped") or ()

    def added_to(self, page: Json) -> dict[str, Any]:
        request = page["request"] | {name: own for name, own in self._by_row.items() if own}
        return {**page, "request": request} | ({"skipped": self._skipped} if self._skipped else {})


def drawable(pages: Iterable[Json]) -> dict[str, Any]:
    """Charts are drawn from memory, so they take a bounded number of rows, and say so."""
    return joined(_first_rows(pages))


def _members(container: list[Any] | dict[str, Any]) -> bytes:
    return orjson.dumps(container)[1:-1]


def _paged_section(page: Json) -> str:
    kind = kind_of(page)
    return kind.section if isinstance(kind, RowKind | Changes) else "explanations"


def _first_rows(pages: Iterable[Json]) -> Iterator[Json]:
    room, drawn = MAX_DRAWN_ATTRIBUTIONS, 0
    for page in pages:
        section = _paged_section(page)
        if room > 0:
            room -= sum(map(_size, page[section]))
            drawn += len({entry["instance"] for entry in page[section]})
            yield page
        else:
            warning = f"This shows the first {drawn:,} rows. A .csv or .parquet file holds all."
            request = page["request"] | {"instances": None, "ids": None, "against": None}
            warnings = [warning, *page["warnings"]]
            yield {**page, section: [], "request": request, "warnings": warnings}


def _size(entry: Json) -> int:
    """About how many numbers it has to draw."""
    listed = max((value for value in entry.values() if isinstance(value, list)), key=len)
    size = len(listed)
    elements = listed[0].get("elements") if listed and isinstance(listed[0], dict) else None
    while elements and isinstance(elements, list):
        size, elements = size * len(elements), elements[0]
    return size
