"""Shorten a chart's labels so that they can still be told apart."""

import re
from collections import Counter
from collections.abc import Sequence

from whyserve.core.wording import drawable

_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+[\W_]*|[A-Z]+[\W_]*|[\W_]+")
# A value, or a condition's bounds. A part of a number would be read as another number.
_AROUND = re.compile(
    r"([-−]?[\d.,]+(?:e[-−+]?\d+)? [<≤]=? )?(.*?)((?: (?:=|[<>≤≥]=?)|:) .*)?", re.S
)
_LONGEST_WORD = 12
_FEWEST_LETTERS = 14


def shortened(labels: Sequence[str], limit: int) -> list[str]:
    """Labels cut to about `limit` characters, each losing first the words that others share."""
    parts = [_around_name(drawable(label, 400), limit) for label in labels]
    words = [
        [
            word[at : at + _LONGEST_WORD]
            for word in _WORD.findall(name)
            for at in range(0, len(word), _LONGEST_WORD)
        ]
        for _, name, _ in parts
    ]
    shared = Counter(word for own in words for word in set(own))
    short = []
    for (before, name, after), own in zip(parts, words, strict=True):
        room = max(limit - len(before + after), _FEWEST_LETTERS)
        if len(name) > room:
            name = _cut(own, [other for other in words if other != own], shared, room)
        short.append(before + name + after)
    return short


def _around_name(label: str, limit: int) -> tuple[str, str, str]:
    before, name, after = _AROUND.fullmatch(label).groups("")  # type: ignore[union-attr]
    return before, name, drawable(after, max(limit // 2, limit - len(before + name)))


def _cut(words: list[str], others: list[list[str]], shared: Counter[str], limit: int) -> str:
    kept = set(range(len(words)))

    def text() -> str:
        pieces = (word if at in kept else "…" for at, word in enumerate(words))
        return re.sub(r"[_ ]?…[…]*", "…", "".join(pieces))

    def rivals(places: set[int]) -> int:
        return sum(all(words[at] in other for at in places) for other in others)

    # Among equals, the middle goes first: the ends of a name say most.
    order = sorted(kept, key=lambda at: (-shared[words[at]], abs(at - len(words) / 2)))
    for at in order:
        if len(text()) > limit and len(kept) > 1 and rivals(kept - {at}) == rivals(kept):
            kept.remove(at)
    short = text()
    if len(short) > limit:  # the first letters of a word are enough
        short = re.sub(r"([^\W\d_]{3})[^\W\d_]+", r"\1", short)
    return short if rivals(kept) == 0 and len(short) <= 2 * limit else drawable(short, limit)
