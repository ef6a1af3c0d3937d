"""The commands of `decisions` that measure the recorded rows."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from whyserve.cli import flags
from whyserve.cli.decisions import AsJson, Out, Since, Until, place_of, present
from whyserve.cli.messages import say
from whyserve.core.errors import InvalidInput

By = Annotated[
    list[str] | None, typer.Option(help="A column or attribute. Repeatable.", metavar="COL")
]
Bins = Annotated[int | None, typer.Option(help="How many bins a number gets.", metavar="N")]


def _text(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar)


def drift(
    context: typer.Context,
    model_id: str,
    model_version: flags.Version = None,
    since: Since = None,
    until: Until = None,
    reference: Annotated[
        str | None, _text("A registered background; `default` is the stored sample.", "NAME")
    ] = None,
    out: Out = None,
    as_json: AsJson = False,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """Which features have moved the score of the recorded rows."""
    measure = place_of(context, registry, url).drift
    present(
        measure(model_id, model_version, since=since, until=until, reference=reference),
        out,
        as_json,
    )


def performance(
    context: typer.Context,
    model_id: str,
    model_version: flags.Version = None,
    since: Since = None,
    until: Until = None,
    every: Annotated[str | None, _text("The periods' length, such as 1w.", "LENGTH")] = None,
    by: By = None,
    bins: Bins = None,
    out: Out = None,
    as_json: AsJson = False,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """How well the recorded scores match the outcomes."""
    asked = {"since": since, "until": until, "every": every, "by": by or None, "bins": bins}
    present(
        place_of(context, registry, url).performance(model_id, model_version, **asked), out, as_json
    )


def fairness(
    context: typer.Context,
    model_id: str,
    model_version: flags.Version = None,
    since: Since = None,
    until: Until = None,
    by: By = None,
    bins: Bins = None,
    reference: Annotated[str | None, _text("A group. Default: the largest.", "VALUE")] = None,
    out: Out = None,
    as_json: AsJson = False,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """How groups fare among the recorded rows, and which features make the gap."""
    asked = {"since": since, "until": until, "reference": reference, "by": by or None, "bins": bins}
    present(
        place_of(context, registry, url).fairness(model_id, model_version, **asked), out, as_json
    )


def review(
    context: typer.Context,
    model_id: str,
    out: Annotated[Path, typer.Option("-o", "--out", help="Write .html or .json.", metavar="FILE")],
    model_version: flags.Version = None,
    since: Since = None,
    until: Until = None,
    challenger: Annotated[str | None, _text("Default: the newest other version.", "V")] = None,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """Write the review: the model, its data and checks, and all that is measured of it."""
    if (format := out.suffix.lower()[1:]) not in ("html", "json"):
        raise InvalidInput("-o must end in .html or .json.")
    asked = {"since": since, "until": until, "challenger": challenger, "format": format}
    found = place_of(context, registry, url).review(model_id, model_version, **asked)
    out.write_text(found if format == "html" else json.dumps(found), "utf-8")
    say(f"Wrote the review to {out}")


def outcomes(
    context: typer.Context,
    model_id: str,
    file: Annotated[Path, typer.Argument(help="Ids and labels.", exists=True, dir_okay=False)],
    id_column: Annotated[str | None, _text("Default: the spec's, or `id`.", "COL")] = None,
    target: flags.Target = None,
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
    """Say what happened to recorded rows."""
    form = {"id_column": id_column, "target": target, **flags.dialect_flags(context)}
    joined = place_of(context, registry, url).outcomes(model_id, file, **form)
    say(f"{joined['matched']:,} matched a record, and {joined['unmatched']:,} wait for theirs.")


def monitor(
    context: typer.Context,
    model_id: str,
    every: Annotated[str | None, _text("Set the periods' length, such as 1d.", "LENGTH")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the monitor.")] = False,
    as_json: AsJson = False,
    url: flags.Url = None,
) -> None:
    """List a monitor's periods, or set or delete it. It needs a server, and an admin key."""
    from whyserve.cli.views import show_periods

    if (client := getattr(place_of(context, None, url), "client", None)) is None:
        raise InvalidInput("A monitor runs in a server. Give its --url.")
    if delete:
        client.delete_monitor(model_id)
        say(f"Deleted the monitor of {model_id}.")
    elif every:
        client.set_monitor(model_id, every)
        say(f"Each {every} of {model_id} is measured once it has ended.")
    elif as_json:
        typer.echo(json.dumps(client.monitor(model_id)))
    else:
        show_periods(client.monitor(model_id)["periods"])


COMMANDS = (drift, performance, fairness, review, outcomes, monitor)
