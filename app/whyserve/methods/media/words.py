"""A row's free text as words, or as sentences where there are too many."""

import math
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import regex
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.core.columns import Unseen, knowing, unseen_code
from whyserve.core.media import Span
from whyserve.core.method import Context, Options, Scope
from whyserve.core.model import Units
from whyserve.methods.media.parts import Parts
from whyserve.structure.checks import mismatch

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
    text: str
    end: int  # of what the model reads
    spans: list[Span]  # the parts that it reads
    unread: list[Span]
    pieces: Any  # (2, 2 × parts + 1): the text in order, with each part absent and present


def words_in(text: str) -> list[Span]:
    return [found.span() for found in _WORD.finditer(text)]


def cut_warning(end: int) -> str:
    return (
        f"The model reads only the first {end:,} characters of a text. The words past that get 0."
    )


class WordsOfRow(Parts):
    options = WordOptions

    @classmethod
    def of(cls, context: Context, options: WordOptions, row: Floats) -> "WordsOfRow":
        return cls(context, row, options.absent, _most_words(context, options))

    @classmethod
    def most(cls, scope: Scope, options: WordOptions) -> int:
        texts = sum(column.free_text for column in scope.profile.schema.columns)
        return len(scope.players) + texts * (_most_words(scope, options) - 1)

    @classmethod
    def reference(cls, scope: Scope, options: WordOptions) -> str:
        bare = f"the text with its words {'masked' if options.absent == 'mask' else 'removed'}"
        is_alone = all(column.free_text for column in scope.profile.schema.columns)
        return bare if is_alone else f"{bare}, and the background for the other columns"

    @classmethod
    def unsupported_reason(cls, scope: Scope, options: WordOptions) -> str | None:
        if options.absent == "mask" and not (scope.profile.media and scope.profile.media.can_mask):
            return "the model has no tokenizer with a mask token; leave `absent` out"
        return None

    def __init__(self, context: Context, row: Floats, absent: str, most: int) -> None:
        super().__init__(context, row)
        schema, players = context.profile.schema, context.players
        alone = np.bincount(players.of_position)[players.of_position] == 1  # a group stays whole
        is_cut = alone & [column.free_text for column in schema.columns]
        self.whole = np.flatnonzero(~is_cut)
        self._texts = [self._cut(at, absent, most) for at in np.flatnonzero(is_cut).tolist()]
        owners = [players.of_position[text.position] for text in self._texts]
        self.owners = np.repeat(owners, [len(text.spans) for text in self._texts]).astype(np.intp)
        self._starts = np.cumsum([0, *(len(text.spans) for text in self._texts)]).tolist()
        self._counted = self._counting() if absent == "remove" else None

    def predict(self, rows: Floats, units: Units) -> Floats:
        if self._counted:
            self.context.model.count(len(rows))
            return np.asarray(self._counted(rows > 0))
        width = sum(text.end for text in self._texts) // 4 + rows.shape[1]
        return np.concatenate(
            [self._by_text(rows[batch], units) for batch in batches(len(rows), width)]
        )

    def notes(self, values: Floats, stderr: Floats) -> dict[str, list[Any]]:
        notes: list[Any] = [None] * len(self.context.players)
        for text, first in zip(self._texts, self._starts, strict=False):
            own = slice(first, first + len(text.spans))
            found = [*zip(text.spans, values[own].tolist(), stderr[own].tolist(), strict=True)]
            found += [(span, 0.0, math.nan) for span in text.unread]
            notes[self.context.players.of_position[text.position]] = [
                {
                    "text": text.text[start:end],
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
        whole = self.player_owners[: len(self.player_owners) - len(self.owners)]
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

    def _cut(self, position: int, absent: str, most: int) -> _Text:
        model = self.context.model
        text = model.schema.columns[position].display(float(self.row[position])) or ""
        end, words = model.words.window(text) if model.words else len(text), words_in(text)
        spans, unread = [w for w in words if w[0] < end], [w for w in words if w[0] >= end]
        if unread:
            self.warnings.append(cut_warning(end))
        if len(spans) > most:
            spans = _sentences(text, spans, most)
            self.warnings.append(_SENTENCES)
        cuts = [0, *(min(edge, end) for span in spans for edge in span), end]
        pieces = np.array([[text[start:stop] for start, stop in pairwise(cuts)]] * 2, dtype=object)
        mask = model.words.mask_token if model.words and absent == "mask" else None
        # An emoji may be all that parts two words.
        pieces[0, 1::2] = [mask or " " * bool(_EMOJI.match(word)) for word in pieces[1, 1::2]]
        return _Text(position, text, end, spans, unread, pieces)

    def _by_text(self, rows: Floats, units: Units) -> Floats:
        real, unseen = np.tile(self.row, (len(rows), 1)), Unseen()
        real[:, self.whole] = rows[:, : len(self.whole)]
        for text, first in zip(self._texts, self._starts, strict=False):
            if text.spans:
                written = _written(
                    text, rows[:, len(self.whole) + first :][:, : len(text.spans)] > 0
                )
                real[:, text.position] = codes = [*map(unseen_code, written)]
                unseen |= dict(zip(codes, written, strict=True))
        with knowing(unseen):
            return self.context.model.score_rows(real, units)

    def _counting(self) -> Any:
        """Checked against the model on this text, since removing a word may make new tokens."""
        counting, units = self.context.model.counting(), self.context.units
        if counting is None or len(self.row) > 1 or not len(self.owners):
            return None
        (text,) = self._texts
        quick = counting(text.pieces[1, 1::2].tolist(), " ".join(text.pieces[1, ::2]), units)
        some = np.random.default_rng(0).random(len(self.owners)) < 0.5
        masks = np.array([some, ~some, some | ~some, some & ~some])
        return None if mismatch(quick(masks), self._by_text(1.0 * masks, units), 1e-9) else quick


def _most_words(scope: Scope, options: WordOptions) -> int:
    return options.max_parts or _MOST_WORDS[bool(scope.profile.media and scope.profile.media.slow)]


def _written(text: _Text, masks: Bools) -> list[str]:
    present = np.ones((len(masks), text.pieces.shape[1]), dtype=np.intp)
    present[:, 1::2] = masks
    return [*map("".join, text.pieces[present, np.arange(present.shape[1])].tolist())]


def _sentences(text: str, words: list[Span], most: int) -> list[Span]:
    """Neighbours are joined until there are few enough. One endless sentence goes by its words."""
    ends = [
        at for at, (a, b) in enumerate(pairwise(words), 1) if _SENTENCE_END.search(text, a[1], b[0])
    ]
    cuts = [0, *(ends or range(1, len(words))), len(words)]
    cuts = [
        cuts[at] for at in np.unique(np.linspace(0, len(cuts) - 1, most + 1).round().astype(int))
    ]
    return [(words[first][0], words[stop - 1][1]) for first, stop in pairwise(cuts)]
