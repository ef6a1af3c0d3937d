"""Score a text's masks from its words' counts, where a bag of single words reads it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.formats.tabular.pipeline import is_stock


def is_bag_of_words(step: Any) -> bool:
    """Longer n-grams are not: removing a word makes new ones."""
    is_counter = is_stock(step, "sklearn", "CountVectorizer") and step.input == "content"
    return is_counter and step.analyzer == "word" and tuple(step.ngram_range) == (1, 1)


def mask_vectors(vectorizer: Any, words: Sequence[str], rest: str) -> Callable[[Bools], Any]:
    """What the vectorizer gives for the rest of the text with some of its words."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import CountVectorizer

    counts = CountVectorizer.transform(vectorizer, [*words, rest])
    used = np.unique(counts.indices)
    each = counts[:, used].astype(np.float32).toarray()

    def vectors(masks: Bools) -> Any:
        totals: Floats = masks.astype(np.float32) @ each[:-1] + each[-1]
        held = totals > 0
        values = (np.ones(held.sum()) if vectorizer.binary else totals[held]).astype(counts.dtype)
        starts = np.concatenate([[0], held.sum(axis=1).cumsum()])
        columns = np.broadcast_to(used, held.shape)[held]
        matrix = csr_matrix((values, columns, starts), (len(masks), counts.shape[1]))
        return (
            vectorizer._tfidf.transform(matrix, copy=False)
            if hasattr(vectorizer, "_tfidf")
            else matrix
        )

    return vectors
