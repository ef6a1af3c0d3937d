"""Categories in a request that the model didn't have at registration."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.schema import Schema

_QUOTED_VALUES, _QUOTED_CHARACTERS = 3, 80
_NOT_SEEN = "has values not seen at registration"


@dataclass(frozen=True)
class OutOfVocabulary:
    """A few such values of each column. They are rows' own values, so derive them when needed.

    Those of several batches add up with `+` to what one batch of all the rows would give.
    """

    # By the column's position and name, then by the value's code.
    examples: dict[tuple[int, str], dict[int, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, schema: Schema, batch: Batch) -> OutOfVocabulary:
        examples = {}
        for at, column in enumerate(schema.columns if batch.texts else ()):
            if column.kind == "text" and not column.open_ended:
                codes = batch.values[:, at]
                if new := np.unique(codes[codes < 0])[:_QUOTED_VALUES].astype(np.int64).tolist():
                    examples[at, column.name] = {code: batch.texts[code] for code in new}
        return cls(examples)

    def __add__(self, other: OutOfVocabulary) -> OutOfVocabulary:
        merged = {
            column: self.examples.get(column, {}) | other.examples.get(column, {})
            for column in sorted(self.examples | other.examples)
        }
        return OutOfVocabulary(
            {column: dict(sorted(own.items())[:_QUOTED_VALUES]) for column, own in merged.items()}
        )

    def warnings(self) -> list[str]:
        return [
            f"Column {name!r} {_NOT_SEEN}: "
            f"{', '.join(repr(text[:_QUOTED_CHARACTERS]) for text in texts.values())}."
            for (_, name), texts in self.examples.items()
        ]


def warnings_by_row(schema: Schema, batch: Batch) -> dict[int, list[str]]:
    """For each row that has such values, by its position, the warnings about its own."""
    by_row: dict[int, list[str]] = {}
    for at, name in OutOfVocabulary.of(schema, batch).examples:
        rows = np.flatnonzero(batch.values[:, at] < 0)
        codes = batch.values[rows, at].astype(np.int64).tolist()
        own = {c: OutOfVocabulary({(at, name): {c: batch.texts[c]}}).warnings() for c in set(codes)}
        for row, code in zip(rows.tolist(), codes, strict=True):
            by_row.setdefault(row, []).extend(own[code])
    return by_row


def without_quoted_values(warnings: list[str]) -> list[str]:
    """Stored warnings, without those that quote such values."""
    return [text for text in warnings if _NOT_SEEN not in text]
