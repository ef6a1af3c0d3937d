"""What a row is known by: the id that its caller gives it, and a digest of its values."""

import hashlib
from typing import Any

import orjson

RowId = str | int

MAX_ID_LENGTH = 255


def checked_id(given: Any) -> RowId:
    """`given`, if it can be an id. Otherwise a ValueError says what was expected."""
    if type(given) is int and abs(given) < 2**63:
        return given
    if type(given) is str and 0 < len(given) <= MAX_ID_LENGTH and given.isprintable():
        return given
    raise ValueError(f"an id is a whole number, or one line of 1 to {MAX_ID_LENGTH} characters")


def subject_of(row: Any, id_column: str | None) -> str | None:
    """The id that a posted row carries, as the text by which it is erased."""
    cell = row.get(id_column) if isinstance(row, dict) else None
    try:
        return str(checked_id(_whole(cell)))
    except ValueError:
        return None


def instance_digest(instance: dict[str, Any]) -> bytes:
    """32 bytes for a row as results show it. The order of columns, and 1 or 1.0, don't count."""
    cells = {name: _whole(value) for name, value in instance.items()}
    options = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY
    return hashlib.sha256(orjson.dumps(cells, option=options)).digest()


def _whole(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
