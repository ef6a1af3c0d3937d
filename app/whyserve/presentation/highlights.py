"""A text's words, each with the strength of its attribution."""

from collections.abc import Iterator

from whyserve.core.wording import Json
from whyserve.presentation.wording import with_error


def runs(entry: Json) -> Iterator[tuple[str, Json | None]]:
    """The whole text in order, each piece with its part or with None."""
    text, at = entry["value"] or "", 0
    for part in entry["parts"]:
        if part["start"] > at:
            yield text[at : part["start"]], None
        yield part["text"], part
        at = part["end"]
    if text[at:]:
        yield text[at:], None


def highlights(entry: Json) -> list[tuple[str, float, str]]:
    """Each piece of a text, with its strength from -1 to 1 and its figure."""
    largest = max((abs(part["attribution"]) for part in entry["parts"]), default=0) or 1
    return [
        (text, part["attribution"] / largest, with_error(part["attribution"], part["stderr"]))
        if part
        else (text, 0.0, "")
        for text, part in runs(entry)
    ]
