"""Python's tables and values as JSON. Types are told by their traits, so pandas isn't imported."""

import math
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import as_b64, image_paths, images_among, is_image

_TENSOR_NAME = "input"
_MISSING_TYPES = ("NAType", "NaTType")


def as_instances(data: Any, field: str = "instances") -> list[Any]:
    """Rows from a table, an array, a list of rows, a dict of columns, or one row."""
    if isinstance(data, Path):
        data = image_paths(data)
    if isinstance(data, str) or _is_image(data):
        data = [data]
    if isinstance(data, list) and data and all(map(_is_image, data)):
        return [{"image": {"b64": as_b64(image)}} for image in data]
    if hasattr(data, "to_pandas"):  # Polars and Arrow
        data = data.to_pandas()
    if hasattr(data, "itertuples"):
        data = _rows_of_frame(data, field)
    elif hasattr(data, "to_dict"):  # a Series is one row
        data = _rows_of_frame(data.to_frame().T, field)
    elif isinstance(data, Mapping):
        data = _rows_of_mapping(data, field)
    rows = plain(data, field)
    if not isinstance(rows, list):
        raise InvalidInput.at([field], "give a DataFrame, an array, a dict or a list of rows")
    return [rows] if rows and not any(isinstance(row, dict | list) for row in rows) else rows


def flat_rows(data: Any, columns: Callable[[], list[dict[str, Any]]]) -> Any:
    """A list of strings is one row of a table, or many rows of a text or an image.

    `columns` gives those of the model's schema, and is called only if it must decide.
    """
    images = [data] if is_image(data) else images_among(data)
    data = [data] if isinstance(data, str) else data
    texts = flat_strings(data)
    if images or texts:
        first, *others = columns()
        if first["kind"] == "image":
            return [{"b64": as_b64(image)} for image in images or data]
        if texts and not others:
            return [{first["name"]: text} for text in texts]
    return data


def flat_strings(data: Any) -> list[str | None] | None:
    """One sequence of strings, in any container, with None for a missing one. Otherwise None."""
    if hasattr(data, "to_pylist") and not hasattr(data, "columns"):  # an Arrow array
        data = data.to_pylist()
    if not (isinstance(data, list | tuple) or len(getattr(data, "shape", ())) == 1):
        return None
    strings: list[str | None] = []
    for cell in data:
        is_missing = cell is None or type(cell).__name__ in _MISSING_TYPES
        if not (isinstance(cell, str) or is_missing or (isinstance(cell, float) and cell != cell)):
            return None
        strings.append(str(cell) if isinstance(cell, str) else None)
    return strings if strings.count(None) < len(strings) else None


def request_fields(
    fields: dict[str, Any], columns: Callable[[], list[dict[str, Any]]] | None = None
) -> dict[str, Any]:
    """A request's fields as JSON values, from the forms that Python callers give.

    `columns` is as for `flat_rows`.
    """
    if columns and fields.get("against") is not None:
        fields = fields | {"against": flat_rows(fields["against"], columns)}
    if not isinstance(fields.get("background"), str | None):
        fields = fields | {"background": as_instances(fields["background"], "background")}
    if fields.get("against") is not None:
        fields = fields | {"against": as_instances(fields["against"], "against")}
    if isinstance(fields.get("outputs"), str):
        fields = fields | {"outputs": [fields["outputs"]]}
    return dict(plain(fields))


def _is_image(given: Any) -> bool:
    """A string is a text and an array is a tensor, unless the model turns out to take images."""
    return isinstance(given, bytes | Path) or hasattr(given, "getexif")


def plain(value: Any, *loc: str | int) -> Any:
    """Missing values become None. JSON would do that to an infinity too, so that is refused."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float | Decimal):
        if math.isinf(value):
            raise InvalidInput.at(loc, "expected a finite number; None or NaN means missing")
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        return {str(key): plain(member, *loc, str(key)) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member, *loc, at) for at, member in enumerate(value)]
    return _plain_object(value, *loc)


def _plain_object(value: Any, *loc: str | int) -> Any:
    if type(value).__name__ in _MISSING_TYPES:
        return None
    if _is_image(value):
        return {"b64": as_b64(value)}
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value / timedelta(seconds=1)
    if type(value).__name__ == "Interval":
        return str(value)
    for unpack in ("tolist", "toarray", "to_numpy"):
        if hasattr(value, unpack):
            return plain(getattr(value, unpack)(), *loc)
    raise InvalidInput.at(loc, f"a {type(value).__name__} can't be sent as JSON")


def _rows_of_frame(frame: Any, field: str) -> list[Any]:
    names = list(frame.columns)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InvalidInput.at([field, str(twice)], "two columns have this name")
    rows = frame.itertuples(index=False, name=None)
    if not any(isinstance(name, str) for name in names):
        return list(rows)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _rows_of_mapping(data: Mapping[Any, Any], field: str) -> list[Any]:
    cells = plain(data, field, 0)
    is_tensor = list(cells) == [_TENSOR_NAME]
    if is_tensor or not all(isinstance(column, list) for column in cells.values()):
        return [cells]
    if len(set(map(len, cells.values()))) > 1:
        raise InvalidInput.at([field], "the columns have different lengths")
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
