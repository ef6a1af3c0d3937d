"""A row's free text as words, or as sentences where there are too many."""

import math
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.core.batch import text_code
from whyserve.core.errors import InvalidInput
from whyserve.modalities.masker import Masker
from whyserve.modalities.parts import Notes, Parts
from whyserve.modalities.text.cutting import CutText
from whyserve.modalities.text.edits import EditedText
from whyserve.model.method import Context, Options

_MOST_WORDS = {False: 256, True: 64}  # by whether the model is slow
_NO_WORDS = "Explaining a text removes its words, so the model must also take one that has none."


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


class WordMasker(Masker):
    options = WordOptions
    has_parts = True

    def mask(self, context: Context, row: Floats) -> Parts:
        return WordsOfRow(context, row, self.chosen.absent, self._most_words())

    def most_players(self) -> int:
        texts = sum(column.free_text for column in self.scope.profile.schema.columns)
        return len(self.scope.players) + texts * (self._most_words() - 1)

    def reference(self) -> str | None:
        if self.scope.has_rivals:
            return None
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
        self._input, self._positions = row, np.flatnonzero(is_cut).tolist()
        self.texts = _cut(context, row, self._positions, absent == "mask", most)
        self._counted = None
        if schema.width == len(self.texts) == 1 and not context.has_rivals:
            self._counted = context.model.predictor.counted(self.texts[0].pieces)
        if self._counted:
            self.texts = [self.texts[0].with_parts(self._counted.are_read)]
        counts = [len(text.parts) for text in self.texts]
        super().__init__(
            context, row, players.of_position[is_cut].repeat(counts), np.flatnonzero(~is_cut)
        )
        self.warnings = [*dict.fromkeys(each for text in self.texts for each in text.warnings)]
        self._own = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]

    def predict(self, present: Bools, whole: Floats) -> Floats:
        if self._counted:
            self.context.model.count(len(present))
            return self._counted.score(present, self.context.units)
        width = sum(text.window[1] - text.window[0] for text in self.texts) // 4 + len(self.row)
        return np.concatenate(
            [self._by_text(present[part], whole[part]) for part in batches(len(present), width)]
        )

    def notes(self, values: Floats, stderr: Floats) -> Notes:
        notes: list[Any] = [None] * len(self.context.players)
        no_error = math.nan if np.isnan(stderr).all() else 0.0
        for text, position, own in zip(self.texts, self._positions, self._own, strict=True):
            found = [*zip(text.parts, values[own].tolist(), stderr[own].tolist(), strict=True)]
            found += [(span, 0.0, no_error) for span in text.unread]
            notes[self.context.players.of_position[position]] = [
                {"start": start, "end": end, "attribution": value + 0.0, "stderr": error}
                for (start, end), value, error in sorted(found)
            ]
        return {"parts": notes}

    def values_in(self, attributions: list[dict[str, Any]]) -> Floats:
        names, by_name = self.context.players.names, {e["feature"]: e for e in attributions}
        values = [by_name[names[player]]["attribution"] for player in self.whole_players]
        for text, position in zip(self.texts, self._positions, strict=True):
            theirs = by_name[names[self.context.players.of_position[position]]]["parts"]
            for start, end in text.parts:
                values.append(
                    math.fsum(
                        part["attribution"]
                        * max(0, min(end, part["end"]) - max(start, part["start"]))
                        / (part["end"] - part["start"])
                        for part in theirs
                    )
                )
        return np.array(values)

    def _by_text(self, present: Bools, whole: Floats) -> Floats:
        rows, texts = np.tile(self._input, (len(present), 1)), dict[int, str]()
        rows[:, self.whole] = whole
        for text, position, own in zip(self.texts, self._positions, self._own, strict=True):
            if text.parts:
                written = text.written(present[:, own])
                rows[:, position] = codes = [*map(text_code, written)]
                texts.update(zip(codes, written, strict=True))
        model, units = self.context.model, self.context.units
        try:
            return model.with_texts(texts).score_rows(rows, units)
        except InvalidInput:
            if present.any(axis=1).all():
                raise
        try:  # a decoder can't run on no tokens, but a space is one
            spaced = {code: text or " " for code, text in texts.items()}
            return model.with_texts(spaced).score_rows(rows, units)
        except InvalidInput as error:
            raise InvalidInput(f"{_NO_WORDS} {error.detail}", code=error.code) from error


def _cut(
    context: Context, row: Floats, positions: list[int], masks: bool, most: int
) -> list[CutText]:
    """The row's texts at these positions."""
    reader, columns = context.model.predictor.words, context.profile.schema.columns
    texts = {
        at: column.display(float(row[at]), context.texts) or ""
        for at, column in enumerate(columns)
        if column.free_text
    }
    if context.has_rivals:
        rival = context.background[0].tolist()
        others = {at: columns[at].display(rival[at], context.texts) or "" for at in positions}
        return [EditedText.between(texts[at], other, most) for at, other in others.items()]
    windows = reader.windows([*texts.values()]) if reader else [(0, len(t)) for t in texts.values()]
    return [
        CutText.of(text, window, reader, masks=masks, most=most)
        for (at, text), window in zip(texts.items(), windows, strict=True)
        if at in positions
    ]
