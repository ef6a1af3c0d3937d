import csv
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.data import credit
from whyserve import InvalidInput, TooLarge
from whyserve.modalities import parse_rows
from whyserve.model.spec import Spec
from whyserve.readers import Dialect, read_chunks, read_table
from whyserve.registry.column_kinds import infer_schema

CLEAN = pd.DataFrame(
    {
        "Age": [41, 23, 67, 35],
        "Home": ["rent", "café, upstairs", None, "rent"],
        "Income": [1234.5, np.nan, 0.125, -98000.25],
        "Since": pd.to_datetime(["2024-01-02", "2023-12-25", "2020-03-04", "2021-07-15"]),
        "Married": [True, False, True, False],
        "Zip": ["01234", "90210", "60601", "00501"],
    }
)
SCHEMA = infer_schema(CLEAN, Spec())
CSV = CLEAN.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)

TEXTS = {
    "clean": CSV,
    "semicolons": CLEAN.to_csv(index=False, sep=";"),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands": CSV.replace("1234.5", '"1,234.5"').replace("-98000.25", '"-98,000.25"'),
    "full-width digits": CSV.replace("-98000.25", "－９８０００．２５"),
    "byte-order mark": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "blank lines": "\n" + CSV.replace("\n", "\n\n"),
    "empty rows at the end": CSV + ",,,,,\n,,,,,\n",
    "title": "Applicants, March\n\n" + CSV,
    "padded title": "Applicants,,,,,\n,,,,,\n" + CSV,
    "Excel's hint": "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    "upper case": f"{HEADER.upper()}\n{BODY}",
    "stray spaces": f" {HEADER.replace(',', ' , ')} \n{BODY}",
    "index": CLEAN.to_csv(),
    "index saved twice": CLEAN.reset_index(names="Unnamed: 0").to_csv(),
    "other order": CLEAN.iloc[:, ::-1].to_csv(index=False),
    "NA": CLEAN.to_csv(index=False, na_rep="NA"),
    "day first": CLEAN.to_csv(index=False, date_format="%d/%m/%Y"),
    "month first": CLEAN.to_csv(index=False, date_format="%m/%d/%Y"),
}
WRITERS = {
    "rows.parquet": lambda path: CLEAN.set_axis([9, 7, 8, 1]).to_parquet(path),
    "rows.xlsx": lambda path: CLEAN.to_excel(path, index=False),
    "offset.xlsx": lambda path: CLEAN.rename(columns=str.lower).to_excel(path, startrow=3),
    "rows.jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True, date_format="iso"),
    "records.json": lambda path: CLEAN.to_json(path, orient="records", date_format="iso"),
    "columns.json": lambda path: CLEAN.to_json(path, date_format="iso"),
    "split.json": lambda path: CLEAN.to_json(path, orient="split", date_format="iso"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="rows.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def assert_reads_as_clean(path, **dialect):
    """With the schema, as rows to explain are read; with names alone, as at registration."""
    dialect = Dialect(**dialect)
    for table in (
        read_table(path, schema=SCHEMA, dialect=dialect),
        pd.concat(read_chunks(path, schema=SCHEMA, dialect=dialect, rows=1)),
        read_table(path, columns=SCHEMA.names, dialect=dialect),
    ):
        rows = parse_rows(SCHEMA, table)
        np.testing.assert_array_equal(rows.values, parse_rows(SCHEMA, CLEAN).values)
        assert not rows.texts


@pytest.mark.parametrize("name", TEXTS)
def test_csv_as_people_save_it(saved, name):
    assert_reads_as_clean(saved(TEXTS[name]))


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_reads_as_clean(tmp_path / name)


def test_real_data_reads_as_pandas_wrote_it(saved):
    table = credit()[0]
    path = saved(table.to_csv(index=False, sep=";", decimal=","))
    loose = {"check_dtype": False, "check_column_type": False}
    pd.testing.assert_frame_equal(read_table(path), table, check_exact=True, **loose)


@settings(max_examples=25)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_numbers_keep_every_bit(tmp_path_factory, numbers, decimal):
    path = tmp_path_factory.mktemp("numbers") / "rows.csv"
    pd.DataFrame({"a": numbers, "b": 0.5}).to_csv(path, index=False, sep=";", decimal=decimal)
    assert read_table(path)["a"].tolist() == numbers


@pytest.mark.parametrize(
    ("text", "flag", "dialect", "expected"),
    [
        ("a;b\n1.234;x\n", "--decimal", {"decimal": ","}, 1234),
        ("a;b\n1,234;x\n", "--decimal", {"decimal": ","}, 1.234),
        ('a,b\n"1,234",x\n', "--decimal", {"decimal": "."}, 1234),
        ("a,b\n01/02/2024,x\n", "--date-order", {"date_order": "dmy"}, pd.Timestamp("2024-02-01")),
        ("a,b\n01/02/2024,x\n", "--date-order", {"date_order": "mdy"}, pd.Timestamp("2024-01-02")),
    ],
)
def test_an_ambiguous_value_names_its_line_and_the_flag(saved, text, flag, dialect, expected):
    with pytest.raises(InvalidInput, match=f"rows.csv: line 2, column 'a'.*{flag}"):
        read_table(saved(text))
    assert read_table(saved(text), dialect=Dialect(**dialect))["a"][0] == expected


def test_the_last_line_settles_what_the_first_means(saved):
    path = saved("a;b\n" + "1.234;x\n" * 200 + "0,5;x\n")
    assert next(read_chunks(path, rows=10))["a"].tolist() == [1234] * 10


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_names_the_flag(saved, encoding):
    path = saved(CSV, encoding=encoding)
    with pytest.raises(InvalidInput, match="--encoding"):
        read_table(path)
    assert_reads_as_clean(path, encoding=encoding)


def test_an_unknown_marker_names_the_flag(saved):
    path = saved(CLEAN.to_csv(index=False, na_rep="?"))
    with pytest.raises(InvalidInput, match=r"line 3, column 'Income': '\?'.*--na"):
        read_table(path, schema=SCHEMA)
    assert any("'Income' is read as text" in w for w in read_table(path).attrs["warnings"])
    assert_reads_as_clean(path, na=["?"])


def test_a_category_that_looks_like_a_gap_stays_a_category(saved):
    regions = pd.DataFrame({"region": ["NA", "EU", "None"], "x": [1, 2, 3]})
    path = saved(regions.to_csv(index=False))
    for table in (read_table(path), read_table(path, schema=infer_schema(regions, Spec()))):
        assert table["region"].tolist() == ["NA", "EU", "None"]


def test_dates_found_at_registration_are_warned_of_and_can_stay_text(saved):
    assert "'Since' is read as dates" in read_table(saved(CSV)).attrs["warnings"][0]
    table = read_table(saved(CSV), dialect=Dialect(text=["since"]))
    assert (table["Since"][0], table.attrs["warnings"]) == ("2024-01-02", [])


def test_a_file_without_a_header_is_in_schema_order(saved):
    schema = infer_schema(pd.DataFrame({"a": [1.0], "b": [2.0]}), Spec())
    table = read_table(saved("1,2\n3,4\n"), schema=schema)
    assert table.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert "--header-row" in table.attrs["warnings"][0]


def test_two_sheets_that_fit_name_the_flag(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        CLEAN.head(2).to_excel(book, sheet_name="March", index=False)
        CLEAN.to_excel(book, sheet_name="April", index=False)
    with pytest.raises(InvalidInput, match=r"March.*April.*--sheet"):
        read_table(path, schema=SCHEMA)
    assert_reads_as_clean(path, sheet="April")


def test_a_formula_without_a_result_is_not_a_gap(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "=A2*2"]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InvalidInput, match="line 2: a formula"):
        read_table(tmp_path / "book.xlsx")


def test_a_workbook_that_unpacks_hugely_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 20 * 2**20)
    with pytest.raises(TooLarge):
        read_table(tmp_path / "book.xlsx")


def test_arrays_are_read_in_chunks_and_never_unpickled(tmp_path):
    images = np.arange(60.0).reshape(5, 3, 4)
    np.save(tmp_path / "images.npy", images)
    assert np.array_equal(np.concatenate([*read_chunks(tmp_path / "images.npy", rows=2)]), images)
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    with pytest.raises(InvalidInput):
        read_table(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("rows.csv", "", "no rows"),
        ("rows.csv", HEADER, "no rows"),
        ("rows.csv", CSV + "41,rent\n", "line 6: the table has 6 columns, but this row has 2"),
        ("rows.csv", CSV + '41,"rent\n', "line 6.*quote"),
        ("rows.csv", CSV.replace("Zip", "Age"), "two columns"),
        ("rows.jsonl", json.dumps({"Age": 1}), "line 1, column 'Home': absent"),
        ("rows.jsonl", "{", "line 1: this is not JSON"),
        ("rows.parquet", CSV, "can't be read"),
        ("rows.xlsx", CSV, "can't be read"),
        ("rows.doc", CSV, "ends in one of"),
    ],
)
def test_a_broken_file_names_the_cause(saved, name, text, cause):
    with pytest.raises(InvalidInput, match=f"{name}: .*{cause}"):
        read_table(saved(text, name), schema=SCHEMA)


def test_a_row_of_totals_is_warned_of(saved):
    table = read_table(saved("name,a\nx,1\ny,2\nTotal,3\n"))
    assert "line 4 looks like a total" in table.attrs["warnings"][0]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(*[st.text('a,;§" \r\n', max_size=5).map("<{}>".format)] * 2), min_size=1),
    st.sampled_from(",;§"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_texts_come_back_as_the_csv_module_wrote_them(tmp_path_factory, rows, separator, quoting):
    path = tmp_path_factory.mktemp("texts") / "rows.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("a", "b"), *rows])
    table = read_table(path, dialect=Dialect(separator=separator, header_row=1))
    assert list(table.itertuples(index=False, name=None)) == rows


def test_a_quote_that_is_left_open_swallows_no_row(saved):
    path = saved('a,b\n1,"x\ny"\n2,"rent\n3,"own"\n')
    with pytest.raises(InvalidInput, match=r"line 4: .*quote"):
        read_table(path)


def test_spaces_before_quotes_and_blank_cells_past_the_table_are_layout(saved):
    table = read_table(saved('a, b\n1, "x, y"\n2, z, , \n'))
    assert table.to_dict("list") == {"a": [1, 2], "b": ["x, y", "z"]}


def workbook(path, **cells):
    book = openpyxl.Workbook()
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def test_an_error_in_a_worksheet_is_not_a_gap(tmp_path):
    schema = infer_schema(pd.DataFrame({"a": [1.5]}), Spec())
    path = workbook(tmp_path / "book.xlsx", B2="a", B3=1, B4="#N/A", B5="#DIV/0!")
    with pytest.raises(InvalidInput, match="line 5, column 'a': '#DIV/0!'"):
        read_table(path, schema=schema)


def test_a_tiny_workbook_with_a_huge_range_is_refused(tmp_path):
    path = workbook(tmp_path / "book.xlsx", A1="a", A2=1, ALL20000=1)
    with pytest.raises(TooLarge, match="20,000 rows and 1,000 columns"):
        read_table(path)


def test_a_tiny_workbook_that_repeats_a_long_text_is_refused(tmp_path):
    plain = zipfile.ZipFile(workbook(tmp_path / "plain.xlsx", A1="a"))
    row = '<row><c t="s"><v>0</v></c></row>'
    parts = {name: plain.read(name) for name in plain.namelist()} | {
        "xl/sharedStrings.xml": f"<sst><si><t>{'x' * 30_000}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{row * 9000}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    with pytest.raises(TooLarge, match=r"9,000 rows .* 257 MB"):
        read_table(tmp_path / "book.xlsx")


def test_formatting_far_from_the_table_takes_no_room(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "book.xlsx", A1="a", A2=1))
    book.active["ALL20000"].number_format = "0.00"
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").to_dict("list") == {"a": [1]}
