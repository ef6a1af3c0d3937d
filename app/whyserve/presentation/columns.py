"""The columns of a result's table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from whyserve.core.heavy import pa
from whyserve.core.wording import Json

# A list is a column of the rows' own values, which mix numbers, texts and groups.
Columns = dict[str, "pa.Array | list[Any]"]

_TYPES = {str: "string", float: "float64", int: "int64", bool: "bool"}


def columns_of(records: Sequence[Json], types: Mapping[str, type]) -> Columns:
    """An absent field is null. The type `object` is for the rows' own values."""
    typed = {
        name: pa.type_for_alias(_TYPES[kind]) for name, kind in types.items() if kind is not object
    }
    arrays = dict(zip(typed, pa.array(records, pa.struct(typed)).flatten(), strict=True))
    return {
        name: arrays[name] if name in arrays else [record.get(name) for record in records]
        for name in types
    }


def repeated(columns: Columns, counts: Sequence[int]) -> Columns:
    """Each row as many times as its count, to stand beside the rows that belong to it."""
    owners = [owner for owner, count in enumerate(counts) for _ in range(count)]
    positions = pa.array(owners, pa.int64())
    return {
        name: [column[at] for at in owners] if isinstance(column, list) else column.take(positions)
        for name, column in columns.items()
    }
