"""Kept columns of any type come back whole, and a row that is gone leaves no byte."""

import pyarrow as pa
import pytest

from whyserve.core.kept import Carried, Kept, conformed

TEXTS = ["the first person's", "the erased person's", "the third person's", "the next block's"]
COLUMNS = [
    pa.array(TEXTS),
    pa.array(TEXTS, pa.string_view()),
    pa.array(TEXTS).dictionary_encode(),
    pa.array([[text] for text in TEXTS], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
    pa.array([{"name": text.encode()} for text in TEXTS]),
]


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
def test_only_the_rows_that_are_left_are_stored(column):
    content = Kept(10, pa.table({"a": column})).between(0, 13).erasing({11}).packed()
    assert [text.encode() in content for text in TEXTS] == [True, False, True, False]
    back, cells = Kept.unpacked(10, content).table["a"], column.to_pylist()
    assert (back.type, back.to_pylist()) == (column.type, [cells[0], None, cells[2]])


def test_a_column_gets_a_type_that_holds_every_rows_value():
    carried = Carried()
    pieces = [{"a": [None], "b": [1], "c": [1]}, {"a": [2**62], "b": [1.5], "c": ["x"]}]
    tables = [Kept.of_cells(0, piece).table for piece in pieces]
    for table in tables:
        carried.add_schema(table.schema)
    whole = pa.concat_tables(conformed(table, carried.schema) for table in tables)
    assert whole.to_pydict() == {"a": [None, 2**62], "b": [1, 1.5], "c": ["1", "x"]}
    assert Kept.of_cells(0, {"a": [1, "x", None]}).table["a"].to_pylist() == ["1", "x", None]
