"""Conditions on a row's values, in words."""

import math

from whyserve.core.arrays import Floats
from whyserve.model.method import Context

MEMBERS_SHOWN = 4


class Wording:
    """Phrases for the positions of one row. Each phrase is true of that row."""

    def __init__(self, context: Context, row: Floats) -> None:
        self._schema, self._texts = context.profile.schema, context.texts
        self._names = self._schema.position_names
        self._row = row

    def equal(self, position: int) -> str:
        value = self._schema.column_at(position).display(float(self._row[position]), self._texts)
        if value is None:
            return f"{self._names[position]} is missing"
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
            value = int(value)
        return f"{self._names[position]} = {str(value).lower() if type(value) is bool else value}"

    def between(self, position: int, low: float, high: float, *, closed: bool = True) -> str:
        """Above `low` and up to `high`. An infinite bound is left out."""
        name = self._names[position]
        if math.isinf(high):
            return f"{name} > {self._bound(position, low)}"
        upper = f"{name} {'<=' if closed else '<'} {self._bound(position, high)}"
        return upper if math.isinf(low) else f"{self._bound(position, low)} < {upper}"

    def step(self, position: int, size: float) -> str:
        if self._schema.column_at(position).kind == "datetime":
            return f"{self._names[position]} + {size / 86_400e6:.4g} days"
        return f"{self._names[position]} + {size:.4g}"

    def _bound(self, position: int, bound: float) -> str:
        column, value = self._schema.column_at(position), self._row[position]
        if column.kind == "datetime":
            return str(column.display(bound, self._texts))
        if bound == value:
            return str(column.display(bound, self._texts)).removesuffix(".0")
        # The shortest form that moves the bound by little, next to its distance from the row.
        for digits in range(4, 18):
            rounded = float(f"{bound:.{digits}g}")
            if abs(rounded - bound) <= abs(value - bound) / 100:
                break
        return repr(bound if bound.is_integer() else rounded).removesuffix(".0")


def all_of(phrases: list[str]) -> str:
    hidden = len(phrases) - MEMBERS_SHOWN
    return " and ".join([*phrases[:MEMBERS_SHOWN], *[f"{hidden} more"] * (hidden > 0)])
