"""Errors and warnings: plain lines on standard error."""

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import typer

from whyserve.core.errors import Forbidden, Unauthorized, WhyserveError

FAILED = 2  # 1 is for a result that doesn't hold
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """A text without control characters, since names from files must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(text: object) -> None:
    typer.echo(printable(text))


def warn(text: object) -> None:
    typer.secho(f"Warning: {printable(text)}", fg="yellow", err=True)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**flags: Any) -> None:
        try:
            command(**flags)
        except BrokenPipeError:
            raise  # as after `| head`; typer ends quietly
        except (WhyserveError, OSError) as error:
            for line in _lines(error):
                typer.secho(printable(line), fg="red", err=True)
            sys.exit(FAILED)

    return run


def _lines(error: WhyserveError | OSError) -> list[str]:
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return [f"Error: {place}{error.strerror or error}"]
    others = [f"  {'.'.join(map(str, f['loc']))}: {f['message']}" for f in error.errors[1:]]
    lines = [f"Error: {error.detail.removesuffix(' (and more, see errors)')}", *others]
    if isinstance(error, Unauthorized | Forbidden) and error.code == type(error).code:
        lines.append("The key is read from the variable WHYSERVE_API_KEY.")
    return [*lines, *getattr(error, "__notes__", ())]
