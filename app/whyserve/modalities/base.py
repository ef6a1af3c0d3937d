"""What every modality does: parse instances, name their players, and present attributions."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Players, Schema
from whyserve.modalities.differentiable import GradientView
from whyserve.modalities.faults import Loc, RowFaults
from whyserve.modalities.masker import Masker
from whyserve.model.method import Attribution
from whyserve.model.spec import Spec

Groups = Mapping[str, Sequence[str]]
Instance = dict[str, Any]


class RegistrationData(NamedTuple):
    schema: Schema
    rows: Batch
    labels: Any  # as they were given, for these rows; or None
    given: Sequence[Any] = ()  # the rows as they were handed over, for the caller's own object


class Modality(ABC):
    """One kind of input, such as a table or an image, for the model that has this schema."""

    name: ClassVar[str]
    revision: ClassVar[int] = 1  # raised when its players or its masking change any numbers
    masker: ClassVar[type[Masker]]
    gradient_view: ClassVar[type[GradientView]]
    # `auto` takes the first of these that can serve the model, and otherwise kernel_shap.
    preferred_methods: ClassVar[tuple[str, ...]] = ()
    only_methods: ClassVar[tuple[str, ...]] = ()  # if no others mean anything for it
    # Whether an instance has outputs of its own, into which `explanations` splits the model's.
    has_own_outputs: ClassVar[bool] = False
    # Whether every feature is one number, date or category, as counterfactuals and effects need.
    has_scalar_features: ClassVar[bool] = False
    background_rows: ClassVar[int] = 100  # by default
    most_stored_rows: ClassVar[int] = sys.maxsize  # in the sample, and in each background

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @classmethod
    @abstractmethod
    def claims(cls, schema: Schema) -> bool:
        """Whether a model with this schema takes this kind of input."""

    @classmethod
    def read_data(cls, data: Any, labels: Any, spec: Spec) -> RegistrationData | None:
        """A registration's `data`, if it is this modality's own and not a table or an array."""
        return None

    def read_background(self, given: Any, loc: Loc) -> Batch | None:
        """A registration's background, if it is given in the form that `read_data` takes."""
        return None

    def affordable(self, batch: Batch, sampled: Ints, *, is_slow: bool) -> Ints:
        """Of these positions in a registration's rows, the first ones that are worth storing."""
        return sampled

    def parse(self, data: Any, faults: RowFaults) -> Batch:
        """Parse a table, an array or a list of JSON instances.

        A bad row raises `InvalidInput`, unless `faults` skips it: its values then mean nothing.
        """
        batch = self.read(data, faults)
        faults.check()
        if not len(batch):
            raise InvalidInput.at(faults.loc, "give at least one row")
        return batch

    @abstractmethod
    def read(self, data: Any, faults: RowFaults) -> Batch:
        """The work of `parse`. Equal instances must give equal bytes, however they were sent."""

    @abstractmethod
    def show(self, batch: Batch) -> list[Instance]:
        """The JSON instances that parse back to these rows."""

    @abstractmethod
    def players(self, groups: Groups) -> Players:
        """What a row's prediction is shared between."""

    def features(self, groups: Groups) -> Players:
        """What is ranked over many rows."""
        return self.players(groups)

    def feature_values(self, players: Players, batch: Batch) -> dict[str, list[Any]]:
        """The `value` of each feature's attributions, as a column with one JSON value a row."""
        shown = [self.values_of(players, instance) for instance in self.show(batch)]
        return {name: [each[name] for each in shown] for name in (shown[0] if shown else ())}

    def values_of(self, players: Players, instance: Instance) -> Instance:
        """The `value` of each feature's attribution, for one shown instance."""
        return instance

    def explanations(self, whole: dict[str, Any], instance: Instance) -> list[dict[str, Any]]:
        """What a result lists for one explained output, whose attributions may hold more.

        It fills in any value of `instance` that the model supplied.
        """
        return [whole]

    def attributions(
        self, players: Players, instance: Instance, found: Attribution, at: int, k: int
    ) -> list[dict[str, Any]]:
        """The attributions of row `at`, which is shown as `instance`, for its `k`th output.

        The largest comes first.
        """
        names, shown = found.features or players.names, self.values_of(players, instance)
        values = found.values[at, k].tolist()
        errors = [None] * len(values) if found.stderr is None else found.stderr[at, k].tolist()
        entries = [
            {"feature": name, "value": shown.get(name), "attribution": value + 0.0, "stderr": error}
            for name, value, error in zip(names, values, errors, strict=True)
        ]
        for field, notes in (found.annotations[at][k] if found.annotations else {}).items():
            for entry, note in zip(entries, notes, strict=True):
                if note is not None:
                    entry[field] = note
        order = np.argsort(-np.abs(found.values[at, k]), kind="stable")
        return [entries[player] for player in order.tolist()]
