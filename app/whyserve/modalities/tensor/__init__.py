"""One array of a fixed shape. Its elements are the players, unless a request goes `by` an axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import is_frame
from whyserve.core.schema import TENSOR_NAME, Players, Schema
from whyserve.modalities.base import Groups, Instance, Modality
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.masker import SUM_STDERR
from whyserve.modalities.table import Table
from whyserve.modalities.table.gradients import ColumnView
from whyserve.modalities.table.mask import ColumnMasker
from whyserve.model.method import Attribution


class Tensor(Modality):
    name = "tensor"
    masker = ColumnMasker
    gradient_view = ColumnView
    preferred_methods = Table.preferred_methods

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self._column = schema.columns[0]

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return schema.tensor_shape is not None

    def read(self, data: Any, faults: RowFaults) -> Batch:
        if hasattr(data, "to_pandas"):
            data = data.to_pandas()
        if is_frame(data):
            data = data[TENSOR_NAME].tolist() if TENSOR_NAME in data else data.to_numpy()
        values = np.zeros((len(data), self.schema.width))
        for index, instance in enumerate(data):
            try:
                values[index] = self._elements(instance)
            except ValueError as error:
                faults.add(index, str(error))
        return Batch(values)

    def _elements(self, instance: Any) -> Floats:
        shape = self._column.shape
        expected = f"expected finite numbers in shape {list(shape)}"
        try:
            array = np.asarray(
                instance.get(TENSOR_NAME) if isinstance(instance, dict) else instance
            )
        except ValueError:
            raise ValueError(f"{expected}, got uneven lists") from None
        if array.shape not in (shape, (self.schema.width,)):
            hint = "; to send one instance, put it in a list" * (array.shape == shape[1:])
            raise ValueError(f"{expected}, got shape {list(array.shape)}{hint}")
        if array.dtype.kind in "biuf":
            with np.errstate(over="ignore"):
                elements = self._column.canonical(array.ravel().astype(np.float64))
            if np.isfinite(elements).all():
                return elements
        raise ValueError(expected)

    def show(self, batch: Batch) -> list[Instance]:
        elements = np.array(self._column.display_all(batch.values.ravel(), {}), dtype=object)
        return [{TENSOR_NAME: each} for each in elements.reshape(-1, *self._column.shape).tolist()]

    def players(self, groups: Groups) -> Players:
        if groups:
            message = "a tensor has no columns to group; with `axes`, group the features of `by`"
            raise InvalidInput.at(["groups"], message)
        names, shape = self.schema.position_names, self._column.shape
        return Players(names, np.arange(len(names)), shape)

    def features(self, groups: Groups) -> Players:
        """Its elements, if they have names. Otherwise the tensor is one feature."""
        elements = self.players(groups)
        if self.schema.axes:
            return elements
        return Players((TENSOR_NAME,), np.zeros(self.schema.width, dtype=np.intp))

    def values_of(self, players: Players, instance: Instance) -> Instance:
        """For each player, its number, or its numbers as a flat list."""
        held: list[list[Any]] = [[] for _ in players.names]
        cells = np.array(instance[TENSOR_NAME], dtype=object).flat
        for player, cell in zip(players.of_position.tolist(), cells, strict=True):
            held[player].append(cell)
        named = zip(players.names, held, strict=True)
        return {name: own if len(own) > 1 else own[0] for name, own in named}

    def attributions(
        self, players: Players, instance: Instance, found: Attribution, at: int, k: int
    ) -> list[dict[str, Any]]:
        if found.features or not players.shape:
            return super().attributions(players, instance, found, at, k)
        shape = self._column.shape
        values = found.values[at, k]
        entry = {
            "feature": TENSOR_NAME,
            "value": instance[TENSOR_NAME],
            "attribution": float(values.sum()),
            "stderr": None,
            "elements": values.reshape(shape).tolist(),
        }
        if found.stderr is not None and not np.isnan(errors := found.stderr[at, k]).all():
            entry["stderr"] = found.annotations[at][k].get(SUM_STDERR, [None])[0]
            entry["elements_stderr"] = errors.reshape(shape).tolist()
        return [entry]
