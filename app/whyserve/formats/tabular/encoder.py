"""Turn canonical rows into the numbers that the head sees, without the steps' overhead."""

from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.core.checks import is_column_wise
from whyserve.core.columns import LARGEST_FLOAT32, Column
from whyserve.core.errors import InvalidInput, Unsupported
from whyserve.formats.tabular.arithmetic import Arithmetic, TracedColumn
from whyserve.formats.tabular.head import Head
from whyserve.formats.tabular.lookup import Lookup
from whyserve.formats.tabular.pipeline import Steps
from whyserve.formats.tabular.tracing import StepTracer

MAX_ENCODED_COLUMNS = 10_000  # encoded rows are dense, and a background must fit in memory
_MAX_RECORDED_CELLS = 2**21
_LEAST_TRIALS = 32


class Encoder:
    """Arithmetic and look-ups serve the kinds of value that the model is known to accept.

    Any other row goes through the steps themselves, which encode it or refuse it.
    """

    def __init__(self, steps: Steps, head: Head, example: Floats) -> None:
        self._steps, self._head, self._example = steps, head, example
        tracer = StepTracer()
        traces = _trace(tracer, steps, head, example)
        self._guessed = tracer.guessed
        self.source = np.array([traced.source for traced in traces], dtype=np.intp)
        rows, encoded = self._record(tracer.looked_up)
        self._refuses_gap = ~np.isnan(rows).any(axis=0)
        self._arithmetic = Arithmetic(traces)
        self._lookup = None
        if tracer.looked_up:
            places = np.flatnonzero([traced.operations is None for traced in traces])
            columns = np.array(sorted(tracer.looked_up))
            self._lookup = Lookup(columns, places, self.source, rows, encoded)
        # A release of scikit-learn may round differently, and trees notice the last bit.
        exact = np.array_equal(self._quickly(rows)[0], encoded, equal_nan=True)
        self.is_compiled = exact and not self._guessed

    def transform(self, rows: Floats) -> Floats:
        if not self.is_compiled:
            if self._guessed:
                self._confirm_guess(rows)
            return self._head.with_gaps(self._by_steps(rows))
        encoded, unsure = self._quickly(rows)
        if unsure is not None:
            encoded[unsure] = self._by_steps(rows[unsure])
        return self._head.with_gaps(encoded)

    def _quickly(self, rows: Floats) -> tuple[Floats, Bools | None]:
        encoded = np.empty((len(rows), len(self.source)))
        with np.errstate(all="ignore"):
            self._arithmetic.write(rows, encoded)
        gaps = np.isnan(rows)
        doubts = [gaps & self._refuses_gap]
        if self._lookup:
            doubts.append(self._lookup.write(rows, encoded))
        if (odd := _odd(encoded)).any():
            doubts.append(odd & ~gaps.take(self.source, axis=1))
        if not any(map(np.count_nonzero, doubts)):
            return encoded, None
        return encoded, np.count_nonzero(np.hstack(doubts), axis=1) > 0

    def _by_steps(self, rows: Floats) -> Floats:
        encoded = np.empty((len(rows), len(self.source)))
        for batch in batches(len(rows), len(self.source)):
            inputs = self._steps.run(rows[batch])
            encoded[batch] = self._head.coded(inputs)
            if _odd(encoded[batch]).any():  # the quick predictions don't validate, so ask now
                self._head.scores(inputs, raw=self._head.has_raw)
        return encoded

    def _record(self, looked_up: dict[int, list[Any]]) -> tuple[Floats, Floats]:
        """Rows with every known category and with gaps, where accepted, and their encoding."""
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

    def _confirm_guess(self, rows: Floats) -> None:
        """Trying the user's code showed how it treats the example, not how it treats these rows."""
        count = max(len(rows), _LEAST_TRIALS)
        tried, typical = (part[np.arange(count) % len(part)] for part in (rows, self._example))
        for batch in batches(count, 4 * len(self.source)):
            if not is_column_wise(self._by_steps, self.source, tried[batch], typical[batch]):
                raise InvalidInput(
                    "A step of the Pipeline mixes raw columns for these rows, which it never did "
                    "at registration. Register the model again with rows like these in its data.",
                    code="model_refused_input",
                )


def _trace(tracer: StepTracer, steps: Steps, head: Head, example: Floats) -> list[TracedColumn]:
    traces = [
        TracedColumn(at, None if column.kind in ("text", "datetime") else ())
        for at, column in enumerate(steps.schema.columns)
    ]
    _, traces = tracer.through(steps.transformers, steps.table(example), traces)
    if len(traces) > MAX_ENCODED_COLUMNS:
        raise Unsupported(f"its steps make more than {MAX_ENCODED_COLUMNS:,} columns")
    return [
        tracer.look_up(traced, head.labels.get(at, ()))
        if at in head.labels or traced.operations is None
        else traced
        for at, traced in enumerate(traces)
    ]


def _values(column: Column, known: list[Any]) -> list[float]:
    """The canonical values of a column that are worth recording."""
    if column.kind == "boolean":
        return [0.0, 1.0]
    if column.kind in ("text", "datetime"):
        return list(column.codes.values())
    numbers = {float(value) for value in known if isinstance(value, Real)}
    return sorted(filter(np.isfinite, numbers | set(column.codes.values())))


def _odd(encoded: Floats) -> Bools:
    """Gaps, and values too large for the float32 of most tree libraries."""
    return ~(np.abs(encoded) <= LARGEST_FLOAT32)
