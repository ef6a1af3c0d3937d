"""Cut a source or an answer into sentences, with nothing lost between them."""

from itertools import pairwise

import regex

from whyserve.modalities.text.segments import sentence_spans
from whyserve.model.media import Span

# Where ICU ends a sentence too soon: in wrapped text such as a PDF's, and at titles that it lacks.
_NO_END = regex.compile(r"(?<=[\p{L}\p{N},;])\r?\n(?=\p{Ll})|(?<=\b(?:Dr|St|Mt|Fig|vs))\.")
# A piece such as the "2." of a list, or a blank line, is no sentence.
_SAYS_NOTHING = regex.compile(r"\W*(?:\d{1,2}[.)]\s*)?")


def sentences_in(text: str) -> list[Span]:
    """At least one span. Together they cover the text, and each has the white space after it."""
    cuts, pending = [0], None
    for start, end in sentence_spans(_NO_END.sub(lambda found: " " * len(found[0]), text)):
        if text[start:end].strip():
            pending = start if pending is None else pending
            if not _SAYS_NOTHING.fullmatch(text, start, end):
                cuts.append(pending)
                pending = None
    return [*pairwise([0, *cuts[2:], len(text)])]


def trimmed(text: str, span: Span) -> Span:
    """Without white space at its ends."""
    piece = text[slice(*span)]
    start = span[1] - len(piece.lstrip()) if piece.strip() else span[0]
    return start, start + len(piece.strip())
