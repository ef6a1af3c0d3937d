"""A Pipeline's steps as arithmetic and tables of categories."""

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


def describe_columns(model: Predictor, encoding: Encoding, example: Floats) -> Described:
    """`example` is one row that the model takes."""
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
    recorder = _Recorder(model, encoding, example)
    takes_missing = [True] * example.shape[1]
    if not accepts(recorder.predict, np.full_like(example, np.nan)):
        takes_missing = [recorder.takes(at, [np.nan]) for at in range(example.shape[1])]
    return {
        "source": encoding.source,
        "operations": operations,
        "tables": [
            recorder.table(at, places, takes_missing[at]) for at, places in looked_up.items()
        ],
        "takes_missing": np.array(takes_missing),
    }


class _Recorder:
    def __init__(self, model: Predictor, encoding: Encoding, example: Floats) -> None:
        self._model, self._encoding, self._example = model, encoding, example
        self._texts: dict[int, str] = {}  # those that the tables have been tried on

    def predict(self, batch: Batch) -> Floats:
        return self._model.predict(Batch(batch.values, self._texts), self._model.units[0])

    def _encode(self, batch: Batch) -> Floats:
        return self._encoding.transform(Batch(batch.values, self._texts))

    def takes(self, at: int, values: list[float]) -> bool:
        return accepts(self.predict, self._rows(at, values))

    def table(self, at: int, places: list[int], takes_missing: bool) -> Described:
        column: Column = self._model.schema.columns[at]
        known = [each for place in places for each in self._encoding.recipes[place].known]
        texts = {text_code(t): t for t in known if isinstance(t, str) and t not in column.codes}
        values = {*column.codes.values(), *((0.0, 1.0) if column.kind == "boolean" else ())}
        if column.kind == "text":
            values |= set(map(float, texts))
        else:
            values |= {float(n) for n in known if isinstance(n, int | float | np.number) and n == n}
        if not values or len(values) * len(self._encoding.source) > _MOST_CELLS:
            raise Unsupported("a step is neither arithmetic nor a table of few categories")
        keys = [*sorted(values), *[np.nan] * takes_missing]
        strangers = {text_code(text): text for text in _STRANGERS}
        self._texts |= texts | strangers
        if not self.takes(at, keys):
            raise Unsupported("the model refuses one of its own categories")
        table = {"at": at, "places": np.array(places), "keys": np.array(keys), "other": None}
        table["cells"] = self._encode(Batch(self._rows(at, keys)))[:, places]
        # Only where the step's own categories are known is every other text a stranger to it.
        rows = self._rows(at, [*strangers])
        if (
            known
            and column.kind == "text"
            and accepts(self.predict, rows)
            and accepts(self._encode, rows)
        ):
            cells = self._encode(Batch(rows))[:, places]
            if np.array_equal(cells[1:], cells[:-1], equal_nan=True):
                table["other"] = cells[0]
        return table

    def _rows(self, at: int, values: list[float]) -> Floats:
        rows = self._example.repeat(len(values), axis=0)
        rows[:, at] = values
        return rows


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
