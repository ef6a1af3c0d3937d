"""A table with free text. A bare string stands for a row, where that is the only column."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Players, Schema
from whyserve.modalities.base import Instance
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.table import Table
from whyserve.modalities.text.gradients import EmbeddingView
from whyserve.modalities.text.mask import WordMasker
from whyserve.model.method import Attribution

_STORED_CHARACTERS, _FEWEST_STORED = 1_000_000, 20
_STORED_FOR_A_SLOW_MODEL = 64
_PAIR = "text_pair"


class Text(Table):
    name = "text"
    revision = 2
    has_scalar_features = False
    masker = WordMasker
    gradient_view = EmbeddingView
    preferred_methods = ()  # DeepLIFT is a poor guide to words, and sampling is affordable

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return schema.has_text

    def affordable(self, batch: Batch, sampled: Ints, *, is_slow: bool) -> Ints:
        codes = batch.values[sampled][:, [column.free_text for column in self.schema.columns]]
        lengths = [sum(len(batch.texts.get(code, "")) for code in row) for row in codes.tolist()]
        count = max(_FEWEST_STORED, int((np.cumsum(lengths) <= _STORED_CHARACTERS).sum()))
        return sampled[: min(count, _STORED_FOR_A_SLOW_MODEL) if is_slow else count]

    def read(self, data: Any, faults: RowFaults) -> Batch:
        if isinstance(data, list) and self.schema.width == 1:
            data = [[each] if isinstance(each, str) else each for each in data]
        if self.schema.width == 1 and _has_pairs(data):  # any other extra column is ignored
            message = 'the model takes single texts; register it with {"text", "text_pair"} rows'
            raise InvalidInput.at([*faults.loc, _PAIR], message)
        return super().read(data, faults)

    def attributions(
        self, players: Players, instance: Instance, found: Attribution, at: int, k: int
    ) -> list[dict[str, Any]]:
        """A part is known by its span, and its text is read from the instance."""
        entries = super().attributions(players, instance, found, at, k)
        for entry in entries:
            if entry.get("parts"):
                (position,) = players.positions(players.names.index(entry["feature"]))
                text = instance[self.schema.names[position]]
                entry["parts"] = [
                    {"text": text[part["start"] : part["end"]]} | part for part in entry["parts"]
                ]
        return entries


def _has_pairs(data: Any) -> bool:
    if isinstance(data, list):
        return any(isinstance(row, dict) and row.get(_PAIR) for row in data)
    return _PAIR in getattr(data, "column_names", getattr(data, "columns", ()))
