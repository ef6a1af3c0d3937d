"""A registration's data: one table in the model's columns, and the rows kept from it."""

from __future__ import annotations

import math
import warnings
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.errors import DataWarning, InvalidInput, TooLarge
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.formats.layout import as_pandas
from whyserve.modalities import modality_of, parse_rows
from whyserve.model.spec import Spec
from whyserve.readers import read_table
from whyserve.registry.unread import columns_named_in

DEFAULT_BACKGROUND = "default"
SAMPLE_ROWS = 2_000
MAX_STORED_VALUES = 4_000_000  # in the sample, and in each background
_MAX_SPELLED_OUT = 2**27  # values of a sparse matrix

Table: TypeAlias = "pd.DataFrame | np.ndarray"  # an array only for a tensor input


def load_data(
    data: Any, labels: Any, spec: Spec, model_columns: list[str] | None, dialect: Any
) -> tuple[Table, Any, pd.DataFrame]:
    """The inputs in the model's column order, any labels, and the attributes with the queries."""
    targets, queries = target_names(spec), [*filter(None, [spec.query_column])]
    beside = list(dict.fromkeys([*spec.attributes, *queries]))
    # A model that doesn't name its inputs gets one of those only if the spec treats it as one.
    fed = spec.inputs.values() if isinstance(spec.inputs, dict) else ()
    withheld = {*beside} - {*(model_columns or columns_named_in(spec).union(*fed))}
    if isinstance(data, str | Path):
        offset = [spec.offset.column] if spec.offset else []
        columns = [*(model_columns or ()), *offset, *targets, *beside]
        ids = [*withheld.intersection(queries)]
        data = _read(data, columns=columns, as_written=ids, dialect=dialect)
    table = _as_table(data)
    named = pd.DataFrame() if isinstance(table, np.ndarray) else table.rename(columns=str)
    _require_columns(named, spec.attributes, "attributes")
    _require_columns(named, queries, "query_column")
    attributes = named[beside]
    if isinstance(table, np.ndarray):
        return table, labels, attributes
    table = table.loc[:, ~named.columns.isin(withheld)] if withheld else table
    if spec.id_column:
        table = table.loc[:, table.columns.map(str) != spec.id_column]
    if targets:
        if labels is not None:
            raise InvalidInput("Give labels or target, not both.")
        named = table.rename(columns=str)
        _require_columns(named, targets, "target")
        labels, table = named[targets], table.loc[:, ~named.columns.isin(targets)]
    if spec.offset and model_columns:
        model_columns = _with_column(model_columns, spec.offset.column, [*map(str, table)])
    inputs = _in_model_columns(table, model_columns)
    if labels is None and inputs.shape != table.shape:
        unused = {*map(str, table)} - {*map(str, inputs)}
        warnings.warn(
            f"The model doesn't take {', '.join(sorted(unused)[:10])}. If that holds the labels, "
            "name it as the target; without them, some methods can't be used.",
            DataWarning,
            stacklevel=2,
        )
    return inputs, labels, attributes


def target_names(spec: Spec) -> list[str]:
    return [spec.target] if isinstance(spec.target, str) else spec.target or []


def thinned(data: Any, labels: Any) -> tuple[Any, Any]:
    """A sparse matrix that is too large to spell out gives way to a seeded choice of its rows."""
    if not hasattr(data, "toarray") or math.prod(data.shape) <= _MAX_SPELLED_OUT:
        return data, labels
    count, width = data.shape
    kept = shuffled(count)[: max(1, MAX_STORED_VALUES // width)]
    if labels is not None:
        if len(labels) != count:
            raise InvalidInput.at(["labels"], f"there are {len(labels)} labels for {count} rows")
        labels = np.asarray(labels, dtype=object)[kept]
    return data.tocsr()[kept].asformat(data.format), labels


def _read(path: str | Path, **expected: Any) -> Any:
    table = read_table(Path(path), **expected)
    for guess in getattr(table, "attrs", {}).get("warnings", ()):
        warnings.warn(guess, DataWarning, stacklevel=2)
    return table


def _as_table(data: Any) -> Table:
    if data is None:
        raise InvalidInput.at(["data"], "give some typical inputs of the model")
    data = data.toarray() if hasattr(data, "toarray") else as_pandas(data)
    if getattr(data, "ndim", 0) > 2:
        table: Table = np.asarray(data)
    elif isinstance(data, pd.DataFrame | pd.Series | dict | list):
        table = pd.DataFrame(data)
    else:
        table = pd.DataFrame(np.asarray(data)).infer_objects()
    if not table.size:
        raise InvalidInput.at(["data"], "there are no rows")
    return table


def _with_column(model_columns: list[str], name: str, given: list[str]) -> list[str]:
    """The model's columns and one more, which keeps its place among those that are `given`."""
    known = {each.replace(" ", "_") for each in model_columns}
    if name.replace(" ", "_") in known:
        return model_columns
    earlier = given[: given.index(name)] if name in given else model_columns
    at = sum(each.replace(" ", "_") in known for each in earlier)
    return [*model_columns[:at], name, *model_columns[at:]]


def _in_model_columns(table: pd.DataFrame, model_columns: list[str] | None) -> pd.DataFrame:
    # A model may know its columns by whole numbers, which need not be their positions.
    known = model_columns and set(model_columns) <= set(map(str, table.columns))
    if not known and not any(isinstance(name, str) for name in table.columns):
        names = model_columns or [f"x{at}" for at in range(table.shape[1])]
        if len(names) != table.shape[1]:
            message = f"the model has {len(names)} columns, but the data has {table.shape[1]}"
            raise InvalidInput.at(["data"], message)
        return table.set_axis(names, axis=1)
    table = table.rename(columns=str)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InvalidInput.at(["data", twice], "two columns have this name")
    if model_columns is None:
        return table
    # LightGBM stores a name's spaces as underscores.
    spelled = {name.replace(" ", "_"): name for name in table.columns}
    model_columns = [n if n in table.columns else spelled.get(n, n) for n in model_columns]
    _require_columns(table, model_columns, "data")
    return table[model_columns]


def _require_columns(table: pd.DataFrame, names: list[str], field: str) -> None:
    if absent := [name for name in names if name not in table.columns]:
        found = ", ".join(map(str, table.columns[:30]))
        raise InvalidInput.at(
            [field, absent[0]], f"the data has no such column; its columns are {found}"
        )


def shuffled(row_count: int) -> np.ndarray:
    """The seeded order in which rows are kept: the sample and backgrounds are its prefixes."""
    return np.random.default_rng(0).permutation(row_count)


def sample_order(schema: Schema, row_count: int) -> np.ndarray:
    return shuffled(row_count)[: most_rows(schema)]


def most_rows(schema: Schema) -> int:
    return min(modality_of(schema).most_stored_rows, max(1, MAX_STORED_VALUES // schema.width))


def parse_backgrounds(schema: Schema, rows: Batch, spec: Spec, dialect: Any) -> dict[str, Batch]:
    """The backgrounds by name, each given as rows or as how many to take from `rows`."""
    if DEFAULT_BACKGROUND in spec.backgrounds:
        raise InvalidInput.at(["backgrounds", DEFAULT_BACKGROUND], "set it with `background`")
    default, modality = spec.background, modality_of(schema)
    if default is None:
        default = min(modality.background_rows, most_rows(schema))
    backgrounds = {}
    for name, given in {DEFAULT_BACKGROUND: default, **spec.backgrounds}.items():
        loc = ["background"] if name == DEFAULT_BACKGROUND else ["backgrounds", name]
        if isinstance(given, int | np.integer):
            if given < 1:
                raise InvalidInput.at(loc, "a background needs at least one row")
            check_background_size(schema, min(int(given), len(rows)))
            backgrounds[name] = rows.take(sample_order(schema, len(rows))[:given])
            continue
        if own := modality.read_background(given, loc):
            backgrounds[name] = own
            continue
        if isinstance(given, str | Path):
            given = _read(given, schema=schema, dialect=dialect)
        elif not isinstance(given, list | pd.DataFrame):
            given = _as_table(given)
        check_background_size(schema, len(given))
        backgrounds[name] = parse_rows(schema, given, loc)
    return backgrounds


def check_background_size(schema: Schema, row_count: int) -> None:
    if row_count > most_rows(schema):
        raise TooLarge(f"A background of this model is limited to {most_rows(schema):,} rows.")
