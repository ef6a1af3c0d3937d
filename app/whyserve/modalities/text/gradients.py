"""A text as a transformer's token embeddings. A word gets what its tokens get."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.modalities.differentiable import Differentiable, GradientView
from whyserve.modalities.text.mask import WordsOfRow
from whyserve.model.method import Attribution, Context

_EVERY_WORD = 10**9
_WORD_VALUES = 400


class EmbeddingView(GradientView):
    def reference(self) -> str:
        return "mask tokens in the words' places, or zeros if there is none"

    def values_per_output(self) -> int:
        return _WORD_VALUES

    def split(
        self, context: Context, rows: Floats, k: int, given: Batch | None
    ) -> Iterator[Differentiable]:
        return (_embedded(context, row) for row in rows)


def _embedded(context: Context, row: Floats) -> Differentiable:
    from whyserve.gradients.autograd.backend import AutogradBackend

    model, column = context.model, context.profile.schema.columns[0]
    assert model.predictor.words is not None
    predictions = model.score_rows(row[None], context.units)
    words = WordsOfRow(context, row, "remove", _EVERY_WORD)
    embedded = model.predictor.words.embed(column.display(float(row[0]), context.texts) or "")
    spans, tokens = (np.reshape(each, (-1, 2)) for each in (words.spans_of(0), embedded.spans))
    overlap = np.minimum(tokens[:, 1:], spans[:, 1]) - np.maximum(tokens[:, :1], spans[:, 0])
    shares = overlap.clip(0) / np.maximum(overlap.clip(0).sum(axis=1, keepdims=True), 1)
    # As when words are removed, punctuation and special tokens stay where they are.
    baseline, stays = embedded.baseline.clone(), np.flatnonzero(~shares.any(axis=1)).tolist()
    baseline[stays] = embedded.input[stays]

    def pool(found: Attribution) -> Attribution:
        by_word = replace(found, values=found.values.sum(axis=3) @ shares)
        return replace(words.pool(by_word), stderr=None)

    forward = partial(embedded.forward, units=context.units)
    backend = AutogradBackend(forward, embedded.input, [baseline], model.count)
    return Differentiable(backend, predictions, pool)
