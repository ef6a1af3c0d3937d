"""An answer's log-probability, as a game between its sources or their sentences."""

import math
from dataclasses import replace
from itertools import compress, groupby
from typing import Any, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import text_code
from whyserve.core.errors import InvalidInput
from whyserve.games.space import FeatureSpace
from whyserve.modalities.generation.sentences import sentences_in, trimmed
from whyserve.modalities.generation.support import UNSUPPORTED, is_supported
from whyserve.modalities.masker import Masker
from whyserve.modalities.parts import Notes, Parts
from whyserve.model.generation import ANSWER, LanguageModel, queries_in
from whyserve.model.media import Span
from whyserve.model.method import Attribution, Context, Options
from whyserve.structure.encoding import blaming_input

MAX_PARTS, MAX_SENTENCES = 1_000, 200
_USUAL_PARTS, _USUAL_SENTENCES = {"source": 16, "sentence": 64}, 16  # to plan work by
_CUT = (
    "The generated answer ended at the limit on its tokens, or of the model's window. What was "
    "written up to there is explained."
)


class SourceOptions(Options):
    parts: Literal["source", "sentence"] = Field(
        "source", description="What gets an attribution: each source, or each of their sentences."
    )
    per: Literal["answer", "sentence"] = Field(
        "answer", description="What gets an explanation: the answer, or each of its sentences."
    )


class SourceMasker(Masker):
    options = SourceOptions
    has_parts = True
    small_error = 0.5

    def mask(self, context: Context, row: Floats) -> Parts:
        return SourcesOfRow(context, row, self.chosen)

    def most_players(self) -> int:
        return _USUAL_PARTS[self.chosen.parts]

    def values_per_output(self) -> int:
        return MAX_PARTS * (_USUAL_SENTENCES if self.chosen.per == "sentence" else 1)

    def reference(self) -> str:
        return "the question with no sources"


class SourcesOfRow(Parts):
    """An absent part is left out of the prompt. The outputs of its space are the whole answer and
    then, if they are asked for, the answer's sentences, which all come from the same calls.
    """

    def __init__(self, context: Context, row: Floats, options: SourceOptions) -> None:
        model, (query,) = context.model.predictor, queries_in(row[None], context.texts)
        assert isinstance(model, LanguageModel)
        self._sources, self._by_sentence = query.sources, options.per == "sentence"
        self._parts = _parts_of(query.sources, by_sentence=options.parts == "sentence")
        self._is_generated, is_cut = query.answer is None, False
        self._answer = query.answer or ""
        if self._is_generated:
            self._answer, is_cut = blaming_input(model.generate, query)
        self._pieces = _pieces_of(self._answer, by_sentence=self._by_sentence)
        pieces = [self._answer[slice(*span)] for span in self._pieces]
        self._scorer = blaming_input(model.scorer, query, pieces)
        self._known: dict[bytes, Floats] = {}
        # A replay is given the generated answer, and must draw the same coalitions.
        answered = np.append(row[:-1], text_code(self._answer))
        super().__init__(context, answered, np.zeros(len(self._parts), np.intp))
        self.warnings = [_CUT] * is_cut

    @property
    def space(self) -> FeatureSpace:
        return replace(super().space, outputs=1 + self._by_sentence * len(self._pieces))

    def outputs(self, wanted: Ints) -> Ints:
        return np.arange(1 + self._by_sentence * len(self._pieces))

    def predict(self, present: Bools, whole: Floats) -> Floats:
        """No coalition is scored twice. In sorted order, neighbours share their first sources."""
        # Every method needs these two, and beside the others they cost next to nothing.
        ends = np.array([[False], [True]]).repeat(len(self._parts), axis=1)
        new = {mask.tobytes() for mask in (*ends, *present)} - self._known.keys()
        if keys := sorted(new, reverse=True):  # the longest first, in case it is refused
            self._known.update(zip(keys, self._scorer(map(self._written, keys)), strict=True))
            self.context.model.count(len(keys))
        scores = np.array([self._known[mask.tobytes()] for mask in present])
        total = scores.sum(axis=1, keepdims=True)
        return np.hstack([total, scores]) if self._by_sentence else total

    def notes(self, values: Floats, stderr: Floats) -> Notes:
        parts = []
        for (source, span), value, error in zip(self._parts, values, stderr, strict=True):
            is_whole = span == (0, len(self._sources[source]))
            start, end = span if is_whole else trimmed(self._sources[source], span)
            numbers = {"attribution": float(value) + 0.0, "stderr": float(error)}
            parts.append({"source": source, "start": start, "end": end} | numbers)
        return {"parts": [parts]}

    def pool(self, found: Attribution) -> Attribution:
        """One output, the whole answer, whose annotations hold all that is explained."""
        pooled = super().pool(found)
        assert found.base_value is not None
        assert pooled.stderr is not None
        explained = []
        for k, span in enumerate(self._pieces, start=self._by_sentence):
            start, end = trimmed(self._answer, span) if self._by_sentence else span
            prediction, base_value = found.prediction[0, k], found.base_value[0, k]
            explained.append(
                {
                    "output": f"sentence {k - 1}" if self._by_sentence else ANSWER,
                    "start": start,
                    "end": end,
                    "prediction": prediction,
                    "base_value": base_value,
                    "supported": is_supported(prediction, base_value, found.values[0, k]),
                    "diagnostics": found.diagnostics[0][k]
                    | {"rounding": self.context.model.predictor.rounding},
                    "attribution": pooled.values[0, k, 0],
                    "stderr": pooled.stderr[0, k, 0],
                    "parts": pooled.annotations[0][k]["parts"][0],
                }
            )
        flagged = [UNSUPPORTED[self._by_sentence]] * any(not e["supported"] for e in explained)
        notes: Notes = {
            "explained": [explained],
            ANSWER: [self._answer if self._is_generated else None],
        }
        return Attribution(
            pooled.values[:, :1],
            found.prediction[:, :1],
            found.base_value[:, :1],
            found.exact,
            pooled.stderr[:, :1],
            annotations=[[notes]],
            warnings=[[*pooled.warnings[0], *flagged]],
            sizes=np.abs(found.values[:, :1]).sum(axis=2),
        )

    def values_in(self, attributions: list[dict[str, Any]]) -> Floats:
        theirs = attributions[0]["parts"]
        return np.array(
            [
                math.fsum(part["attribution"] for part in theirs if part["source"] == source)
                for source, _ in self._parts
            ]
        )

    def _written(self, mask: bytes) -> list[str]:
        """What is left of the sources. One with no part left is not listed."""
        sources = []
        for source, kept in groupby(compress(self._parts, mask), lambda part: part[0]):
            text, spans = self._sources[source], [span for _, span in kept]
            left = "".join(text[start:end] for start, end in spans)
            sources.append(left if spans[-1][1] == len(text) else left.rstrip())
        return sources


def _parts_of(sources: list[str], *, by_sentence: bool) -> list[tuple[int, Span]]:
    parts = [
        (source, span)
        for source, text in enumerate(sources[: MAX_PARTS + 1])
        for span in (sentences_in(text) if by_sentence else [(0, len(text))])
    ]
    if len(parts) > MAX_PARTS:
        raise _refused(
            f"A row is limited to {MAX_PARTS:,} sources, or sentences of them. Explain by "
            "source, or join some."
        )
    return parts


def _pieces_of(answer: str, *, by_sentence: bool) -> list[Span]:
    if not answer:
        raise _refused("The model's own answer is empty, so there is nothing to explain.")
    if len(pieces := sentences_in(answer) if by_sentence else [(0, len(answer))]) > MAX_SENTENCES:
        raise _refused(f"An answer is explained in at most {MAX_SENTENCES} sentences.")
    return pieces


def _refused(detail: str) -> InvalidInput:
    return InvalidInput(detail, code="model_refused_input")
