"""What a worker process does for a run: write a part, and in the end `_SUCCESS`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import orjson

from whyserve.core.errors import Conflict, InvalidInput
from whyserve.core.heavy import pa, pq
from whyserve.core.inputs import Inputs
from whyserve.engine.plan import Plan
from whyserve.engine.reading import InputReader
from whyserve.engine.request import ExplainRequest
from whyserve.engine.run import example_part, run
from whyserve.engine.views import view_for
from whyserve.jobs.bulk.destination import Destination
from whyserve.jobs.bulk.run import WARNED, Run
from whyserve.jobs.bulk.source import Source
from whyserve.presentation.reports.tables import Tables
from whyserve.registry.loading import LoadedModel
from whyserve.results.answers import as_json
from whyserve.results.totals import SKIPPED, Totals
from whyserve.results.view import Json
from whyserve.service.counting import Counts

_TOTALS = "whyserve.totals"  # in a part's metadata, so that a run that resumes can add them up
_FOOTERS_AT_ONCE = 8


def write_part(
    loaded: LoadedModel,
    plan: Plan,
    request: ExplainRequest,
    bulk: Run,
    number: int,
    rows: Source | list[Inputs],
) -> tuple[Totals, list[Counts]]:
    """Explain one part's rows and write them, unless the part is there. No cache is used."""
    from whyserve.presentation.reports.files import as_parquet

    folder = bulk.folder()
    if folder.has(folder.name(number)):
        return _totals_of(folder, number), []
    request = request.model_copy(update={"id_column": bulk.id_column, "timeout_s": None})
    view, totals, counts = view_for(plan, request, has_ids=False), Totals(), list[Counts]()
    tables = Tables(view, bulk.carried, partial(example_part, loaded, plan, request))

    def explained(pieces: Iterable[Inputs]) -> Iterator[pa.Table]:
        for part in (part for piece in pieces for part in run(loaded, plan, request, piece)):
            table, places = tables.wide(part)
            warned = places[table["warnings"].is_valid().to_numpy(zero_copy_only=False)]
            if len(warned):
                totals.warn(WARNED, sorted(set(warned.tolist())))
            totals.merge(view.totals(part))
            counts.append(Counts.of(plan, part))
            yield table

    reader = InputReader(plan, request, bulk.keep)
    reader.carried = replace(bulk.carried)
    pieces = rows.read(reader, bulk.span(number)) if isinstance(rows, Source) else rows
    try:
        with folder.writing(number) as file:
            file.writelines(as_parquet(explained(pieces), lambda: {_TOTALS: as_json(vars(totals))}))
    except InvalidInput as error:
        raise (rows.placed(error) if isinstance(rows, Source) else error) from None
    return totals, counts


def finish(bulk: Run, header: Json) -> Json:
    """Check that the destination holds this run's parts and nothing else, and write `_SUCCESS`."""
    folder, totals = bulk.folder(), Totals()
    folder.check_whole()
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as threads:
        for own in threads.map(partial(_totals_of, folder), range(bulk.parts)):
            totals.merge(own)
    if SKIPPED in totals.warned_counts and "on_error" not in header["request"]:
        raise Conflict(
            f"An earlier run skipped bad rows in {bulk.destination}. Set on_error to skip, or "
            "empty the folder.",
            code="destination_not_empty",
        )
    summary = bulk.summary(header, totals)
    folder.finish(orjson.dumps(summary, option=orjson.OPT_INDENT_2))
    return summary


def _totals_of(folder: Destination, number: int) -> Totals:
    try:
        with folder.files.open(folder.name(number)) as file:
            return Totals(**orjson.loads(pq.read_metadata(file).metadata[_TOTALS.encode()]))
    except (pa.ArrowException, OSError, KeyError):
        raise Conflict(
            f"{folder.name(number)} in {folder.files.location} is damaged. Delete it, and run "
            "this again.",
            code="destination_changed",
        ) from None
