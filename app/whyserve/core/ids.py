"""What a caller names a row by."""

from typing import Any

RowId = str | int

MAX_ID_LENGTH = 255


def checked_id(given: Any) -> RowId:
    """A ValueError says what was expected."""
    if type(given) is int and abs(given) < 2**63:
        return given
    if type(given) is str and 0 < len(given) <= MAX_ID_LENGTH and given.isprintable():
        return given
    raise ValueError(f"an id is a whole number, or one line of 1 to {MAX_ID_LENGTH} characters")
