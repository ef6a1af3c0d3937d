"""What registration does for a ranker: its query column, its sample, and its profile."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.errors import InvalidInput, describe_exception
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.formats.rankers import has_ranking_objective, is_ranker_class
from whyserve.formats.tabular.pipeline import is_stock, unwrap
from whyserve.formats.tabular.selection import inputs_read
from whyserve.model.predictor import Predictor
from whyserve.model.ranking import Ranking, numbered, whole_queries
from whyserve.model.spec import Spec


def with_query_text(spec: Spec, format_name: str) -> Spec:
    """A cross-encoder doesn't name its inputs, and one of its two texts may name the query."""
    if format_name != "transformers" or spec.query_column not in ("text", "text_pair"):
        return spec
    return spec.model_copy(update={"keep_columns": [*spec.keep_columns, spec.query_column]})


def without_dropped_query(model: Any, columns: list[str], spec: Spec) -> list[str]:
    """A model's own columns, less the query's if its first step drops that by name."""
    first = next(iter(unwrap(model)), None)
    if spec.query_column not in columns or not is_stock(first, "sklearn", "ColumnTransformer"):
        return columns
    names = [*map(str, getattr(first, "feature_names_in_", ()))]
    read = {names[at] for at in inputs_read(first) or () if names}
    return [name for name in columns if name != spec.query_column or name in read or not names]


def sample_by_query(cells: pd.Series[Any], plain: Ints) -> tuple[Ints, Ints | None]:
    """The positions of the rows to store, in random order, and their queries' numbers.

    They are whole queries, with at most as many rows as the `plain` sample. Where that has no room
    for two, it serves as it is, and has no queries.
    """
    if (missing := (cells.isna() | (cells.astype(object) == "")).to_numpy()).any():
        raise InvalidInput.at(["data", int(missing.argmax()), str(cells.name)], "it has no query")
    queries, kept = pd.factorize(cells)[0], plain
    if len(plain) < len(cells):
        kept = np.random.default_rng(0).permutation(whole_queries(queries, len(plain), seed=0))
        if len(np.unique(queries[kept])) < 2:
            return plain, None
    return kept, numbered(queries[kept])


@contextmanager
def naming_query_column(spec: Spec, schema: Schema) -> Iterator[None]:
    """Where a model fails for the lack of its query column, say how to give it that."""
    try:
        yield
    except Exception as error:
        name, cause = spec.query_column, describe_exception(error)
        if not name or name in schema.names or repr(name) not in cause:
            raise
        message = (
            f"the model isn't given this column; if it reads it, add it to `keep_columns`. {cause}"
        )
        raise InvalidInput.at(["query_column"], message, "model_refused_input") from error


def ranking_of(
    spec: Spec, live: Any, stored: Predictor, format_name: str, folder: Path
) -> Ranking | None:
    """How a model is measured if it is a ranker, by its spec or by its own library's word."""
    if not (
        spec.is_ranker
        or is_ranker_class(live)
        or has_ranking_objective(format_name, folder.joinpath)
    ):
        return None
    if stored.task == "classification" and len(stored.outputs) > 2:
        raise InvalidInput.at(
            ["query_column" if spec.query_column else "task"],
            f"the model scores {len(stored.outputs)} classes, so which score ranks isn't known. "
            "Register a function that gives that score, such as the expected grade",
        )
    return Ranking(query_column=spec.query_column, **dict(spec.ranking or ()))
