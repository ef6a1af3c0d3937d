"""A table with free text. A bare string stands for a row, where that is the only column."""

from typing import Any

from whyserve.core.batch import Batch
from whyserve.core.schema import Schema
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.table import Table


class Text(Table):
    name = "text"

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return schema.has_text

    def read(self, data: Any, faults: RowFaults) -> Batch:
        if isinstance(data, list) and self.schema.width == 1:
            data = [[each] if isinstance(each, str) else each for each in data]
        return super().read(data, faults)
