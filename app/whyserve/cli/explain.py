"""The commands `explain` and `verify`."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyserve.cli import flags
from whyserve.cli.messages import say, warn
from whyserve.core.errors import InvalidInput

if TYPE_CHECKING:
    from whyserve.service.verify import Verdict

_DIFFERENCES_SHOWN = 20


def _flag(help: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


def explain(
    context: typer.Context,
    model_id: str,
    rows_file: Annotated[
        str | None,
        typer.Argument(
            help="A data file, or a folder of Parquet files, local or in a bucket. "
            "Default: the stored sample, to rank the features."
        ),
    ] = None,
    out: Annotated[
        str | None,
        _flag(
            "Write .json, .csv, .parquet, .html, .svg or .png; or a FOLDER/ of Parquet parts.",
            "FILE",
            "-o",
            "--out",
        ),
    ] = None,
    layout: Annotated[
        str | None, _flag("Of .csv or .parquet: long, or wide for one line a row.", "NAME")
    ] = None,
    keep: Annotated[list[str] | None, _flag("Columns to carry to the wide table.", "A,B")] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="For a FOLDER/. Default: all cores.", metavar="N")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    method: Annotated[str, _flag("`whyserve models MODEL_ID` lists them.", "M")] = "auto",
    option: Annotated[
        list[str] | None, _flag("An option of the method. Repeatable.", "NAME=VALUE")
    ] = None,
    outputs: Annotated[list[str] | None, _flag("An output or class. Repeatable.", "NAME")] = None,
    units: Annotated[str | None, _flag("Such as probability.", "U")] = None,
    background: Annotated[str | None, _flag("A registered background.", "NAME")] = None,
    against: Annotated[
        Path | None, _flag("A file with the row to explain each row against.", "FILE")
    ] = None,
    by: Annotated[
        list[str] | None, _flag("Explain by an axis, or windows along it. Repeatable.", "AXIS[=N]")
    ] = None,
    top_k: Annotated[int | None, _flag("Keep the K largest attributions.", "K")] = None,
    reasons: Annotated[int | None, _flag("Give up to N reason codes.", "N")] = None,
    direction: Annotated[str | None, _flag("Of reasons: increase or decrease.", "WAY")] = None,
    exclude: Annotated[list[str] | None, _flag("Never a reason. Repeatable.", "FEATURE")] = None,
    id_column: Annotated[str | None, _flag("Names each row. Default: the spec's.", "COL")] = None,
    time_column: Annotated[str | None, _flag("When each row was decided.", "COL")] = None,
    score_column: Annotated[str | None, _flag("The score that was served.", "COL")] = None,
    on_error: Annotated[str, _flag("For a bad row: fail or skip.", "WHAT")] = "fail",
    record: Annotated[
        bool | None,
        typer.Option(help="Keep each decision in the log. Default: as the server does."),
    ] = None,
    summarize: Annotated[
        bool, typer.Option("--summarize", help="Also rank the features over all rows.")
    ] = False,
    group_by: Annotated[str | None, _flag("Rank them in each cohort of a column.", "COL")] = None,
    target: flags.Target = None,
    seed: Annotated[int, _flag("For methods that sample.", "N")] = 0,
    model_version: flags.Version = None,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    date_order: flags.DateOrder = None,
    sheet: flags.Sheet = None,
    header_row: flags.HeaderRow = None,
    na: flags.Na = None,
    text: flags.Text = None,
) -> None:
    """Explain the rows of a file."""
    from whyserve.cli.rows import Rows
    from whyserve.cli.views import Preview
    from whyserve.presentation import saving
    from whyserve.presentation.progress import progress_bar
    from whyserve.results.pages import json_pieces

    kept = [name.strip() for names in keep or () for name in names.split(",") if name.strip()]
    output = _output(rows_file, out, as_json, layout, bool(kept))
    if target and not rows_file:
        raise InvalidInput("--target names a column of ROWS_FILE, so give that too.")
    if workers and output != "folder":
        raise InvalidInput("--workers is for -o FOLDER/.")
    asked = {"count": reasons, "direction": direction, "exclude": exclude or None}
    fields: dict[str, Any] = {
        "model_id": model_id,
        "model_version": model_version,
        "method": method,
        "options": dict(map(_parse_option, option or ())),
        "outputs": outputs or None,
        "units": units,
        "background": background,
        "by": dict(_parse_option(each if "=" in each else f"{each}=1") for each in by or ())
        or None,
        "top_k": top_k,
        "reasons": {name: flag for name, flag in asked.items() if flag is not None} or None,
        "summarize": summarize or rows_file is None or group_by is not None,
        "group_by": group_by,
        "seed": seed,
        "id_column": id_column,
        "time_column": time_column,
        "score_column": score_column,
        "on_error": on_error,
        "record": record,
    }
    place, preview = flags.open_registry(registry, url), Preview()
    rows = Rows(rows_file, target, flags.dialect_flags(context), kept) if rows_file else None
    if against:
        rivals = Rows(str(against), None, flags.dialect_flags(context), [])
        fields["against"] = rivals.instances(place.model(model_id, model_version), id_column)
    with progress_bar(shown=not as_json or not sys.stdout.isatty()) as on_progress:
        if rows and out and output == "folder":
            result = place.write_folder(fields, rows, out, workers, on_progress)
        elif rows and out and output:
            result = place.write_file(fields, rows, Path(out), output, on_progress)
        else:
            pages: Iterator[Any] = map(preview.add, place.explain(fields, rows, on_progress))
            if out:
                saving.save(pages, out)
            elif as_json:
                sys.stdout.buffer.writelines(json_pieces(pages))
            _exhaust(pages)
            result = dict(preview.last)
    if out:
        say(f"Wrote {_contents(result) if output else preview.contents()} to {out}")
    elif not as_json:
        preview.show(rows=rows_file is not None)
    for warning in result["warnings"]:
        warn(warning)


def verify(
    result: Annotated[Path, typer.Argument(help="A result saved as JSON.", metavar="RESULT.json")],
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """Compute a saved result again. Exits with 0 if it holds, and with 1 if it doesn't."""
    saved = flags.read_json_object(result)
    report_verdict(saved, flags.open_registry(registry, url).verify(saved))


def report_verdict(saved: dict[str, Any], verdict: "Verdict") -> None:
    from whyserve.core.wording import counted
    from whyserve.presentation.wording import provenance

    for note in verdict.notes:
        say(note)
    if not (differences := verdict.differences):
        same = "agrees with it" if verdict.notes else "gives the same numbers"
        say(f"The result holds: {provenance(saved)} {same} now.")
        say(f"Fingerprint: {saved['model']['fingerprint']}")
        return
    say(f"The result does not hold: {counted(len(differences), 'difference')}.")
    for difference in differences[:_DIFFERENCES_SHOWN]:
        say(f"  {difference}")
    raise typer.Exit(1)


def _output(
    rows: str | None, out: str | None, as_json: bool, layout: str | None, keeps: bool
) -> str | None:
    """`folder`, or the layout of a file with the rows' table. None for any other output."""
    from whyserve.presentation.reports import STREAMED_FORMATS
    from whyserve.presentation.saving import format_of

    if out and as_json:
        raise InvalidInput("Give -o or --json, not both.")
    if layout not in (None, "long", "wide"):
        raise InvalidInput("--layout is long or wide.")
    is_folder = bool(out and (out.endswith("/") or "://" in out or Path(out).is_dir()))
    is_table = is_folder or bool(out and format_of(out) in STREAMED_FORMATS)
    is_wide = is_folder or keeps or layout == "wide"
    if is_wide and layout == "long":
        raise InvalidInput("--keep and -o FOLDER/ are for the wide table, so drop --layout long.")
    if is_wide and not (rows and is_table):
        raise InvalidInput("The wide table needs ROWS_FILE, and -o with .parquet, .csv or FOLDER/.")
    if rows and out and not is_folder and Path(out).resolve() == Path(rows).resolve():
        raise InvalidInput("-o names the file of rows, and would overwrite it.")
    if not (rows and is_table):
        return None
    return "folder" if is_folder else "wide" if is_wide else "long"


def _contents(result: dict[str, Any]) -> str:
    """What a table holds, by a result that lists few of its rows or none."""
    from whyserve.core.wording import counted
    from whyserve.methods import METHODS
    from whyserve.presentation.kinds import PRESENTERS
    from whyserve.results import KINDS
    from whyserve.results.kind import RowKind

    request = result["request"]
    section = "cohorts" if "group_by" in request else METHODS[result["method"]].result_kind
    count, outputs = len(result[section]), len(request["outputs"] or [None])
    if counts := result.get("counts"):
        explanations = counted(counts["explained"] * outputs, "explanation")
        return f"{explanations} in {counted(counts['parts'], 'part')}"
    if isinstance(KINDS[section], RowKind):
        count = (result["page"]["total"] - result["page"]["skipped"]) * outputs
    return counted(count, PRESENTERS[section].noun)


def _parse_option(text: str) -> tuple[str, Any]:
    """The value is JSON if it reads as such, and otherwise text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"--option takes NAME=VALUE, such as tolerance=0.01, not {text!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _exhaust(pages: Iterable[Any]) -> None:
    for _ in pages:
        pass
