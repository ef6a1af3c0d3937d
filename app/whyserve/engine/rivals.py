"""Read `against`: the row that each instance is explained against."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.ids import hashed_ids
from whyserve.core.inputs import Inputs, Metadata
from whyserve.core.schema import Schema
from whyserve.engine.columns import split_column
from whyserve.modalities import modality_of
from whyserve.modalities.faults import RowFaults, renumbered


def with_rivals(
    inputs: Inputs,
    against: list[Any],
    schema: Schema,
    id_column: str | None,
    ignored: Iterable[str | None],
    faults: RowFaults,
) -> Inputs:
    """Consecutive rows, none skipped yet, each with its rival and a hash of that one's id.

    A bad rival is a fault of its row. `ignored` names columns that the model isn't given.
    """
    first = int(inputs.instances[0])
    if len(rows := against[first : first + len(inputs)]) < len(inputs):
        message = f"there are more instances than its {len(against):,} rows; give one for each"
        raise InvalidInput.at(["against"], message)
    subjects, own = hashed_ids(rows, id_column), RowFaults(["against"], skip=faults.skip)
    for name in filter(None, [id_column, *ignored]):
        rows, _ = split_column(rows, name, schema)
    try:
        rivals = modality_of(schema).parse(rows, own)
    except InvalidInput as error:
        raise renumbered(error, first) from None
    for at in own.by_row:  # with no word of the rival's values, which its erasure wouldn't find
        faults.add(at, "its row in `against` is not valid; send that as an instance to see why")
    faults.warnings += [f"Against: {text}" for text in own.warnings]
    metadata = inputs.metadata
    if any(subjects):
        metadata = metadata or [Metadata() for _ in subjects]
        for known, subject in zip(metadata, subjects, strict=True):
            if subject:
                known["rival"] = subject
    return replace(inputs, batch=replace(inputs.batch, rivals=rivals), metadata=metadata)
