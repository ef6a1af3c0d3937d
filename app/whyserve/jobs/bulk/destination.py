"""A run's folder of parts.

_RUN-<run>                  the claim of a run that hasn't ended
part-<number>-<run>.parquet  whole or absent
_SUCCESS                    the header, counts and warnings; it comes last
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from whyserve.core.errors import Conflict, Unavailable
from whyserve.storage.data import Roots, open_data

SUCCESS = "_SUCCESS"


class Destination:
    """Each name holds the run's id, so the parts of two runs can never pass for one table."""

    def __init__(self, location: str, roots: Roots, run_id: str, parts: int) -> None:
        self.files, self._run_id, self._parts = open_data(location, roots), run_id, parts
        self._claim = f"_RUN-{run_id}"

    def name(self, number: int) -> str:
        return f"part-{number:0{max(5, len(str(self._parts)))}}-{self._run_id}.parquet"

    def claim(self) -> set[int]:
        """Begin or resume the run, and give the parts that are there."""
        with self._using():
            self._written()  # nothing is put in another's folder
            with self.files.writing(self._claim):
                pass
            try:
                written = self._written()  # of two runs that begin at once, one sees the other
            except Conflict:
                self.release()
                raise
            if len(written) < self._parts:
                self.files.delete(SUCCESS)
        return written

    def release(self) -> None:
        """A run that ends with no part leaves the folder free for any other."""
        with self._using():
            self.files.delete(self._claim)

    def has(self, name: str) -> bool:
        with self._using():
            try:
                return bool(self.files.stamp(name))
            except FileNotFoundError:
                return False

    @contextmanager
    def writing(self, number: int) -> Iterator[BinaryIO]:
        with self._using():
            self._check_claim()
            with self.files.writing(self.name(number)) as file:
                yield file
                self._check_claim()

    def check_whole(self) -> None:
        with self._using():
            if len(self._written()) < self._parts:
                raise self._disturbed()

    def finish(self, summary: bytes) -> None:
        with self._using():
            for name in self.files.names():
                if name.startswith(".") and name.endswith(".partial"):  # of a killed process
                    self.files.delete(name)
            self.release()
            if not self.has(SUCCESS):
                with self.files.writing(SUCCESS) as file:
                    file.write(summary)

    def _written(self) -> set[int]:
        """Files with a leading dot don't count, since no reader of tables sees them."""
        numbers = {self.name(number): number for number in range(self._parts)}
        names = {name for name in self.files.names() if not name.startswith(".")}
        written = {numbers[name] for name in names if name in numbers}
        if others := names - numbers.keys() - {self._claim} - ({SUCCESS} if written else set()):
            raise Conflict(
                f"{self.files.location} holds other files, such as {max(others)[:100]!r}. A run "
                "resumes only with the same source files, model version and fields. Empty the "
                "folder, or name another.",
                code="destination_not_empty",
            )
        return written

    def _check_claim(self) -> None:
        if not self.has(self._claim):
            raise self._disturbed()

    def _disturbed(self) -> Conflict:
        detail = f"Files of this run were removed from {self.files.location}. Run it again."
        return Conflict(detail, code="destination_changed")

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except (NotADirectoryError, FileExistsError):
            detail = f"{self.files.location} is not a folder. Name another."
            raise Conflict(detail, code="destination_not_empty") from None
        except OSError as error:
            detail = f"{self.files.location} can't be written: {error.strerror or error}."
            raise Unavailable(detail, code="storage_failed") from error
