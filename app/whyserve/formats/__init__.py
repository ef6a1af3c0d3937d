"""The table of model formats. The first that claims a model stores it."""

from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.formats.base import Format

_ALL: list[Format] = [
]

FORMATS: dict[str, Format] = {format_.name: format_ for format_ in _ALL}


def format_of(model: Any) -> Format:
    for format_ in _ALL:
        if format_.claims(model):
            return format_
    raise InvalidInput(
        f"A {type(model).__name__} is not a model that whyserve can run. "
        f"It takes: {', '.join(FORMATS)}.",
        code="unsupported_model",
    )
