"""The command `decisions`, and its own commands."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from whyserve.cli import flags
from whyserve.cli.explain import report_verdict
from whyserve.cli.messages import reporting_errors, say, warn

app = typer.Typer(invoke_without_command=True)

Since = Annotated[str | None, typer.Option(help="An ISO 8601 date or time.", metavar="WHEN")]
Until = Annotated[str | None, typer.Option(help="The same; itself left out.", metavar="WHEN")]
Out = Annotated[
    Path | None, typer.Option("-o", "--out", help="Write it, as `explain` does.", metavar="FILE")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print it as JSON.")]


@app.callback()
@reporting_errors
def decisions(
    context: typer.Context,
    model: Annotated[str | None, typer.Option(help="Only this model's.", metavar="ID")] = None,
    id: Annotated[str | None, typer.Option(help="Only this row's.", metavar="TEXT")] = None,
    decision: Annotated[str | None, typer.Option(help="Such as decline.", metavar="NAME")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.", metavar="N")] = 50,
    as_json: AsJson = False,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """List the decision log, newest first; or show, verify or erase what is in it."""
    from whyserve.cli.views import show_decisions

    if context.invoked_subcommand:
        context.obj = (registry, url)
        return
    filters: Any = {"id": id, "decision": decision, "since": since, "until": until}
    found = flags.open_registry(registry, url).decisions(model, limit=limit, **filters)
    if as_json:
        typer.echo(json.dumps(found))
    elif found:
        show_decisions(found)
    else:
        say("No recorded decision fits.")


@app.command()
@reporting_errors
def show(
    context: typer.Context,
    record_id: str,
    out: Out = None,
    as_json: AsJson = False,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """One record, with its reasons."""
    present(place_of(context, registry, url).decision(record_id), out, as_json)


@app.command()
@reporting_errors
def notice(
    context: typer.Context,
    record_id: str,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", help="Default: print it.", metavar="FILE")
    ] = None,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """One record as an HTML page for the person concerned: the decision and its reasons."""
    page = place_of(context, registry, url).notice(record_id).encode()
    if out is None:
        typer.echo(page)
        return
    out.write_bytes(page)
    say(f"Wrote the notice to {out}")


@app.command()
@reporting_errors
def verify(
    context: typer.Context,
    record_id: str,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """Compute one record again. Exits with 0 if it holds, and with 1 if it doesn't."""
    place = place_of(context, registry, url)
    saved = place.decision(record_id)
    report_verdict(saved, place.verify(saved))


@app.command()
@reporting_errors
def erase(
    context: typer.Context,
    id: str,
    query: Annotated[bool, typer.Option("--query", help="ID names a ranker's query.")] = False,
    url: flags.Url = None,
) -> None:
    """Erase one subject from the log and the jobs. It needs a server, and an admin key."""
    from whyserve.core.wording import counted

    deleted = place_of(context, None, url).erase(**{"query" if query else "id": id})
    say(f"Erased {counted(deleted, 'record')}.")


def place_of(context: typer.Context, registry: str | None, url: str | None) -> Any:
    """These two flags may stand before the command or after it."""
    return flags.open_registry(*((registry, url) if registry or url else context.obj))


def present(result: dict[str, Any], out: Path | None, as_json: bool) -> None:
    from whyserve.cli.views import Preview
    from whyserve.presentation.saving import save

    (preview := Preview()).add(result)
    if out:
        save([result], out)
        say(f"Wrote {preview.contents()} to {out}")
    elif as_json:
        typer.echo(json.dumps(result))
    else:
        preview.show(rows=True)
    for warning in result["warnings"]:
        warn(warning)
