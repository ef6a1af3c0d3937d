"""A result as a table, an image or a report. Heavy libraries load when they are first used."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import orjson

from whyserve.core.errors import InvalidInput
from whyserve.core.wording import Json

if TYPE_CHECKING:
    import pandas as pd

MEDIA_TYPES = {
    "svg": "image/svg+xml",
    "png": "image/png",
    "html": "text/html; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "charts": "application/json",
}
STREAMED_FORMATS = ("csv", "parquet")
DRAWN_FORMATS = ("svg", "png", "html")  # drawing holds the GIL, so no thread can hide it


def to_frame(result: Json) -> pd.DataFrame:
    """One row per attribution or, for a result without explanations, per importance."""
    from whyserve.presentation.reports.tidy import data_frame

    return data_frame(result)


def render(result: Json, format: str) -> bytes:
    """The whole result in one of `MEDIA_TYPES`."""
    if format in STREAMED_FORMATS:
        return b"".join(stream([result], format))
    _require_one_of(MEDIA_TYPES, format)
    from whyserve.presentation.reports import images, page

    renderers = {
        "svg": images.as_svg,
        "png": images.as_png,
        "charts": images.with_charts,
        "html": page.as_html,
    }
    return renderers[format](result)


def render_json(result: bytes, format: str) -> bytes:
    return render(orjson.loads(result), format)


def render_review(review: bytes) -> bytes:
    """A review's JSON as one HTML document."""
    from whyserve.presentation.reports.review import as_html

    return as_html(review)


def stream(pages: Iterable[Json], format: str) -> Iterator[bytes]:
    """The pages of one result as one file, holding a page at a time.

    Ids stay whole numbers only if the pages are a list, which shows that they all are.
    """
    _require_one_of(STREAMED_FORMATS, format)
    from whyserve.presentation.reports import files
    from whyserve.presentation.reports.tidy import arrow_table, has_numeric_ids

    numeric_ids, last = isinstance(pages, list) and has_numeric_ids(pages), dict[str, Any]()

    def tables() -> Iterator[Any]:
        for page in pages:
            last.update(page)
            yield arrow_table(page, numeric_values=format != "csv", numeric_ids=numeric_ids)

    if format == "csv":
        return files.as_csv(tables())
    return files.as_parquet(tables(), lambda: files.metadata_of(last), typed=False)


def _require_one_of(formats: Iterable[str], format: str) -> None:
    if format not in formats:
        raise InvalidInput.at(["format"], f"expected one of {', '.join(formats)}, got {format!r}")
