"""JSON and JSON Lines files."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from whyserve.core.heavy import pd
from whyserve.core.schema import TENSOR_NAME
from whyserve.readers.limits import MIB
from whyserve.readers.request import ReadRequest, unreadable

Record = tuple[int, Any]  # a line's number, or a place in a JSON array, and the row there
Names = dict[tuple[str, ...], dict[str, str]]  # for each set of keys, the key of each column

_ESCAPE = re.compile(rb"\\.")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


def read_json_lines(request: ReadRequest) -> Iterator[pd.DataFrame]:
    with request.path.open(encoding=request.dialect.encoding) as file:
        if request.max_rows:
            request.check_rows(sum(not line.isspace() for line in file))
            file.seek(0)
        lines = ((number, line) for number, line in enumerate(file, start=1) if line.strip())
        yield from _frames(((number, _parse(line, number)) for number, line in lines), request)


def read_json(request: ReadRequest) -> Iterator[pd.DataFrame]:
    if request.max_rows:
        with request.path.open(encoding=request.dialect.encoding) as file:
            count = count_rows(file)
        if not (request.schema and count == request.schema.width):  # one row's values
            request.check_rows(count)
    document = _parse(request.path.read_text(encoding=request.dialect.encoding))
    return _frames(enumerate(_rows_of(document), start=1), request)


def _parse(text: str, line: int | None = None) -> Any:
    try:
        return json.loads(text)  # unlike faster parsers, it takes the NaN that Python writes
    except json.JSONDecodeError as error:
        form = "A .jsonl file has one row on each line, and a .json file one array of rows"
        raise unreadable(f"this is not JSON ({error.msg}). {form}", line or error.lineno) from None


def _rows_of(document: Any) -> Iterable[Any]:
    """Rows from an array, a request's body, one object, or the layouts that pandas writes."""
    match document:
        case [*rows] | {"instances": [*rows]}:
            return rows
        case {"columns": [*names], "data": [*rows]}:
            return (dict(zip(map(str, names), row, strict=True)) for row in rows)
        case {"schema": {"fields": _}, "data": [*rows]}:
            return rows
        case dict() if TENSOR_NAME not in document and document:
            columns = document.values()
            if all(isinstance(cells, list) for cells in columns):
                return (dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True))
            if all(isinstance(cells, dict) for cells in columns):
                labels = dict.fromkeys(chain.from_iterable(columns))
                return ({name: document[name][label] for name in document} for label in labels)
    return [document]


def _frames(records: Iterator[Record], request: ReadRequest) -> Iterator[pd.DataFrame]:
    request.commas_separate = True
    first = next(records, None)
    if first is None:
        return
    records = chain([first], records)
    size = request.chunk_rows(len(first[1]) if isinstance(first[1], dict | list) else 1)
    names: Names = {}
    while chunk := list(islice(records, size)):
        rows = [_as_object(number, row, request, names) for number, row in chunk]
        yield pd.DataFrame(rows, index=[number for number, _ in chunk], dtype=object)
        names.clear()


def _as_object(number: int, row: Any, request: ReadRequest, names: Names) -> dict[Any, Any]:
    schema = request.schema
    if isinstance(row, list):
        if (schema and schema.tensor_shape) or (row and isinstance(row[0], list)):
            return {TENSOR_NAME: row}
        if row and isinstance(row[0], dict):
            raise unreadable("this is an array of rows; name such a file .json", number)
        if schema and len(row) != schema.width:
            raise unreadable(f"the model has {schema.width} columns, not {len(row)}", number)
        return dict(zip(request.positional_names(len(row)), row, strict=True))
    if not isinstance(row, dict):
        raise unreadable("a row is an object or an array; wrap it in [ ]", number)
    keys = tuple(row)
    if keys not in names:
        matched = request.names(keys)
        names[keys] = {matched[at]: keys[at] for at in request.worth_reading(matched)}
        optional = schema.optional_names if schema else ()
        for name in schema.names if schema else ():
            if name not in names[keys] and name not in optional:
                raise unreadable("absent; write null if the value is missing", number, name)
    return {name: row[key] for name, key in names[keys].items()}


def count_rows(text: IO[str]) -> int:
    """The length of a JSON array, or of an object's longest member, without parsing it."""
    rows_depth = depth = longest = commas = 0
    in_string = False
    while block := text.read(MIB):
        while block.endswith("\\") and (more := text.read(1)):
            block += more
        marks = np.frombuffer(
            _ESCAPE.sub(b"", block.encode()).translate(None, _NOT_STRUCTURE), np.uint8
        )
        if not len(marks):
            continue
        rows_depth = rows_depth or (1 if marks[0] == ord("[") else 2)
        quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
        in_string, marks = bool(quoted[-1]), marks[~quoted]
        changes = _DEPTH_CHANGE[marks]
        depths = depth + changes.cumsum(dtype=np.int32)
        depth += int(changes.sum())
        # A comma above the rows ends one container, and the count begins again.
        levels = depths[(marks == ord(",")) & (depths <= rows_depth)]
        runs = np.diff(np.flatnonzero(levels < rows_depth), prepend=-1, append=len(levels)) - 1
        runs[0] += commas
        longest, commas = max(longest, int(runs.max())), int(runs[-1])
    return longest + 1
