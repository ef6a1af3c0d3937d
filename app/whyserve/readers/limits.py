"""Limits on what a compressed file may unpack to."""

from pathlib import Path

from whyserve.core.errors import TooLarge

MIB = 2**20
ALWAYS_ALLOWED = 128 * MIB
NEVER_ALLOWED = 1024 * MIB
MAX_RATIO = 200


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"unpacked, it is larger than the {limit // MIB} MB allowed for such a file. "
        "Save fewer rows or columns, or save it as CSV"
    )


class Allowance:
    """The bytes that a file may unpack to, which grow with its size on disk."""

    def __init__(self, path: Path) -> None:
        self.limit = min(NEVER_ALLOWED, max(ALWAYS_ALLOWED, MAX_RATIO * path.stat().st_size))
        self.spent = 0

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self.limit:
            raise too_large(self.limit)
