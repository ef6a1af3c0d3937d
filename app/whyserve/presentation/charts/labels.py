"""Shorten a chart's labels so that each still names one column."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from whyserve.core.wording import drawable

PAIRED = " × "

_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+[\W_]*|[A-Z]+[\W_]*|[\W_]+")
# A value, or a condition's bounds. A part of a number would be read as another number.
_AROUND = re.compile(
    r"([-−]?[\d.,]+(?:e[-−+]?\d+)? [<≤]=? )?(.*?)((?: (?:=|[<>≤≥]=?)|:) .*)?", re.S
)
_LONGEST_WORD = 12
_FEWEST_LETTERS = 14


def shortened(labels: Sequence[str], limit: int, among: Iterable[str] = ()) -> list[str]:
    """Labels cut to about `limit` characters, each losing first the words that others share.

    No name is cut so far that it could be another label's, or one of the names in `among`.
    """
    parts = [_around_name(drawable(label, 400), limit) for label in labels]
    if all(len("".join(each)) <= limit for each in parts):
        return ["".join(each) for each in parts]
    names = {name for _, own, _ in parts for name in own.split(PAIRED)}
    names |= {drawable(name, 400) for name in among}
    shared = Counter(word for name in names for word in set(_words(name)))
    short = []
    for before, own, after in parts:
        pair = own.split(PAIRED)
        room = max((limit - len(before + after) + len(PAIRED)) // len(pair) - 3, _FEWEST_LETTERS)
        cut = (_cut(name, names - {name}, shared, room) for name in pair)
        short.append(before + PAIRED.join(cut) + after)
    return short


def wrapped(label: str, limit: int) -> str:
    """On two lines if it is longer than `limit`, broken between words and near its middle."""
    if len(label) <= limit:
        return label
    middle = (len(label) + 1) // 2
    breaks = [found.end() for found in re.finditer(r"[ _…/]|[a-z](?=[A-Z])", label)]
    fitting = [at for at in breaks if max(at, len(label) - at) <= max(limit, middle) + 3]
    at = min(fitting, key=lambda at: abs(at - middle), default=middle)
    return f"{label[:at]}\n{label[at:]}"


def _around_name(label: str, limit: int) -> tuple[str, str, str]:
    before, name, after = _AROUND.fullmatch(label).groups("")  # type: ignore[union-attr]
    return before, name, drawable(after, max(limit // 2, limit - len(before + name)))


def _words(name: str) -> list[str]:
    return [
        word[at : at + _LONGEST_WORD]
        for word in _WORD.findall(name)
        for at in range(0, len(word), _LONGEST_WORD)
    ]


def _cut(name: str, others: set[str], shared: Counter[str], limit: int) -> str:
    words, short = _words(name), name
    kept = set(range(len(words)))
    # Among equals, the middle goes first: the ends of a name say most.
    for place in sorted(kept, key=lambda at: (-shared[words[at]], abs(at - len(words) / 2))):
        if len(short) <= limit or len(kept) == 1:
            break
        pieces = (word if at in kept and at != place else "…" for at, word in enumerate(words))
        shorter = re.sub("…+", "…", "".join(pieces))
        if not any(_could_be(shorter, other) for other in others):
            kept, short = kept - {place}, shorter
    return short


def _could_be(short: str, name: str) -> bool:
    """Whether the name fits the short form, in which … stands for any text."""
    first, *middle, last = short.split("…")
    if not (name.startswith(first) and name[len(first) :].endswith(last)):
        return False
    rest = name[len(first) : len(name) - len(last)]
    for piece in middle:
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True
