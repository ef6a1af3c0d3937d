"""Write the explanations of a file's or a folder's rows as a table, with no server."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from whyserve.cli.rows import Rows
from whyserve.core.inputs import Inputs
from whyserve.engine.files import DataFile, read_inputs
from whyserve.engine.plan import Plan
from whyserve.engine.reading import InputReader
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.engine.run import example_part
from whyserve.engine.views import header_for, view_for
from whyserve.jobs.bulk.local import run_here
from whyserve.jobs.bulk.run import Run, check_request
from whyserve.jobs.bulk.source import Source
from whyserve.presentation.progress import OnProgress
from whyserve.presentation.reports.tables import Tables, check_wide
from whyserve.presentation.saving import format_of, replacing
from whyserve.readers import Dialect, is_parquet
from whyserve.results.part import Part
from whyserve.results.totals import SKIPPED
from whyserve.results.view import Reply
from whyserve.service.local import Local
from whyserve.service.work import Address, loaded_model

Json = dict[str, Any]


class Batch:
    """One request about some rows."""

    def __init__(self, local: Local, fields: Json, rows: Rows) -> None:
        self._local, self._rows, self._dialect = local, rows, parse_body(Dialect, rows.dialect)
        self._file = DataFile(Path(rows.location), self._dialect, rows.target)
        self._request = self._file.request(parse_body(ExplainRequest, fields))
        self.plan: Plan = local.plan(self._request)
        self._reader = InputReader(self.plan, self._request, rows.keep)
        self._is_parquet = rows.is_in_bucket or is_parquet(rows.path, self._reader.profile.schema)

    def write_file(self, out: Path, layout: str, on_progress: OnProgress) -> Json:
        """Gives the result without its rows, and with the `page` of a job's."""
        plan, request, reader = self.plan, self._request, self._reader
        # A long table warns of a local file's other columns, as every other output does.
        if self._is_parquet and (layout == "wide" or self._rows.is_in_bucket):
            source = Source.survey(self._rows.location, None, self._dialect, reader)
            pieces = source.read(reader, range(reader.total_rows or 0))
        else:
            pieces = self._read_file(types_first=bool(reader.carried_names or request.ids))
        view = view_for(plan, request, has_ids=reader.carried.id_column is not None)
        if layout == "wide":
            check_wide(view, reader.carried)
        last: list[Reply] = []

        def parts() -> Iterator[Part]:
            for reply in self._local.replies(plan, request, reader, pieces, on_progress):
                last[:] = [reply]
                yield from reply.parts

        def example() -> Part:
            return example_part(loaded_model(Address.of(plan.version)), plan, request)

        tables, format = Tables(view, reader.carried, example), format_of(out)
        with replacing(out) as file:
            file.writelines(tables.stream(parts(), layout, format, lambda: last[0].summary()))
        totals = last[0].totals
        page = {"total": totals.rows, "skipped": totals.warned_counts.get(SKIPPED, 0)}
        return last[0].summary() | {"page": page}

    def write_folder(self, destination: str, workers: int, on_progress: OnProgress) -> Json:
        """Gives what `_SUCCESS` holds."""
        plan, request, reader = self.plan, self._request, self._reader
        check_request(request, self._local.service.registry.storage.location, destination)
        rows: Source | Iterable[Inputs]
        if self._is_parquet:
            rows = source = Source.survey(self._rows.location, None, self._dialect, reader)
        else:
            pieces = self._read_file(types_first=True)
            source = Source.of_other(self._rows.location, self._dialect, reader.total_rows or 0)
            rows = source.checked(pieces)
        bulk, header = (
            Run.plan(plan, request, reader, source, destination),
            header_for(plan, request),
        )
        header["warnings"] += reader.warnings
        return run_here(plan, request, bulk, header, rows, workers, on_progress)

    def _read_file(self, *, types_first: bool) -> Iterator[Inputs]:
        """A file's last row can decide the type of a kept column, so that takes a first pass."""
        if types_first:
            self._reader.total_rows = sum(p.count for p in read_inputs(self._reader, self._file))
        return read_inputs(self._reader, self._file)
