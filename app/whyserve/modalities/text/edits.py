"""A text beside a rival, as the edits that lead from that one to this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Self

import numpy as np

from whyserve.modalities.text.cutting import CutText
from whyserve.modalities.text.segments import words_in
from whyserve.model.media import Span

Edit = tuple[int, int, int, int]  # a span of the text's words, and one of the rival's


@dataclass(frozen=True, eq=False)
class EditedText(CutText):
    """Its parts are the runs of words that differ. An absent one reads as the rival does there,
    so with no part it is the rival, letter for letter.
    """

    theirs: Mapping[Span, str] = field(default_factory=dict)

    @classmethod
    def between(cls, text: str, rival: str, most: int) -> Self:
        """With at most `most` parts."""
        own, other = _cuts(text), _cuts(rival)
        edits = _edits(_words(text, own), _words(rival, other))
        theirs = {}
        groups = np.array_split(edits, min(most, len(edits))) if edits else []
        for (first, _, their_first, _), (_, stop, _, their_stop) in (g[[0, -1]] for g in groups):
            ours, instead = (
                text[own[first] : own[stop]],
                rival[other[their_first] : other[their_stop]],
            )
            gap = int(ours[-1:] == instead[-1:] == " ")  # it lies between parts
            theirs[own[first], own[stop] - gap] = instead[: len(instead) - gap]
        return cls(text, (0, len(text)), list(theirs), [], [], None, [], theirs)

    def _in_place_of(self, part: Span) -> str:
        return self.theirs[part]


def _cuts(text: str) -> list[int]:
    """Each word runs up to the next, so together they are the whole text."""
    return [0, *(start for start, _ in words_in(text)[1:]), len(text)]


def _words(text: str, cuts: list[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise(cuts)]


def _edits(own: list[str], other: list[str]) -> list[Edit]:
    """Words that only the rival has go with a neighbour, so that each edit shows in this text."""
    edits: list[Edit] = []
    for kind, first, stop, their_first, their_stop in SequenceMatcher(
        None, own, other
    ).get_opcodes():
        if kind == "equal":
            continue
        before, after = (kind == "insert" and first > 0), (kind == "insert" and first == 0)
        first, their_first = first - before, their_first - before
        if edits and edits[-1][1] > first:
            first, _, their_first, _ = edits.pop()
        edits.append((first, stop + after, their_first, their_stop + after))
    return edits
