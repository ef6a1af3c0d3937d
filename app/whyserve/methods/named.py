"""Columns and values that a method's options name."""

from typing import Any

from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema


def position_of(schema: Schema, name: str, *loc: str | int) -> int:
    if name not in schema.names:
        raise InvalidInput.at(["options", *loc], f"the model has no column {name[:100]!r}")
    return schema.names.index(name)


def parse_value(column: Column, value: Any, texts: dict[int, str], *loc: str | int) -> float:
    try:
        return column.parse(value, texts)
    except (ValueError, OverflowError) as error:
        raise InvalidInput.at(["options", *loc], str(error)) from None
