"""The categories that an XGBoost model was trained on."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.formats.tabular.estimator import Labels
from whyserve.formats.tabular.labels import columns_of, holds_texts
from whyserve.formats.xgboost.trees import model_part


def label_tables(document: dict[str, Any] | None, inputs: Any) -> Labels:
    """The categories of each categorical input. `document` is None if the model has none."""
    stored = model_part(document).get("cats", {}).get("enc", []) if document else []
    tables: Labels = {}
    for at, column in enumerate(columns_of(inputs)):
        entry = stored[at] if stored else {}
        if entry.get("offsets"):
            tables[at] = _texts(entry, column)
        elif entry.get("values"):
            tables[at] = entry["values"]
        elif document and isinstance(column.dtype, pd.CategoricalDtype):
            tables[at] = column.cat.categories.tolist()  # XGBoost keeps no labels before 3.1
        elif holds_texts(column):
            raise _unknown_labels(column, "the model holds no labels for this column")
    return tables


def _texts(entry: dict[str, Any], column: pd.Series[Any]) -> list[str]:
    offsets, stored = entry["offsets"], bytes(value % 256 for value in entry["values"])
    if not stored.isascii():
        # XGBoost 3.2 counts characters as bytes, which garbles the table. The data's labels
        # are the model's if they garble to the same thing.
        given = [str(label) for label in column.astype("category").cat.categories]
        for labels in (given, sorted(given)):
            same_ends = list(accumulate(map(len, labels), initial=0)) == offsets
            if same_ends and "".join(labels).encode().startswith(stored):
                return labels
    try:
        return [stored[start:stop].decode() for start, stop in pairwise(offsets)]
    except UnicodeDecodeError:
        raise _unknown_labels(column, "XGBoost garbled this column's non-ASCII labels") from None


def _unknown_labels(column: pd.Series[Any], why: str) -> InvalidInput:
    return InvalidInput.at(
        ["data", str(column.name)],
        f"{why}. Give it as in training: as numbers, or with the category type and the same "
        "categories in the same order (Parquet keeps them, CSV doesn't)",
    )
