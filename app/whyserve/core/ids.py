"""What a row is known by: the id that its caller gives it, and a digest of its values."""

import hashlib
from contextlib import suppress
from typing import Any

import orjson

RowId = str | int

MAX_ID_LENGTH = 255
SUBJECT_BYTES = 8


def checked_id(given: Any) -> RowId:
    """`given`, if it can be an id. Otherwise a ValueError says what was expected."""
    if type(given) is int and abs(given) < 2**63:
        return given
    if type(given) is str and 0 < len(given) <= MAX_ID_LENGTH and given.isprintable():
        return given
    raise ValueError(f"an id is a whole number, or one line of 1 to {MAX_ID_LENGTH} characters")


def id_in_cell(cell: Any) -> RowId:
    """`checked_id` for a table, where a column with an empty cell holds whole numbers as floats."""
    return checked_id(_whole(cell))


def subject_hash(subject: RowId) -> bytes:
    """What is kept of an id that serves only to erase its row. 7 and "7" are one subject."""
    return hashlib.blake2b(str(subject).encode(), digest_size=SUBJECT_BYTES).digest()


def query_key(cell: Any) -> int | None:
    """A hash of a ranker's query id, which a float can hold. 7, 7.0 and "7" are one query."""
    if cell is None or cell == "":
        return None
    return int.from_bytes(subject_hash(_whole(cell))) >> 11 or 1


def query_subject(query: RowId) -> str:
    """What stands for a whole query as the subject of an erasure. No row's id has a line break."""
    return f"\n{query_key(query)}"


def query_in(subject: str) -> int | None:
    """The `query_key` of a `query_subject`, or None if the subject is a row's id."""
    return int(subject) if subject.startswith("\n") else None


def hashed_ids(rows: list[Any], id_column: str | None) -> list[str | None]:
    """For each posted row, the `subject_hash` of the id that it carries, in hex, or None."""

    def hashed(row: Any) -> str | None:
        with suppress(ValueError):
            cell = row.get(id_column) if isinstance(row, dict) else None
            return subject_hash(id_in_cell(cell)).hex()
        return None

    return list(map(hashed, rows))


def instance_digest(instance: dict[str, Any]) -> bytes:
    """32 bytes for a row as results show it. The order of columns, and 1 or 1.0, don't count."""
    cells = {name: _whole(value) for name, value in instance.items()}
    options = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY
    return hashlib.sha256(orjson.dumps(cells, option=options)).digest()


def _whole(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
