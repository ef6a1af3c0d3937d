"""Turn canonical rows into the final estimator's inputs, without the steps' overhead."""

from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.core.batch import NO_TEXTS, Batch, Texts
from whyserve.core.columns import LARGEST_FLOAT32, Column
from whyserve.core.errors import Unsupported
from whyserve.formats.tabular.arithmetic import Arithmetic, TracedColumn
from whyserve.formats.tabular.derived import Declarations
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.lookup import Lookup
from whyserve.formats.tabular.pipeline import Steps
from whyserve.formats.tabular.tracing import StepTracer
from whyserve.formats.tabular.trials import comparable, trial_rows
from whyserve.structure.encoding import Encoding, Mixing, Predict, Probe, Recipe

MAX_ENCODED_COLUMNS = 10_000  # encoded rows are dense, and a background must fit in memory
_MAX_RECORDED_CELLS = 2**21


class Encoder:
    """Arithmetic and look-ups serve the kinds of value that the model is known to accept.

    Any other row goes through the steps themselves, which encode it or refuse it.
    """

    def __init__(
        self, steps: Steps, final: FinalEstimator, example: Floats, declarations: Declarations
    ) -> None:
        self._steps, self._final, self._example = steps, final, example
        tracer = StepTracer(declarations)
        traces, self._probe = _trace(tracer, steps, final, example)
        if self._probe:  # only the user's own code is worth a harder try
            tracer = StepTracer(declarations)
            traces, self._probe = _trace(tracer, steps, final, trial_rows(steps, example))
        declarations.check_names()
        self.source = np.array([traced.source for traced in traces], dtype=np.intp)
        self._reads = tuple(traced.reads for traced in traces)
        self.mixer = tracer.mixer if any(traced.others for traced in traces) else None
        self._takes_missing: Any = np.zeros(len(traces), dtype=bool)
        self._takes_missing = np.isnan(self._by_steps(example)).any(axis=0)
        self.is_compiled = not (self._probe or self.mixer) and self._compile(tracer, traces)
        self._recipes = tuple(
            Recipe(None, tuple(tracer.looked_up.get(traced.source, ())))
            if traced.operations is None
            else Recipe((*traced.operations, *final.missing_operations()))
            for traced in (traces if self.is_compiled else ())
        )

    def encoding(self, predict: Predict) -> Encoding:
        probes = (self._probe,) if self._probe else ()
        if not (combinations := self._final.combinations()):
            mixing = (Mixing(self.transform, self._reads),) if self.mixer else ()
            return Encoding(self.transform, self.source, predict, mixing, probes, self._recipes)
        combine = combinations.reader(range(len(combinations.inputs)), combinations.inputs)

        def transform(batch: Batch) -> Floats:
            inputs = self.transform(batch)
            return np.hstack([inputs, combine(inputs.T).T])

        part = Mixing(self.transform, self._reads, combinations)
        source = np.array([reads[0] for reads in part.all_reads], dtype=np.intp)
        return Encoding(transform, source, predict, (part,), probes)

    def _compile(self, tracer: StepTracer, traces: list[TracedColumn]) -> bool:
        rows, encoded = self._record(tracer.looked_up)
        self._refuses_missing = ~np.isnan(rows).any(axis=0)
        self._arithmetic = Arithmetic(traces)
        self._lookup = None
        if tracer.looked_up:
            places = np.flatnonzero([traced.operations is None for traced in traces])
            columns = np.array(sorted(tracer.looked_up))
            self._lookup = Lookup(columns, places, self.source, rows, encoded)
        # A release of scikit-learn may round differently, and trees notice the last bit.
        return np.array_equal(self._quickly(rows)[0], encoded, equal_nan=True)

    def transform(self, batch: Batch) -> Floats:
        rows = batch.values
        if not self.is_compiled:
            return self._final.with_missing(self._by_steps(rows, batch.texts))
        encoded, unsure = self._quickly(rows)
        if unsure is not None:
            encoded[unsure] = self._by_steps(rows[unsure], batch.texts)
        return self._final.with_missing(encoded)

    def _quickly(self, rows: Floats) -> tuple[Floats, Bools | None]:
        encoded = np.empty((len(rows), len(self.source)))
        with np.errstate(all="ignore"):
            self._arithmetic.write(rows, encoded)
        missing = np.isnan(rows)
        doubts = [missing & self._refuses_missing]
        if self._lookup:
            doubts.append(self._lookup.write(rows, encoded))
        if (odd := _odd(encoded)).any():
            doubts.append(odd & ~missing.take(self.source, axis=1))
        if not any(map(np.count_nonzero, doubts)):
            return encoded, None
        return encoded, np.count_nonzero(np.hstack(doubts), axis=1) > 0

    def _by_steps(self, rows: Floats, texts: Texts = NO_TEXTS) -> Floats:
        encoded = np.empty((len(rows), len(self.source)))
        for batch in batches(len(rows), len(self.source)):
            inputs = self._steps.with_texts(texts).run(rows[batch])
            encoded[batch] = self._final.coded(inputs)
            # The quick predictions don't validate, so ask now.
            if (_odd(encoded[batch]) & ~(np.isnan(encoded[batch]) & self._takes_missing)).any():
                self._final.scores(inputs, raw=self._final.has_raw)
        return encoded

    def _record(self, looked_up: dict[int, list[Any]]) -> tuple[Floats, Floats]:
        """Rows with each known category and accepted missing value, and their encoding."""
        example, schema = self._example, self._steps.schema
        trials = [np.full((1, schema.width), np.nan)]
        values = {at: _values(schema.columns[at], known) for at, known in looked_up.items()}
        if values := {at: each for at, each in values.items() if each}:
            count = min(max(map(len, values.values())), _MAX_RECORDED_CELLS // len(self.source))
            trials.append(example[np.arange(count) % len(example)])
            for at, each in values.items():
                trials[-1][:, at] = np.resize(each, count)
            trials.append(example[:1].copy())
            trials[-1][:, list(values)] = np.nan
        recorded = [(example, self._by_steps(example))]
        for rows in trials:
            with suppress(Exception):
                recorded.append((rows, self._by_steps(rows)))
        all_rows, encoded = zip(*recorded, strict=True)
        return np.concatenate(all_rows), np.concatenate(encoded)


def _trace(
    tracer: StepTracer, steps: Steps, final: FinalEstimator, example: Floats
) -> tuple[list[TracedColumn], Probe | None]:
    traces = [
        TracedColumn(at, None if column.kind in ("text", "datetime") else ())
        for at, column in enumerate(steps.schema.columns)
    ]
    table, probe = steps.table(example), None
    for done, step in enumerate(steps.transformers, start=1):
        probed = len(tracer.probed)
        table, traces = tracer.through([step], table, traces)
        if len(tracer.probed) > probed:  # later steps are known, and need not run in a check
            probe = _probe(replace(steps, transformers=steps.transformers[:done]), tracer, traces)
    if len(traces) > MAX_ENCODED_COLUMNS:
        raise Unsupported(f"its steps make more than {MAX_ENCODED_COLUMNS:,} columns")
    traces = [
        tracer.look_up(traced, final.labels.get(at, ()))
        if final.is_category(at) or traced.operations is None
        else traced
        for at, traced in enumerate(traces)
    ]
    return traces, probe


def _probe(steps: Steps, tracer: StepTracer, traces: list[TracedColumn]) -> Probe:
    suspects = {at for traced in tracer.probed for at in traced.reads}
    reads = tuple(traced.reads for traced in traces)
    return Probe(
        lambda batch: comparable(steps.with_texts(batch.texts).run(batch.values)),
        reads,
        tuple(sorted(suspects)),
    )


def _values(column: Column, known: list[Any]) -> list[float]:
    """The canonical values of a column that are worth recording."""
    if column.kind == "boolean":
        return [0.0, 1.0]
    if column.kind in ("text", "datetime"):
        return list(column.codes.values())
    numbers = {float(value) for value in known if isinstance(value, Real)}
    return sorted(filter(np.isfinite, numbers | set(column.codes.values())))


def _odd(encoded: Floats) -> Bools:
    """Missing values, and values too large for the float32 of most tree libraries."""
    return ~(np.abs(encoded) <= LARGEST_FLOAT32)
