"""The table of the kinds of input. The first that claims a schema reads its rows."""

from typing import Any

from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.modalities.faults import Loc, RowFaults
from whyserve.modalities.image import PictureInput
from whyserve.modalities.kind import InputKind
from whyserve.modalities.table import TableInput
from whyserve.modalities.tensor import TensorInput
from whyserve.modalities.text import TextInput

INPUTS: tuple[type[InputKind], ...] = (
    TensorInput,
    PictureInput,
    TextInput,
    TableInput,
)


def input_of(schema: Schema) -> InputKind:
    return next(kind(schema) for kind in INPUTS if kind.claims(schema))


def parse_rows(schema: Schema, data: Any, loc: Loc = ("instances",)) -> Batch:
    """Parse a DataFrame, an array, or a list of JSON instances."""
    return parse_noting(schema, data, RowFaults(loc))


def parse_noting(schema: Schema, data: Any, faults: RowFaults) -> Batch:
    rows = input_of(schema).parse(data, faults)
    faults.check()
    if not len(rows):
        raise InvalidInput.at(faults.loc, "give at least one row")
    return rows
