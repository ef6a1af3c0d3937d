"""What is wrong with single rows, gathered while they are parsed."""

from collections.abc import Sequence

from whyserve.core.errors import MAX_FAULTS, Fault, InvalidInput

Loc = Sequence[str | int]


class RowFaults:
    """Collects a parse's errors, which fail all the rows unless `skip` is set, and its warnings."""

    def __init__(self, loc: Loc = ("instances",), *, skip: bool = False) -> None:
        self.loc, self.skip = loc, skip
        self.by_row: dict[int, str] = {}  # each skipped row's first fault
        self.warnings: list[str] = []  # about the request's shape; they quote no row's value
        self._faults: list[Fault] = []

    def add(self, row: int, message: str, column: str | None = None) -> None:
        if self.skip:
            self.by_row.setdefault(row, message if column is None else f"{column}: {message}")
            return
        place = [row] if column is None else [row, column]
        self._faults.append(Fault(loc=[*self.loc, *place], message=message))
        if len(self._faults) >= MAX_FAULTS:
            self.check()

    def check(self) -> None:
        if self._faults:
            raise InvalidInput.of(self._faults)


def renumbered(error: InvalidInput, first_instance: int) -> InvalidInput:
    """An error about one part of a table, with its rows counted from the table's start."""
    for fault in error.errors:
        match fault["loc"]:
            case ["instances" | "labels" | "against", int(row), *_]:
                fault["loc"][1] = row + first_instance
    return InvalidInput.of(error.errors, error.code) if error.errors else error
