"""The command `compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from whyserve.cli import flags
from whyserve.cli.decisions import AsJson, Out, present


def compare(
    context: typer.Context,
    model_id: str,
    rows_file: Annotated[Path, typer.Argument(help="A data file.")],
    versions: Annotated[
        tuple[str, str], typer.Option(help="Two numbers or aliases.", metavar="OLD NEW")
    ],
    out: Out = None,
    as_json: AsJson = False,
    units: Annotated[str | None, typer.Option(help="Such as probability.", metavar="U")] = None,
    top_k: Annotated[
        int | None, typer.Option(help="Keep the K largest shifts.", metavar="K")
    ] = None,
    id_column: Annotated[str | None, typer.Option(help="Names each row.", metavar="COL")] = None,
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
    """Whose answer a new version changes, and which features moved the score."""
    from whyserve.cli.rows import Rows
    from whyserve.presentation.progress import progress_bar
    from whyserve.results.pages import joined
    from whyserve.service.compare.changes import changes_between, requests_of

    place, dialect = flags.open_registry(registry, url), flags.dialect_flags(context)
    example: dict[str, Any] = {}
    for version in versions:
        example |= place.model(model_id, version)["samples"][0]
    asked = {"versions": list(versions), "units": units, "top_k": top_k}
    settled = place.settle({"model_id": model_id, "instances": [example], **asked})
    settled |= {"instances": None, "id_column": id_column}
    with progress_bar(shown=not as_json) as on_progress:
        before, after = (
            joined(place.explain(fields, Rows(str(rows_file), None, dialect, []), on_progress))
            for fields in requests_of(settled)
        )
    pairs = zip(*(result["request"]["instances"] for result in (before, after)), strict=True)
    rows = {"instances": [old | new for old, new in pairs], "ids": before["request"].get("ids")}
    present(changes_between(before, after, settled | rows | {"id_column": None}), out, as_json)
