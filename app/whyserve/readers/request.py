"""What every reader is asked for, and the errors that they share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whyserve.core.cached import cached_property
from whyserve.core.errors import Fault, InvalidInput, TooLarge
from whyserve.core.schema import Schema
from whyserve.readers.dialect import Dialect

CHUNK_CELLS = 500_000
MAX_UNWANTED_COLUMNS = 100
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])_(?=[^\W_])")


def fold(name: object) -> str:
    """A column name without the differences that people don't see or don't mean."""
    plain = unicodedata.normalize("NFC", str(name)).casefold().strip("\ufeff")
    return " ".join(_BETWEEN_WORDS.sub(" ", plain).split())


def unreadable(message: str, line: int | None = None, column: object = None) -> InvalidInput:
    loc: list[str | int] = [] if line is None else ["line", int(line)]
    places = [] if line is None else [f"line {line}"]
    if column is not None:
        loc.append(str(column))
        places.append(f"column {str(column)[:80]!r}")
    detail = f"{', '.join(places)}: {message}" if places else message
    return InvalidInput(detail, code="unreadable_data", errors=[Fault(loc=loc, message=message)])


@dataclass
class ReadRequest:
    """What to read from one file. A reader yields its raw cells, in frames indexed by line."""

    path: Path
    schema: Schema | None
    columns: Sequence[str]
    dialect: Dialect
    rows: int | None  # the most in one chunk; None when the caller keeps the whole file
    max_rows: int | None = None  # a reader counts the rows first, and refuses more than these
    as_written: Sequence[str] = ()  # columns, such as an id, that the file may also have
    lenient: bool = False  # a cell that can't be read stays a text, for its row to be skipped
    only_wanted: bool = False  # the caller will ignore other columns, as one with a schema does
    skips_unwanted: bool = False  # a Parquet file's other columns aren't read even for a warning
    kept: Sequence[str] = ()  # columns to give unchanged, in a chunk's `attrs`
    warnings: dict[str, None] = field(default_factory=dict)  # a set that keeps its order
    commas_separate: bool = False  # then a point is a decimal point unless the file shows otherwise

    @cached_property
    def wanted(self) -> dict[str, str]:
        """The names to look for, each with its folded form."""
        names = [*(self.schema.names if self.schema else ()), *self.columns, *self.as_written]
        return {name: fold(name) for name in (*names, *self.kept)}

    @cached_property
    def only_kept(self) -> set[str]:
        """The kept columns that serve nothing else, and so are never parsed."""
        used = [*(self.schema.names if self.schema else ()), *self.columns, *self.as_written]
        return set(self.kept).difference(used)

    def warn(self, message: str) -> None:
        self.warnings[f"{self.path.name}: {message}"] = None

    def chunk_rows(self, width: int) -> int:
        return max(1, min(self.rows or CHUNK_CELLS, CHUNK_CELLS // max(width, 1)))

    def check_rows(self, count: int) -> None:
        if self.max_rows and count > self.max_rows:
            raise TooLarge(f"one file is limited to {self.max_rows:,} rows. Split it.")

    def worth_reading(self, names: Sequence[str | int]) -> Sequence[int]:
        """The positions of the wanted columns, and of enough others for a warning to name."""
        everything, schema = range(len(names)), self.schema
        is_narrow = len(names) <= len(self.wanted) + MAX_UNWANTED_COLUMNS
        if is_narrow or (schema and schema.tensor_shape):
            return everything
        if schema and isinstance(names[0], int):
            raise unreadable(f"the model has {schema.width} columns, not {len(names)}")
        if not (schema or (self.only_wanted and self.wanted.keys() <= set(names))):
            return everything
        named = {*self.wanted.values(), *map(fold, self.dialect.text)}
        unwanted = sorted(str(name) for name in names if fold(name) not in named)
        skipped = set(unwanted[MAX_UNWANTED_COLUMNS:])
        return [at for at, name in enumerate(names) if name not in skipped]

    def matches(self, cells: Iterable[object]) -> int:
        """How many of the wanted names are among the cells."""
        return len({fold(cell) for cell in cells if cell is not None} & {*self.wanted.values()})

    def names(self, given: Sequence[str]) -> list[str]:
        """The file's column names, spelled as the wanted ones where they match."""
        absent: dict[str, list[str]] = {}
        for name in self.wanted.keys() - given:
            absent.setdefault(self.wanted[name], []).append(name)
        names = []
        for name in given:
            meant = [name] if name in self.wanted else absent.get(fold(name), [])
            names.append(meant[0] if len(meant) == 1 else name.strip())
        return self._distinct(names)

    def _distinct(self, names: list[str]) -> list[str]:
        seen: dict[str, None] = {}
        for position, name in enumerate(names):
            if name in seen and (name in self.wanted or self.schema is None):
                raise unreadable("two columns have this name; rename one", column=name)
            seen[f"{name} (column {position + 1})" if name in seen else name] = None
        return list(seen)

    def positional_names(self, width: int) -> Sequence[str | int]:
        """Names for columns that have none: the schema's if they are as many, else numbers."""
        if self.schema and not self.schema.tensor_shape and self.schema.width == width:
            return self.schema.names
        return range(width)
