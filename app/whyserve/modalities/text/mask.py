"""A row's free text as words, or as sentences where there are too many."""

import math
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import regex
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.core.batch import text_code
from whyserve.modalities.masker import Masker
from whyserve.modalities.parts import Notes, Parts
from whyserve.model.checks import mismatch
from whyserve.model.media import Span
from whyserve.model.method import Context, Options

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
_LETTERS = rf"[\w--{_UNSPACED}]+"
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}]")
_WORD = regex.compile(
    rf"(?={_UNSPACED}|{_EMOJI.pattern})\X|{_LETTERS}(?:['’]{_LETTERS})*", regex.V1
)
_SENTENCE_END = regex.compile(r"[.!?…]\W*\s|[。！？\n]")
_MOST_WORDS = {False: 256, True: 64}  # by whether the model is slow
_SENTENCES = (
    "A text has more than max_parts words, so its parts are sentences, or runs of words. Raise "
    "max_parts to explain each word."
)


class WordOptions(Options):
    absent: Literal["remove", "mask"] = Field(
        "remove",
        description="What becomes of an absent word. `mask` needs a tokenizer with a mask token.",
    )
    max_parts: int | None = Field(
        None,
        ge=1,
        le=2_000,
        description="A text with more words is explained by sentence. Default: 256, "
        "or 64 for a transformer or a remote model.",
    )


class _Text(NamedTuple):
    position: int
    end: int  # of what the model reads
    spans: list[Span]  # the parts that it reads
    unread: list[Span]
    pieces: Any  # (2, 2 × parts + 1): the text in order, with each part absent and present
    warnings: list[str]


def words_in(text: str) -> list[Span]:
    return [found.span() for found in _WORD.finditer(text)]


def cut_warning(end: int) -> str:
    return (
        f"The model reads only the first {end:,} characters of a text. The words past that get 0."
    )


class WordMasker(Masker):
    options = WordOptions
    has_parts = True

    def mask(self, context: Context, row: Floats) -> Parts:
        return WordsOfRow(context, row, self.chosen.absent, self._most_words())

    def most_players(self) -> int:
        texts = sum(column.free_text for column in self.scope.profile.schema.columns)
        return len(self.scope.players) + texts * (self._most_words() - 1)

    def reference(self) -> str:
        bare = f"the text with its words {'masked' if self.chosen.absent == 'mask' else 'removed'}"
        is_alone = all(column.free_text for column in self.scope.profile.schema.columns)
        return bare if is_alone else f"{bare}, and the background for the other columns"

    def unsupported_reason(self) -> str | None:
        media = self.scope.profile.media
        if self.chosen.absent == "mask" and not (media and media.can_mask):
            return "the model has no tokenizer with a mask token; leave `absent` out"
        return None

    def _most_words(self) -> int:
        return self.chosen.max_parts or _MOST_WORDS[self.scope.is_slow]


class WordsOfRow(Parts):
    """Each free text of a row is cut into at most `most` parts. Other columns stay whole."""

    def __init__(self, context: Context, row: Floats, absent: str, most: int) -> None:
        schema, players = context.profile.schema, context.players
        alone = np.bincount(players.of_position)[players.of_position] == 1  # a group stays whole
        is_cut = alone & [column.free_text for column in schema.columns]
        self._input = row
        self._texts = [
            _cut(context, row, at, absent, most) for at in np.flatnonzero(is_cut).tolist()
        ]
        counts = [len(text.spans) for text in self._texts]
        super().__init__(
            context, row, players.of_position[is_cut].repeat(counts), np.flatnonzero(~is_cut)
        )
        self.warnings = [warning for text in self._texts for warning in text.warnings]
        self._starts = np.cumsum([0, *counts]).tolist()
        self._counted = self._counting() if absent == "remove" else None

    def predict(self, present: Bools, whole: Floats) -> Floats:
        if self._counted:
            self.context.model.count(len(present))
            return np.asarray(self._counted(present))
        width = sum(text.end for text in self._texts) // 4 + len(self.row)
        return np.concatenate(
            [self._by_text(present[part], whole[part]) for part in batches(len(present), width)]
        )

    def notes(self, values: Floats, stderr: Floats) -> Notes:
        notes: list[Any] = [None] * len(self.context.players)
        for text, first in zip(self._texts, self._starts, strict=False):
            own = slice(first, first + len(text.spans))
            found = [*zip(text.spans, values[own].tolist(), stderr[own].tolist(), strict=True)]
            found += [(span, 0.0, math.nan) for span in text.unread]
            notes[self.context.players.of_position[text.position]] = [
                {
                    "start": start,
                    "end": end,
                    "attribution": value + 0.0,
                    "stderr": error,
                }
                for (start, end), value, error in found
            ]
        return {"parts": notes}

    def values_in(self, attributions: list[dict[str, Any]]) -> Floats:
        names, by_name = self.context.players.names, {e["feature"]: e for e in attributions}
        whole = self.whole_players
        values = [by_name[names[player]]["attribution"] for player in whole]
        for text in self._texts:
            theirs = by_name[names[self.context.players.of_position[text.position]]]["parts"]
            for start, end in text.spans:
                values.append(
                    math.fsum(
                        part["attribution"]
                        * max(0, min(end, part["end"]) - max(start, part["start"]))
                        / (part["end"] - part["start"])
                        for part in theirs
                    )
                )
        return np.array(values)

    def spans_of(self, at: int) -> list[Span]:
        return self._texts[at].spans

    def _by_text(self, present: Bools, whole: Floats) -> Floats:
        rows, texts = np.tile(self._input, (len(present), 1)), dict[int, str]()
        rows[:, self.whole] = whole
        for text, first in zip(self._texts, self._starts, strict=False):
            if text.spans:
                written = _written(text, present[:, first : first + len(text.spans)])
                rows[:, text.position] = codes = [*map(text_code, written)]
                texts.update(zip(codes, written, strict=True))
        return self.context.model.with_texts(texts).score_rows(rows, self.context.units)

    def _counting(self) -> Any:
        """A bag of words' quick scorer of masks, if it agrees with the model on this text.

        It may not, since removing a word can make new tokens.
        """
        counting, units = self.context.model.predictor.counting(), self.context.units
        if counting is None or len(self._input) > 1 or not self._starts[-1]:
            return None
        (text,) = self._texts
        quick = counting(text.pieces[1, 1::2].tolist(), " ".join(text.pieces[1, ::2]), units)
        some = np.random.default_rng(0).random(len(text.spans)) < 0.5
        masks = np.array([some, ~some, some | ~some, some & ~some])
        expected = self._by_text(masks, np.empty((len(masks), 0)))
        return None if mismatch(quick(masks), expected, 1e-9) else quick


def _cut(context: Context, row: Floats, position: int, absent: str, most: int) -> _Text:
    reader, warnings = context.model.predictor.words, []
    text = (
        context.profile.schema.columns[position].display(float(row[position]), context.texts) or ""
    )
    end, words = reader.window(text) if reader else len(text), words_in(text)
    spans, unread = [w for w in words if w[0] < end], [w for w in words if w[0] >= end]
    if unread:
        warnings.append(cut_warning(end))
    if len(spans) > most:
        spans = _sentences(text, spans, most)
        warnings.append(_SENTENCES)
    cuts = [0, *(min(edge, end) for span in spans for edge in span), end]
    pieces = np.array([[text[start:stop] for start, stop in pairwise(cuts)]] * 2, dtype=object)
    mask = reader.mask_token if reader and absent == "mask" else None
    # An emoji may be all that separates two words.
    pieces[0, 1::2] = [mask or " " * bool(_EMOJI.match(word)) for word in pieces[1, 1::2]]
    return _Text(position, end, spans, unread, pieces, warnings)


def _written(text: _Text, masks: Bools) -> list[str]:
    """The text under each of the masks (count, parts)."""
    present = np.ones((len(masks), text.pieces.shape[1]), dtype=np.intp)
    present[:, 1::2] = masks
    return [*map("".join, text.pieces[present, np.arange(present.shape[1])].tolist())]


def _sentences(text: str, words: list[Span], most: int) -> list[Span]:
    """At most `most` spans of whole sentences, or of runs of words if there is one sentence."""
    ends = [
        at for at, (a, b) in enumerate(pairwise(words), 1) if _SENTENCE_END.search(text, a[1], b[0])
    ]
    cuts = [0, *(ends or range(1, len(words))), len(words)]
    cuts = [
        cuts[at] for at in np.unique(np.linspace(0, len(cuts) - 1, most + 1).round().astype(int))
    ]
    return [(words[first][0], words[stop - 1][1]) for first, stop in pairwise(cuts)]
