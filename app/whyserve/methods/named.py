"""For the methods that work on named columns, and whose options name some."""

from typing import Any

from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.modalities import modality_of
from whyserve.modalities.players import has_fixed_players
from whyserve.model.method import Scope


def needs_columns(scope: Scope) -> str | None:
    """The reason that such a method can't serve a model of texts, images or tensors."""
    has_them = modality_of(scope.profile.schema).has_scalar_features
    return None if has_them else "it needs a table of numbers and categories"


def needs_features(scope: Scope) -> str | None:
    """The same, for a method that takes a tensor too if its axes have names."""
    reason = "it needs a table of numbers and categories, or a tensor with `axes`"
    return None if has_fixed_players(scope.profile.schema) else reason


def position_of(schema: Schema, name: str, *loc: str | int) -> int:
    if name not in schema.names:
        raise InvalidInput.at(["options", *loc], f"the model has no column {name[:100]!r}")
    return schema.names.index(name)


def parse_value(column: Column, value: Any, texts: dict[int, str], *loc: str | int) -> float:
    try:
        return column.parse(value, texts)
    except (ValueError, OverflowError) as error:
        raise InvalidInput.at(["options", *loc], str(error)) from None
