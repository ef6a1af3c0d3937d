"""Score a text's masks from its words' counts, where a bag of single words reads it."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats

# Patterns that find each run of word characters by itself, as the default one does.
_RUNS = re.compile(r"(\(\?u\))?(\\b)?(\\w)+(\+|\{\d+,\})(\\b)?")
_IN_RUN = re.compile(r"\w")


def counts_add_up(step: Any, pieces: Any) -> bool:
    """Whether a text's counts are those of its pieces, whichever of its parts are removed.

    `pieces` is as `CutText.pieces`. Two pieces that may meet must not make one run, as words
    do in a script that has no spaces.
    """
    if not _is_plain(step) or "Σ" in "".join(pieces[1]):  # its lower case depends on what follows
        return False
    prepare, may_end_in_run = step.build_preprocessor(), False
    for at, (absent, present) in enumerate(pieces.T.tolist()):
        if at % 2 and absent.strip():
            return False
        forms = [prepare(absent), prepare(present)]
        if may_end_in_run and any(map(_IN_RUN.match, forms)):
            return False
        may_end_in_run = any(_IN_RUN.match(form[-1]) if form else may_end_in_run for form in forms)
    return True


def _is_plain(step: Any) -> bool:
    """Whether it counts single words, with no code of the user's. That may read across words,
    and so do longer n-grams.
    """
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    if type(step) not in (CountVectorizer, TfidfVectorizer):
        return False
    has_code = any(callable(value) for name, value in vars(step).items() if name != "dtype")
    counts = step.input, step.analyzer, tuple(step.ngram_range)
    finds_runs = _RUNS.fullmatch(str(step.token_pattern))
    return not has_code and counts == ("content", "word", (1, 1)) and bool(finds_runs)


def mask_vectors(
    vectorizer: Any, parts: Sequence[str], rest: str
) -> tuple[Bools, Callable[[Bools], Any]]:
    """Which parts the vectorizer reads, and what it gives for the rest with some of those."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import CountVectorizer

    counts = CountVectorizer.transform(vectorizer, [*parts, rest])
    used, are_read = np.unique(counts.indices), np.diff(counts.indptr)[:-1] > 0
    each = counts[np.append(are_read, True)][:, used].astype(np.float32).toarray()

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

    return are_read, vectors
