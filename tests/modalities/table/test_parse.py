"""Every container, at every size, gives the floats that JSON instances give."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.modalities import modality_of, parse_rows
from whyserve.modalities.faults import RowFaults

NUMBERS = (
    Column("wide", "number", "float64"),
    Column("narrow", "number", "float32"),
    Column("count", "integer", "int64"),
)
OTHERS = (
    Column("flag", "boolean", "bool"),
    Column("city", "text", "str", ("Oslo", "Rome")),
    Column("zip", "text", "str", ("7", "8")),
    Column("day", "datetime", "datetime64[ns]"),
    Column("local", "datetime", "datetime64[us, Europe/Oslo]", timezone="Europe/Oslo"),
    Column("wait", "number", "timedelta64[us]"),
)
CELLS = {
    "wide": [0.1, -0.0, None, 1e-300],
    "narrow": [0.1, -1e-60, 3.0, None],
    "count": [1, -2, 2**40, None],
    "flag": [True, None, False, True],
    "city": ["Rome", "Lima", None, ""],
    "zip": [7, None, 8, 7],
    "day": [pd.Timestamp("2024-03-31"), None, pd.Timestamp("1960-01-01 00:00:00.5"), None],
    "local": [pd.Timestamp("2024-03-31 12:00", tz="UTC"), None, None, None],
    "wait": [timedelta(hours=1), None, timedelta(0), timedelta(days=-1)],
}
CONTAINERS = {
    "pandas": lambda table: table.to_pandas(integer_object_nulls=True),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "Arrow": lambda table: table,
    "record batch": lambda table: table.to_batches()[0],
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("columns", [NUMBERS, NUMBERS[:2], NUMBERS + OTHERS, *zip(OTHERS)])
@pytest.mark.parametrize("repeats", [1, 10])
@pytest.mark.parametrize("extra", [{}, {"note": ["x"] * 4}])
def test_a_table_gives_the_floats_of_its_instances(container, columns, repeats, extra):
    schema, faults = Schema(columns), RowFaults()
    cells = extra | {name: CELLS[name] for name in reversed(schema.names)}
    table = pa.table({name: own * repeats for name, own in cells.items()})
    expected = parse_rows(schema, table.to_pylist())
    found = modality_of(schema).parse(CONTAINERS[container](table), faults)
    assert found.digests == expected.digests
    assert len(faults.warnings) == len(extra)
    assert parse_rows(schema, modality_of(schema).show(found)).digests == found.digests


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame, pa.table])
def test_nan_is_missing_and_infinity_is_refused(container, count):
    def parse(value):
        cells = {"wide": [value] * count}
        given = np.full((count, 1), value) if container is np.array else container(cells)
        return parse_rows(Schema(NUMBERS[:1]), given)

    assert parse(-np.nan).digests == parse_rows(Schema(NUMBERS[:1]), [[None]]).digests * count
    with pytest.raises(InvalidInput, match="finite"):
        parse(np.inf)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("count", [1, 40])
def test_a_whole_number_never_loses_digits(container, count):
    table = pa.table({"count": [2**53 + 1, None] * count})
    with pytest.raises(InvalidInput, match="lose digits"):
        parse_rows(Schema(NUMBERS[2:]), CONTAINERS[container](table))


def test_many_values_are_shown_as_each_is_alone():
    bits = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    values = (
        np.append(bits[np.isfinite(bits)], [np.nan, 0, 1, 1e16]).astype(np.float32).astype(float)
    )
    for column in NUMBERS:
        expected = [column.display(value, {}) for value in values.tolist()]
        assert repr(column.display_all(values, {})) == repr(expected)
    present = values[~np.isnan(values)]
    assert NUMBERS[1].display_all(present, {}) == [float(str(np.float32(v))) for v in present]
