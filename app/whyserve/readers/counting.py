"""Count a file's rows without parsing them, so that one with too many is refused at once."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from whyserve.readers.limits import MIB

_ESCAPE = re.compile(rb"\\.")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


def delimited_rows(lines: Iterator[str], separator: str, spaced: bool) -> int:
    """Those that hold anything."""
    count, blank = 0, f'{separator} \t\r\n"\u00a0'
    for line in lines:
        count += bool(line.lstrip(blank))
        if '"' in line and line.count('"') % 2:  # the row may go on in the next lines
            row = csv.reader(chain([line], lines), delimiter=separator, skipinitialspace=spaced)
            with suppress(csv.Error):  # reading the file will say where
                next(row)
    return count


def worksheet_rows(xml: IO[bytes]) -> int:
    """Those that hold a value. A row that is only formatted is stored too."""
    count, rest = 0, b""
    for block in iter(partial(xml.read, MIB), b""):
        *rows, rest = (rest[-MIB:] + block).split(b"row>")
        count += sum(b"v>" in row or b"is>" in row for row in rows)
    return count


def json_rows(text: IO[str]) -> int:
    """The length of an array, or of the longest array or object in an object."""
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
