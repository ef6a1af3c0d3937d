"""A language model as a predictor: its prediction is the log-probability of an answer."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import orjson

from whyserve.core.arrays import Floats, digest
from whyserve.core.batch import Batch, Texts
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.model.media import MediaProfile
from whyserve.model.predictor import Predictor

ANSWER, SOURCES = "answer", "sources"
USUAL_ANSWER_TOKENS = 256  # the most that are generated, unless the model's owner says otherwise
SCHEMA = Schema(
    (
        Column("question", "text", "object", ("",), open_ended=True),
        Column(SOURCES, "texts", "object", open_ended=True),
        Column(ANSWER, "text", "object", ("",), open_ended=True),
    )
)

# From choices of sources, to the log-probability of each piece of one answer: (choices, pieces).
Scorer = Callable[[Iterable[Sequence[str]]], Floats]


class Query(NamedTuple):
    """One instance."""

    question: str
    sources: list[str]
    answer: str | None

    @property
    def key(self) -> str:
        return digest(orjson.dumps([self.question, self.sources])).hex()


PROBE = Query(" Why? ", [" A café,\tno. 2 {x}\n", "It is."], "It is so. No one knows why.")


class Generated(NamedTuple):
    text: str
    is_cut: bool  # whether it ended at the limit on tokens, and not by itself


class LanguageModel(Predictor):
    """A format implements `generate` and `scorer`."""

    media = MediaProfile(slow=True, no_gradients="it generates text")
    rounding = 1e-3

    def __init__(self, schema: Schema, stored_answers: dict[str, str]) -> None:
        """`stored_answers` are from `answers_for`, at registration."""
        super().__init__(schema, "generation", (ANSWER,), ("log_probability",))
        self._stored_answers = stored_answers

    @abstractmethod
    def generate(self, query: Query) -> Generated:
        """The greedy answer to the question, from all its sources."""

    @abstractmethod
    def scorer(self, query: Query, pieces: Sequence[str]) -> Scorer:
        """Scores the answer that these pieces make up, with the same tokens for any sources.

        A token belongs to the piece that it ends in. Choices that begin with the same sources are
        quickest side by side. It refuses a query that doesn't fit the model's window.
        """

    def predict(self, batch: Batch, units: Units) -> Floats:
        scores = np.zeros((len(batch), 1))
        for at, query in enumerate(queries_in(batch.values, self.texts_of(batch))):
            answer = query.answer or self._stored_answers.get(query.key)
            if answer := self.generate(query).text if answer is None else answer:
                scores[at] = self.scorer(query, [answer])([query.sources])
        return scores

    def texts_of(self, batch: Batch) -> Texts:
        return self.schema.with_texts(batch.texts).texts

    def answers_for(self, sample: Floats) -> dict[str, str]:
        """The answers that stored rows lack. Those rows are scored again at each check that the
        model is unchanged, where generating would be slow, and on a server not repeatable.
        """
        queries = queries_in(sample, self.schema.texts)
        return {query.key: self.generate(query).text for query in queries if query.answer is None}


def queries_in(rows: Floats, texts: Texts) -> Iterator[Query]:
    for row in rows.tolist():
        yield Query(*(c.display(cell, texts) for c, cell in zip(SCHEMA.columns, row, strict=True)))


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many tokens two sequences begin with in common."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def past_the_window(reason: str) -> InvalidInput:
    return InvalidInput(
        f"The question, its sources and the answer don't fit the model's window: {reason}. "
        "Nothing is cut, so send fewer or shorter sources.",
        code="model_refused_input",
    )
