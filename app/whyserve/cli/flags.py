"""Flags that several commands share, and the files that they name."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from whyserve.core.errors import InvalidInput

if TYPE_CHECKING:
    from whyserve.cli.local import LocalRegistry
    from whyserve.cli.remote import RemoteRegistry


def _of_place(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Where the models are")


def _of_file(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="If the data file is ambiguous")


RegistryFolder = Annotated[
    str | None,
    _of_place("A folder or a bucket. Default: WHYSERVE_REGISTRY, or ./models.", "DIR"),
]
Url = Annotated[
    str | None, _of_place("A server. Default: WHYSERVE_URL. Key: WHYSERVE_API_KEY.", "ADDRESS")
]
Target = Annotated[str | None, typer.Option(help="The column that holds labels.", metavar="COL")]
Version = Annotated[
    str | None, typer.Option(help="A number or an alias. Default: the live one.", metavar="V")
]

Separator = Annotated[str | None, _of_file("One character, tab or space.", "CHAR")]
Decimal = Annotated[str | None, _of_file("The decimal mark: . or ,", "MARK")]
Encoding = Annotated[str | None, _of_file("Such as cp1252 or utf-16. Default: UTF-8.", "NAME")]
DateOrder = Annotated[str | None, _of_file("dmy, mdy or ymd.", "ORDER")]
Sheet = Annotated[str | None, _of_file("The worksheet's name.", "NAME")]
HeaderRow = Annotated[int | None, _of_file("The line of the column names; 0 for none.", "N")]
Na = Annotated[list[str] | None, _of_file("A text that means a missing value. Repeatable.", "TEXT")]
Text = Annotated[list[str] | None, _of_file("A column to keep as written. Repeatable.", "COL")]

_DIALECT = ("separator", "decimal", "encoding", "date_order", "sheet", "header_row", "na", "text")


class OneColumnEach(TyperCommand):
    """Where a flag that names a column comes twice, the last would win with no word said."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            if flag.metavar == "COL" and not flag.multiple and given.count(flag) > 1:
                ctx.fail(f"{flag.opts[0]} names one column, so give it once.")
        return super().parse_args(ctx, args)


def dialect_flags(context: typer.Context) -> dict[str, Any]:
    """Those of the data file's flags that were given, by the name of `Dialect`'s field."""
    return {name: flag for name in _DIALECT if (flag := context.params[name]) not in (None, ())}


def open_registry(folder: str | None, url: str | None) -> "LocalRegistry | RemoteRegistry":
    """The folder, bucket or server that a command works on. A flag wins over a variable."""
    if folder and url:
        raise InvalidInput("Give --registry or --url, not both.")
    if not folder and (url := url or os.environ.get("WHYSERVE_URL")):
        from whyserve.cli.remote import RemoteRegistry

        return RemoteRegistry(url)
    from whyserve.cli.local import LocalRegistry

    return LocalRegistry(folder or os.environ.get("WHYSERVE_REGISTRY") or "models")


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path.name} is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise InvalidInput(f"{path.name} must hold one JSON object.")
    return document
