"""Files that are too long are refused before they are parsed, and wide ones are skimmed."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyserve import InvalidInput, TooLarge
from whyserve.modalities import modality_of
from whyserve.modalities.faults import RowFaults
from whyserve.model.spec import Spec
from whyserve.readers import read_chunks, read_table, records
from whyserve.readers.converter import Converter
from whyserve.registry.column_kinds import infer_schema

ROWS = pd.DataFrame({"a": np.arange(60.0), "b": ['x\n\ny,"[{\\', '5" pipe', "z"] * 20})
SCHEMA = infer_schema(ROWS, Spec())


def padded_csv(table, path):
    path.write_text("Title\n" + table.to_csv(index=False) + ",\n\n" * 9)


def formatted_workbook(table, path):
    book = openpyxl.Workbook()
    for row in [list(table), *table.to_numpy().tolist()]:
        book.active.append(row)
    for row in range(70, 90):
        book.active.cell(row, 1).number_format = "0.00"
    book.save(path)


WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "quoted.csv": lambda table, path: table.to_csv(path, sep=";", quoting=1, lineterminator="\r\n"),
    "padded.csv": padded_csv,
    "rows.parquet": pd.DataFrame.to_parquet,
    "rows.xlsx": formatted_workbook,
    "rows.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    **{
        f"{layout}.json": lambda table, path, layout=layout: table.to_json(path, orient=layout)
        for layout in ("records", "columns", "split", "table")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_row_too_many_is_refused_before_any_is_parsed(tmp_path, monkeypatch, name):
    WRITERS[name](ROWS, path := tmp_path / name)
    assert sum(map(len, read_chunks(path, schema=SCHEMA, max_rows=60))) == 60
    monkeypatch.delattr(Converter, "_observe")
    with pytest.raises(TooLarge, match=f"{name}: .* 59 rows"):
        next(read_chunks(path, schema=SCHEMA, max_rows=59))


def test_an_array_with_too_many_rows_is_refused(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((3, 2)))
    with pytest.raises(TooLarge):
        next(read_chunks(tmp_path / "rows.npy", max_rows=2))


@settings(max_examples=40)
@given(st.lists(st.lists(st.text('"\\,[]{}é', max_size=4), max_size=3), min_size=2), st.data())
def test_json_rows_are_counted_wherever_a_block_ends(rows, data):
    class Trickle(io.StringIO):
        def read(self, size):
            return super().read(min(size, data.draw(st.integers(1, 30))))

    for document in (rows, {"columns": ["a", "b"], "data": rows, "index": [0]}):
        assert records.count_rows(Trickle(json.dumps(document))) == len(rows)


@pytest.mark.parametrize("name", ["plain.csv", "rows.parquet", "rows.xlsx", "records.json"])
def test_a_wide_file_gives_its_wanted_columns_and_the_same_warning(tmp_path, name):
    others = pd.DataFrame(np.ones((3, 300)), columns=[f"other {at}" for at in range(300, 0, -1)])
    wide = others.join(ROWS).assign(target=7)
    WRITERS[name](wide.rename(columns={"a": " A"}), path := tmp_path / name)
    table = read_table(path, schema=SCHEMA, columns=["target"])
    assert (table.shape, table["target"].tolist()) == ((3, 103), [7] * 3)
    assert parsed(table) == parsed(wide)


def parsed(table):
    faults = RowFaults(("instances",))
    return modality_of(SCHEMA).parse(table, faults).values.tolist(), faults.warnings


def test_a_wide_file_without_names_is_refused_by_its_width(tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.ones((2, 300)), delimiter=",")
    with pytest.raises(InvalidInput, match="2 columns, not 300"):
        read_table(tmp_path / "rows.csv", schema=SCHEMA)
