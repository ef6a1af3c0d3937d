"""Write a result to a file, from its pages."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from whyserve.core.errors import InvalidInput
from whyserve.presentation import reports

Page = Mapping[str, Any]

FORMATS = ("json", "csv", "parquet", "html", "svg", "png")


def format_of(path: str | os.PathLike[str]) -> str:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise InvalidInput(f"{Path(path).name!r} must end in one of: .{', .'.join(FORMATS)}.")
    if not Path(path).parent.is_dir():
        raise InvalidInput(f"There is no folder {str(Path(path).parent)!r} to write in.")
    return format


def save(pages: Iterable[Page], path: str | os.PathLike[str]) -> None:
    from whyserve.results.pages import drawable, json_pieces

    format = format_of(path)
    with replacing(path) as file:
        if format == "json":
            file.writelines(json_pieces(pages))
        elif format in reports.STREAMED_FORMATS:
            file.writelines(reports.stream(pages, format))
        else:
            file.write(reports.render(drawable(pages), format))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, so a failure leaves an earlier one as it was."""
    with tempfile.TemporaryDirectory(prefix=".whyserve-", dir=Path(path).parent) as folder:
        with (draft := Path(folder, "draft")).open("wb") as file:
            yield file
        draft.replace(path)
