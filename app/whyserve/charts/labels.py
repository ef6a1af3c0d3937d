"""Shorten a chart's labels so that they can still be told apart."""

import re
from collections import Counter
from collections.abc import Sequence

from whyserve.wording import drawable

_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+[\W_]*|[A-Z]+[\W_]*|[\W_]+")
_LONGEST_WORD = 12


def shortened(labels: Sequence[str], limit: int) -> list[str]:
    """A long label loses the words that most others share, for as long as it stays its own."""
    labels = [drawable(label, 400) for label in labels]
    words = [
        [
            word[at : at + _LONGEST_WORD]
            for word in _WORD.findall(label)
            for at in range(0, len(word), _LONGEST_WORD)
        ]
        for label in labels
    ]
    shared = Counter(word for own in words for word in set(own))
    return [
        label if len(label) <= limit else _cut(own, [o for o in words if o != own], shared, limit)
        for label, own in zip(labels, words, strict=True)
    ]


def _cut(words: list[str], others: list[list[str]], shared: Counter[str], limit: int) -> str:
    kept = set(range(len(words)))

    def text() -> str:
        pieces = (word if at in kept else "…" for at, word in enumerate(words))
        return re.sub(r"[_ ]?…[…]*", "…", "".join(pieces))

    def rivals(places: set[int]) -> int:
        return sum(all(words[at] in other for at in places) for other in others)

    # Among equals, the middle goes first: the ends of a name and of its value say most.
    order = sorted(kept, key=lambda at: (-shared[words[at]], abs(at - len(words) / 2)))
    for at in order:
        if len(text()) > limit and len(kept) > 1 and rivals(kept - {at}) == rivals(kept):
            kept.remove(at)
    short = text()
    if len(short) > limit:  # the first letters of a word are enough
        short = re.sub(r"([^\W\d_]{3})[^\W\d_]+", r"\1", short)
    return drawable(short, limit)
