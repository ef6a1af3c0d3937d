"""Make a large job's file in a process of its own, so that the server's stays free to answer."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator

from whyserve.jobs.folder import JobFolder
from whyserve.jobs.results import Results
from whyserve.storage import Storage, open_storage
from whyserve.workers.pool import ProcessPool

_NICENESS = 5
_PIECE_BYTES = 2**20

_file: Iterator[bytes]  # in such a process


class Downloads:
    def __init__(self, most_processes: int) -> None:
        self._free = most_processes

    async def file(
        self, folder: JobFolder, results: Results, format: str, layout: str
    ) -> AsyncIterator[bytes] | Iterator[bytes]:
        """Raises what can go wrong before the first byte, since a stream can't report it."""
        await Storage.call(results.check, layout)
        job = folder.job
        # The wide table is little more than a copy of the arrays, unless it has reasons.
        is_heavy = not job.uses_cache and (layout == "long" or job.header["request"]["reasons"])
        if is_heavy and self._free > 0:  # a slow reader holds a process, and must block nobody
            return self._from_process(folder, format, layout)
        return await Storage.call(results.file, format, layout)

    async def _from_process(
        self, folder: JobFolder, format: str, layout: str
    ) -> AsyncIterator[bytes]:
        pool = ProcessPool(1, _NICENESS)
        self._free -= 1
        try:
            await pool.run(_begin, folder.storage.location, folder.id, format, layout)
            while piece := await pool.run(_next_piece):
                yield piece
        finally:
            self._free += 1
            await pool.close()


def _begin(location: str, job_id: str, format: str, layout: str) -> None:
    global _file
    _file = Results(JobFolder(open_storage(location), job_id)).file(format, layout)


def _next_piece() -> bytes:
    piece = b""
    while len(piece) < _PIECE_BYTES and (more := next(_file, None)) is not None:
        piece += more
    return piece
