"""Recognise a registration's data as free text, in whatever container it comes."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyserve.core.heavy import pd
from whyserve.core.python_values import flat_strings
from whyserve.core.schema import TEXT_NAME
from whyserve.formats.base import Format
from whyserve.formats.tabular.pipeline import reachable
from whyserve.modalities.text.segments import words_in
from whyserve.registry.data import Table

_LOOKED_AT = 100  # texts, and characters of each


def as_text_column(data: Any, model_columns: list[str] | None) -> pd.DataFrame | None:
    """Data that is one sequence of strings, as a table with one column. None for any other."""
    if (strings := flat_strings(data)) is None:
        return None
    own = getattr(data, "name", None)
    name = own if isinstance(own, str) and own else TEXT_NAME
    column = data if isinstance(data, pd.Series) else pd.Series(strings, dtype=object)
    return column.to_frame(model_columns[0] if model_columns else name)


def is_free_text(format_: Format, model: Any, data: Any, table: Table) -> bool:
    """Whether all of a table is free text, though the spec doesn't say so.

    A list of strings always is. Another lone column may as well hold categories.
    """
    if isinstance(table, np.ndarray):
        return False
    if format_.name == "transformers":
        return True
    if table.shape[1] > 1 or pd.api.types.infer_dtype(column := table.iloc[:, 0]) != "string":
        return False
    is_flat = flat_strings(data) is not None
    if (is_flat and isinstance(data, list | tuple)) or _has_vectorizer(model):
        return True
    some = column.dropna()[:_LOOKED_AT]
    return is_flat and any(len(words_in(text[:_LOOKED_AT])) > 1 for text in some)


def _has_vectorizer(model: Any) -> bool:
    owner = getattr(model, "__self__", model)  # such as that of `pipeline.predict_proba`
    return any(hasattr(type(part), "build_analyzer") for part in reachable(owner))
