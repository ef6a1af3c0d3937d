"""One text as parts that can each be left out, and as the words that the model never reads."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np

from whyserve.core.arrays import Bools
from whyserve.core.cached import cached_property
from whyserve.modalities.text.segments import sentences_of, special_tokens_in, words_in
from whyserve.model.media import Span, Words

_SENTENCES = (
    "A text has more than max_parts words, so its parts are sentences, or runs of words. Raise "
    "max_parts to explain each word."
)


@dataclass(frozen=True, eq=False)
class CutText:
    """`parts` are the players. Nothing outside `window` is ever written, or it would slide into
    the model's view as words are removed.
    """

    text: str
    window: Span
    parts: Sequence[Span]
    unread: Sequence[Span]
    special: Sequence[Span]  # a tokenizer's special tokens, which always stay
    mask: str | None  # stands in for an absent part, which is otherwise removed
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, text: str, window: Span, reader: Words | None, *, masks: bool, most: int) -> Self:
        """Its words, or its sentences if the window holds more than `most` words."""
        special = special_tokens_in(text, reader.special_tokens if reader else None)
        words, (start, end) = words_in(text, special), window
        parts = [word for word in words if word[0] < end and word[1] > start]
        unread = sorted({*words} - {*parts})
        warnings = [_cut_warning(window)] if unread else []
        if start:  # the rest of a word has other tokens without its beginning, or its space
            start = min(start, parts[0][0]) if parts else start
            start -= text[start - 1 : start] == " "
        if len(parts) > most:
            parts = sentences_of(text, parts, most)
            warnings.append(_SENTENCES)
        mask = reader.mask_token if reader and masks else None
        return cls(text, (start, end), parts, unread, special, mask, warnings)

    def with_parts(self, are_read: Bools) -> Self:
        """The same text, where the other parts are unread and stay in place."""
        unread = [*self.unread, *compress(self.parts, ~are_read)]
        return replace(self, parts=[*compress(self.parts, are_read)], unread=unread)

    @cached_property
    def pieces(self) -> Any:
        """Strings of shape (2, 2 × parts + 1): the text in order, with its parts absent and
        present. The odd places hold the parts.
        """
        start, end = self.window
        cuts = [start, *(min(edge, end) for part in self.parts for edge in part), end]
        pieces = np.array([[self.text[a:b] for a, b in pairwise(cuts)]] * 2, dtype=object)
        pieces[0, 1::2] = [*map(self._in_place_of, self.parts)]
        return pieces

    def written(self, masks: Bools) -> list[str]:
        """The text under each of the masks (count, parts). With every part, it is as it came."""
        present = np.ones((len(masks), self.pieces.shape[1]), dtype=np.intp)
        present[:, 1::2] = masks
        rows = self.pieces[present, np.arange(present.shape[1])].tolist()
        return [
            self.text if is_whole else "".join(row)
            for row, is_whole in zip(rows, np.ravel(masks.all(axis=1)).tolist(), strict=True)
        ]

    def _in_place_of(self, part: Span) -> str:
        text, (start, end) = self.text, part
        first, stop = (bisect_left(self.special, (edge,)) for edge in part)
        kept = [text[a:b] for a, b in self.special[first:stop]]
        if self.mask or kept:
            return " ".join(filter(None, [self.mask, *kept]))
        # An emoji may be all that separates two words.
        neighbours = text[start - 1 : start] + text[end : end + 1]
        is_between = len(neighbours) == 2 and not any(map(str.isspace, neighbours))
        return " " if is_between and not text[start].isalnum() else ""


def _cut_warning(window: Span) -> str:
    start, end = window
    side, others = ("last", "before") if start else ("first", "past")
    return (
        f"The model reads only the {side} {end - start:,} characters of a text. The words "
        f"{others} that get 0."
    )
