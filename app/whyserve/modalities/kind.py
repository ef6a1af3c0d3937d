"""What a kind of input says of itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.columns import knowing
from whyserve.core.method import Attribution
from whyserve.core.schema import Players, Schema
from whyserve.modalities.faults import RowFaults

Groups = Mapping[str, Sequence[str]]
Instance = dict[str, Any]


class InputKind(ABC):
    """Between a model's instances as JSON, and the canonical rows that are hashed and computed."""

    name: ClassVar[str]

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @classmethod
    @abstractmethod
    def claims(cls, schema: Schema) -> bool: ...

    @abstractmethod
    def parse(self, data: Any, faults: RowFaults) -> Batch:
        """Equal instances give equal bytes, however they were sent. A bad row holds anything."""

    @abstractmethod
    def show(self, row: Floats) -> Instance:
        """The instance that parses back to this row."""

    @abstractmethod
    def players(self, groups: Groups) -> Players:
        """What a row's prediction is shared between."""

    def features(self, groups: Groups) -> Players:
        """What is ranked over many rows."""
        return self.players(groups)

    @abstractmethod
    def attributions(
        self, players: Players, instance: Instance, found: Attribution, at: int, k: int
    ) -> list[dict[str, Any]]:
        """The entries of row `at` for its output `k`, largest first."""

    def show_all(self, rows: Batch) -> list[Instance]:
        with knowing(rows.unseen):
            return [self.show(row) for row in rows.values]
