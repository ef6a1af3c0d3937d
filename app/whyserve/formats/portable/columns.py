"""A Pipeline's steps as arithmetic and tables of categories."""

from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.batch import Batch, text_code
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput, Unsupported
from whyserve.core.schema import Schema
from whyserve.formats.tabular.arithmetic import OPERATIONS, Arithmetic, TracedColumn
from whyserve.model.checks import accepts
from whyserve.model.predictor import Predictor
from whyserve.structure.encoding import Encoding

Described = dict[str, Any]

_NAMES = {function: name for name, function in OPERATIONS.items()}
_STRANGERS = ("a text that no model has seen", "Another one", "0 3rd")
_MOST_CELLS = 2**24
_MOST_TRIALS = 128  # past it, the copy refuses a value that it hasn't seen accepted


def describe_columns(model: Predictor, encoding: Encoding, sample: Floats) -> Described:
    """The arithmetic of each encoded column, or the table of its raw column's categories.

    A call of the model's steps costs as much as the table is wide, so columns are recorded
    together, which holds because each is encoded on its own.
    """
    operations: list[Any] = []
    looked_up: dict[int, list[int]] = {}
    for place, (at, recipe) in enumerate(zip(encoding.source, encoding.recipes, strict=True)):
        if recipe.operations is None:
            operations.append(None)
            looked_up.setdefault(int(at), []).append(place)
        elif all(function in _NAMES for function, *_ in recipe.operations):
            operations.append([(_NAMES[function], *rest) for function, *rest in recipe.operations])
        else:
            raise Unsupported("a step uses a function that can't be named")
    recorder = _Recorder(model, encoding, sample[:1])
    takes_missing: Any = np.isnan(sample).any(axis=0)
    takes_missing[recorder.accepting(np.flatnonzero(~takes_missing).tolist(), [np.nan])] = True
    return {
        "source": encoding.source,
        "operations": operations,
        "tables": recorder.tables(looked_up, takes_missing) if looked_up else [],
        "takes_missing": takes_missing,
    }


class _Recorder:
    """Tries values on the model, in the columns of one row that it takes."""

    def __init__(self, model: Predictor, encoding: Encoding, example: Floats) -> None:
        self._model, self._encoding, self._example = model, encoding, example
        self._texts = {text_code(text): text for text in _STRANGERS}  # and the steps' categories

    def accepting(self, columns: Sequence[int], values: list[float]) -> list[int]:
        """The columns that were seen to take these values. Each route is tried once."""
        if not columns or self._takes(dict.fromkeys(columns, values)):
            return list(columns)
        routes = self._model.column_routes()
        groups: dict[Hashable, list[int]] = {}
        for at in columns:
            groups.setdefault(routes[at], []).append(at)
        if len(groups) == 1:
            return []
        tried = islice(groups.values(), _MOST_TRIALS)
        return [at for group in tried if self._takes(dict.fromkeys(group, values)) for at in group]

    def tables(self, looked_up: dict[int, list[int]], takes_missing: Bools) -> list[Described]:
        keys, closed = {}, []
        for at, places in looked_up.items():
            column = self._model.schema.columns[at]
            known = self._encoding.recipes[places[0]].known
            values = _categories(column, known, self._texts)
            if not values or len(values) * len(self._encoding.source) > _MOST_CELLS:
                raise Unsupported("a step is neither arithmetic nor a table of few categories")
            keys[at] = [*values, *[np.nan] * int(takes_missing[at])]
            # Only where the step's own categories are known is every other text a stranger to it.
            closed += [at] if known and column.kind == "text" else []
        if not self._takes(keys):
            raise Unsupported("the model refuses one of its own categories")
        cells = self._encoding.encode(self._rows(keys), self._texts)
        others = self._for_strangers(closed, looked_up)
        return [
            {
                "at": at,
                "places": np.array(places),
                "keys": np.array(keys[at]),
                "other": others.get(at),
                "cells": cells[: len(keys[at]), places],
            }
            for at, places in looked_up.items()
        ]

    def _for_strangers(self, columns: list[int], places: dict[int, list[int]]) -> dict[int, Floats]:
        """The encoded cells of each column that treats all unknown texts alike."""
        strangers = [float(text_code(text)) for text in _STRANGERS]
        if not (taking := self.accepting(columns, strangers)):
            return {}
        encoded = self._encoding.encode(self._rows(dict.fromkeys(taking, strangers)), self._texts)
        cells = {at: encoded[:, places[at]] for at in taking}
        return {
            at: c[0] for at, c in cells.items() if np.array_equal(c[1:], c[:-1], equal_nan=True)
        }

    def _takes(self, values: dict[int, list[float]]) -> bool:
        def predict(batch: Batch) -> Floats:
            return self._model.predict(Batch(batch.values, self._texts), self._model.units[0])

        return accepts(predict, self._rows(values))

    def _rows(self, values: dict[int, list[float]]) -> Floats:
        """The example, repeated with each column's values in turn."""
        rows = self._example.repeat(max(map(len, values.values())), axis=0)
        for at, own in values.items():
            rows[:, at] = np.resize(own, len(rows))
        return rows


def _categories(column: Column, known: Sequence[Any], texts: dict[int, str]) -> list[float]:
    """The canonical values that the column or its steps know. New texts are added to `texts`."""
    values = {*column.codes.values(), *((0.0, 1.0) if column.kind == "boolean" else ())}
    if column.kind != "text":
        numbers = (n for n in known if isinstance(n, int | float | np.number) and n == n)
        return sorted(values | set(map(float, numbers)))
    new = {text_code(t): t for t in known if isinstance(t, str) and t not in column.codes}
    texts |= new
    return sorted(values | set(map(float, new)))


class PortableEncoder:
    def __init__(self, schema: Schema, described: Described) -> None:
        self._names, self._tables = schema.names, described["tables"]
        self._takes_missing, self.source = described["takes_missing"], described["source"]
        self._arithmetic = Arithmetic(
            [
                TracedColumn(
                    at,
                    None if steps is None else tuple((OPERATIONS[n], *rest) for n, *rest in steps),
                )
                for at, steps in zip(self.source.tolist(), described["operations"], strict=True)
            ]
        )

    def __call__(self, batch: Batch) -> Floats:
        rows = batch.values
        if (refused := self.refused(rows)).any():
            raise InvalidInput(
                f"Only the model's own steps could take this value of "
                f"{self._names[refused.any(axis=0).argmax()]!r}, and they don't load here.",
                code="model_refused_input",
            )
        encoded = np.empty((len(rows), len(self.source)))
        with np.errstate(all="ignore"):
            self._arithmetic.write(rows, encoded)
        for table in self._tables:
            places, found = _look_up(table["keys"], rows[:, table["at"]])
            cells = table["cells"][places]
            cells[~found] = table["other"]
            encoded[:, table["places"]] = cells
        return encoded

    def refused(self, rows: Floats) -> Bools:
        refused = np.isnan(rows) & ~self._takes_missing
        for table in self._tables:
            if table["other"] is None:
                refused[:, table["at"]] |= ~_look_up(table["keys"], rows[:, table["at"]])[1]
        return refused


def _look_up(keys: Floats, values: Floats) -> tuple[Any, Bools]:
    """NaN sorts last, in `keys` too."""
    places = np.searchsorted(keys, values).clip(max=len(keys) - 1)
    return places, (keys[places] == values) | (np.isnan(keys[places]) & np.isnan(values))
