"""Write a result to a file, from pages: results for consecutive rows of one request.

The last page's importances and warnings cover all of them.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import orjson

from whyserve import reports
from whyserve.core.errors import InvalidInput

Page = Mapping[str, Any]

FORMATS = ("json", "csv", "parquet", "html", "svg", "png")
MAX_DRAWN_ATTRIBUTIONS = 200_000


def format_of(path: str | os.PathLike[str]) -> str:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise InvalidInput(f"{Path(path).name!r} must end in one of: .{', .'.join(FORMATS)}.")
    if not Path(path).parent.is_dir():
        raise InvalidInput(f"There is no folder {str(Path(path).parent)!r} to write in.")
    return format


def save(pages: Iterable[Page], path: str | os.PathLike[str]) -> None:
    """The file appears whole or not at all, so a failure leaves an earlier one as it was."""
    format = format_of(path)
    with tempfile.TemporaryDirectory(prefix=".whyserve-", dir=Path(path).parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            if format == "json":
                write_json(pages, file)
            elif format in reports.STREAMED_FORMATS:
                file.writelines(reports.stream(pages, format))
            else:
                file.write(reports.render(joined(_first_rows(pages)), format))
        draft.replace(path)


def joined(pages: Iterable[Page]) -> dict[str, Any]:
    explanations: list[Any] = []
    instances: list[Any] = []
    for page in pages:
        explanations += page["explanations"]
        instances += page["request"]["instances"] or ()
    request = page["request"] | ({"instances": instances} if instances else {})
    return {**page, "explanations": explanations, "request": request}


def write_json(pages: Iterable[Page], file: IO[bytes]) -> None:
    """The text of `joined(pages)`, holding one page at a time."""
    with tempfile.TemporaryFile() as instances:
        file.write(b'{"explanations":[')
        for at, page in enumerate(pages):
            file.write(b"," * (at > 0) + _members(page["explanations"]))
            if rows := page["request"]["instances"]:
                instances.write(b"," * (at > 0) + _members(rows))
        header = {key: page[key] for key in page if key not in ("explanations", "request")}
        request = dict(page["request"])
        file.write(b'],%b,"request":{' % _members(header))
        if request["instances"]:
            del request["instances"]
            file.write(b'"instances":[')
            instances.seek(0)
            shutil.copyfileobj(instances, file)
            file.write(b"],")
        file.write(b"%b}}\n" % _members(request))


def _members(container: list[Any] | dict[str, Any]) -> bytes:
    return orjson.dumps(container)[1:-1]


def _first_rows(pages: Iterable[Page]) -> Iterator[Page]:
    """Charts are drawn from memory, so they take a bounded number of rows, and say so."""
    room, drawn = MAX_DRAWN_ATTRIBUTIONS, 0
    for page in pages:
        explanations = page["explanations"]
        if room > 0:
            room -= sum(len(e["attributions"]) * _size(e["attributions"][0]) for e in explanations)
            drawn += len({e["instance"] for e in explanations})
            yield page
        else:
            warning = f"This shows the first {drawn:,} rows. A .csv or .parquet file holds all."
            request = page["request"] | {"instances": None}
            warnings = [warning, *page["warnings"]]
            yield {**page, "explanations": [], "request": request, "warnings": warnings}


def _size(entry: Page) -> int:
    size, elements = 1, entry.get("elements")
    while isinstance(elements, list):
        size, elements = size * len(elements), elements[0]
    return size
