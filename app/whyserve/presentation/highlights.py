"""A text's words, each with the strength of its attribution."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from whyserve.core.wording import Json
from whyserve.presentation.wording import with_error


def runs(entry: Json) -> Iterator[tuple[str, Json | None]]:
    """The whole text in order, each piece with its part or with None. Sources are numbered."""
    if not isinstance(entry["value"], list):
        yield from _runs_of(entry["value"] or "", entry["parts"])
        return
    for source, parts in groupby(entry["parts"], itemgetter("source")):
        yield "\n" * (source > 0) + f"[{source}] ", None
        yield from _runs_of(entry["value"][source], parts)


def _runs_of(text: str, parts: Iterable[Json]) -> Iterator[tuple[str, Json | None]]:
    at = 0
    for part in parts:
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
