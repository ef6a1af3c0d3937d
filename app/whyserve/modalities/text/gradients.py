"""A text as a transformer's token embeddings. A word gets what its tokens get."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.modalities.differentiable import Differentiable, GradientView
from whyserve.modalities.text.mask import WordsOfRow
from whyserve.model.media import Span
from whyserve.model.method import Attribution, Context

_EVERY_WORD = 10**9
_WORD_VALUES = 400


class EmbeddingView(GradientView):
    def reference(self) -> str:
        return "mask tokens in the words' places, or zeros if there is none"

    def unsupported_reason(self) -> str | None:
        reason = super().unsupported_reason()
        if not reason and len(self.scope.players) < self.scope.profile.schema.width:
            return "it explains words, so the texts can't be grouped"
        return reason

    def values_per_output(self) -> int:
        return _WORD_VALUES

    def split(
        self, context: Context, rows: Floats, k: int, given: Batch | None
    ) -> Iterator[Differentiable]:
        return (_embedded(context, row) for row in rows)


def _embedded(context: Context, row: Floats) -> Differentiable:
    from whyserve.gradients.autograd.backend import AutogradBackend

    model = context.model
    assert model.predictor.words is not None
    predictions = model.score_rows(row[None], context.units)
    words = WordsOfRow(context, row, "remove", _EVERY_WORD)
    embedded = model.predictor.words.embed([text.text for text in words.texts])
    by_text = zip(embedded.spans, words.texts, strict=True)
    overlap = np.hstack([_overlap(tokens, text.parts) for tokens, text in by_text])
    shares = overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1)
    # As when words are removed, punctuation and special tokens stay where they are.
    baseline, stays = embedded.baseline.clone(), np.flatnonzero(~shares.any(axis=1)).tolist()
    baseline[stays] = embedded.input[stays]

    def pool(found: Attribution) -> Attribution:
        by_word = replace(found, values=found.values.sum(axis=3) @ shares)
        return replace(words.pool(by_word), stderr=None)

    forward = partial(embedded.forward, units=context.units)
    # A network that normalizes its embeddings makes nearly all its change right next to zeros.
    crowding = 1 if embedded.baseline.any() else 3
    backend = AutogradBackend(forward, embedded.input, [baseline], model.count, crowding)
    return Differentiable(backend, predictions, pool)


def _overlap(tokens: Sequence[Span], words: Sequence[Span]) -> Ints:
    """The characters that each token has in common with each word, shape (tokens, words)."""
    rows, columns = (np.array(each, np.int32).reshape(-1, 2) for each in (tokens, words))
    ends = np.minimum(rows[:, 1:], columns[:, 1])
    return (ends - np.maximum(rows[:, :1], columns[:, 0])).clip(0)
