"""Zero the unused space in a SQLite file's pages, as https://sqlite.org/fileformat2.html has them.

When SQLite rebalances a b-tree, copies of the moved rows can stay between a page's cell pointers
and its cells, even with `secure_delete`. SQLite never reads there, so a reader sees no change, and
a write that is cut short does no harm.
"""

import os
import struct
from functools import cache
from pathlib import Path

_FILE_HEADER = 100
# By the first byte of a b-tree's page. Any other page starts with a page number, whose first byte
# is below 2 for as long as there are fewer than `_MOST_PAGES`: 128 GiB of them.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
_MOST_PAGES = 2**25


def wipe_unused_space(path: Path, start: int, stop: int) -> None:
    """In the pages between these offsets, which are multiples of 64 KiB.

    The caller holds SQLite's write lock, and the write-ahead log is empty.
    """
    file = _kept_open(path, path.stat().st_ino)
    size = _length(os.pread(file, 2, 16))
    if os.fstat(file).st_size >= size * _MOST_PAGES:
        return
    pages = os.pread(file, stop - start, start)
    for page in range(0, len(pages), size):
        at = page if start or page else _FILE_HEADER
        if header := _HEADER_BYTES.get(pages[at]):
            (cells,) = struct.unpack_from(">H", pages, at + 3)
            first = at + header + 2 * cells
            unused = pages[first : page + min(_length(pages[at + 5 : at + 7]), size)]
            if unused != (zeros := bytes(len(unused))):
                os.pwrite(file, zeros, start + first)
    if stop >= os.fstat(file).st_size:
        os.fsync(file)


def _length(field: bytes) -> int:
    """Two bytes, in which 0 and 1 stand for 65,536."""
    return number if (number := int.from_bytes(field)) > 1 else 2**16


@cache
def _kept_open(path: Path, inode: int) -> int:
    """It is never closed, since that would drop every lock that this process has on the file."""
    return os.open(path, os.O_RDWR)
