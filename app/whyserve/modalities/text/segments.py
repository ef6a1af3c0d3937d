"""Cut a text into words or sentences with ICU's break iterators, which know every script."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
import regex
from icu4py.breakers import SentenceBreaker, WordBreaker

from whyserve.model.media import Span

# For a model whose tokenizer is out of sight, such as one inside a function.
_USUAL_SPECIAL = regex.compile(r"\[(?:SEP|CLS|MASK|PAD|UNK)\]|</?s>|<(?:mask|pad|unk)>|<\|\w+\|>")

# Scripts that put no space after a word put none after an address either.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]]"
_IN_URL = rf"[{_LETTER}\-.~:/?\#@!$&*+,;=%]"
_URL = rf"""
    (?<![a-zA-Z0-9.+-]) (?i: [a-z][a-z0-9+]*+:// | www\. | (?:[a-z0-9-]++\.)+[a-z]{{2,}}/ )
    (?: {_IN_URL} | \({_IN_URL}*+\) )+ (?<![.:?!,;*])"""
_EMAIL = r"(?<![a-zA-Z0-9_.+-]) [a-zA-Z0-9_.+-]++ @ [a-zA-Z0-9-]++ (?:\.[a-zA-Z0-9-]++)+"
_TAG = rf"(?<![\w&]) [\#@] (?=\D) {_LETTER}+"
_EMOTICON = r"""
    [:;]['-]?(?:\)++|\(++(?!\w))
  | (?<![\w\[:;=/<>^-])
    (?: >?[:;=]['^-]?(?:\)++|\(++|[\]\[DPpOoSs3/\\|*]) | [()]-?[:;=] | </?3++ | \^[_.-]*+\^
      | -_++- | >[_.]< | ;_; )
    (?![\w/])"""
# ICU would cut these to pieces, which mean nothing apart.
_WHOLE = regex.compile("|".join([_URL, _EMAIL, _TAG, _EMOTICON]), regex.V1 | regex.VERBOSE)
_WORD = regex.compile(r"[\p{L}\p{N}\p{So}\p{Extended_Pictographic}]")
_SURROGATE = regex.compile(r"\p{Cs}")  # ICU is handed UTF-8, which has none
_SENTENCE_RULES = "en@ss=standard"  # "Mr." ends no sentence


def special_tokens_in(text: str, tokens: Iterable[str] | None) -> list[Span]:
    """Where a text spells out a tokenizer's special tokens. None stands for the usual ones."""
    if tokens is None:
        return [found.span() for found in _USUAL_SPECIAL.finditer(text)]
    held = [token for token in tokens if token in text]
    return [found.span() for found in regex.finditer(r"\L<own>", text, own=held)] if held else []


def words_in(text: str, special: Sequence[Span] = ()) -> list[Span]:
    """The words in order, but for those in `special`. Punctuation is no word.

    An emoji, an emoticon, a URL, an e-mail address, a #tag and an @name are one word each.
    """
    text = _blanked(_SURROGATE.sub(" ", text), special)
    whole = [found.span() for found in _WHOLE.finditer(text)]
    text = _blanked(text, whole)
    pieces = _spans(WordBreaker(text, ""))
    return sorted([*whole, *(span for span in pieces if _WORD.search(text, *span))])


def sentence_spans(text: str) -> Iterator[Span]:
    """They cover the text: each has the white space after it, and a blank line is one too."""
    text = _SURROGATE.sub(" ", text)
    if text.islower():  # ICU starts a sentence only at a capital
        text = "".join(letter.upper()[0] for letter in text)
    return _spans(SentenceBreaker(text, _SENTENCE_RULES))


def sentences_of(text: str, words: Sequence[Span], most: int) -> list[Span]:
    """At most `most` spans of whole sentences, or of runs of words if there is one sentence."""
    starts = [start for start, _ in words]
    firsts = {bisect_left(starts, end) for _, end in sentence_spans(text)}
    cuts = [0, *(sorted(firsts - {0, len(words)}) or range(1, len(words))), len(words)]
    chosen = np.unique(np.linspace(0, len(cuts) - 1, most + 1).round().astype(int))
    return [(words[cuts[first]][0], words[cuts[stop] - 1][1]) for first, stop in pairwise(chosen)]


def _spans(pieces: Iterable[str]) -> Iterator[Span]:
    """In code points. ICU's own offsets count UTF-16 units."""
    return pairwise(accumulate(map(len, pieces), initial=0))


def _blanked(text: str, spans: Sequence[Span]) -> str:
    letters = list(text)
    for start, end in spans:
        letters[start:end] = " " * (end - start)
    return "".join(letters)
