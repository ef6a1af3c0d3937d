"""The table of the kinds of input. The first that claims a schema reads its rows."""

from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.rows import Rows
from whyserve.core.schema import Schema
from whyserve.inputs.faults import Loc, RowFaults
from whyserve.inputs.kind import InputKind
from whyserve.inputs.picture import PictureInput
from whyserve.inputs.table import TableInput
from whyserve.inputs.tensor import TensorInput
from whyserve.inputs.text import TextInput

INPUTS: tuple[type[InputKind], ...] = (
    TensorInput,
    PictureInput,
    TextInput,
    TableInput,
)


def input_of(schema: Schema) -> InputKind:
    return next(kind(schema) for kind in INPUTS if kind.claims(schema))


def parse_rows(schema: Schema, data: Any, loc: Loc = ("instances",)) -> Rows:
    """Parse a DataFrame, an array, or a list of JSON instances."""
    return parse_noting(schema, data, RowFaults(loc))


def parse_noting(schema: Schema, data: Any, faults: RowFaults) -> Rows:
    rows = input_of(schema).parse(data, faults)
    faults.check()
    if not len(rows):
        raise InvalidInput.at(faults.loc, "give at least one row")
    return rows
