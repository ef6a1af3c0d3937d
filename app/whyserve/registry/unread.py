"""Find the columns that a model is given but doesn't read, so that their values are never stored.

That predictions don't change with a column is no evidence: it may have zero weight, or matter in
rare rows. A column is unread if a library's fitted step drops it, or if the user's code runs to
the same answers without once looking at its values. In that second case the served model gets a
sealed column too, so a rule that no trial reached raises an error, and gives no wrong answer.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.cached import cached_property
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.formats.base import Format
from whyserve.formats.layout import Layout
from whyserve.formats.library_settings import under
from whyserve.formats.reference import Answers, rows_apart
from whyserve.formats.tabular.pipeline import unwrap
from whyserve.formats.tabular.selection import inputs_read
from whyserve.model.spec import Spec

_FIRST_ROWS, _TRIAL_ROWS = 16, 512
_MOST_TRIALS = 200
_TAKE_ANY_FRAME = ("function", "sklearn", "statsmodels")  # a bare booster reads all that it takes

# Whether the model does without these columns, and those of them that it was seen to read.
Trial = Callable[[list[int]], tuple[bool, set[int]]]


def columns_named_in(spec: Spec) -> set[str]:
    """The columns that a spec asks to have stored, whether or not the model reads them."""
    lists = [spec.keep_columns, spec.categorical, spec.free_text, list(spec.reasons)]
    lists += [spec.actions.linked_columns] if spec.actions else []
    lists += [[spec.offset.column]] if spec.offset else []
    return {
        name for names in (*lists, *spec.groups.values(), *spec.derived.values()) for name in names
    }


def mark_unread(
    format_: Format,
    model: Any,
    spec: Spec,
    schema: Schema,
    layout: Layout,
    rows: Floats,
    checked: Ints,
) -> Schema:
    """The schema with `Column.unread` set. `rows` is all the data, and `checked` its sample."""
    if schema.tensor_shape:
        return schema
    trials = _Trials(partial(format_.own_answers, model, spec=spec), schema, layout, rows, checked)
    named = columns_named_in(spec)
    # Identifiers go first, as the trials may run out, and they are seldom fractions.
    order = sorted(range(schema.width), key=lambda at: schema.columns[at].kind == "number")
    candidates = [at for at in order if schema.names[at] not in named]

    dropped = _dropped_names(format_, model, schema)
    blank = _passing([at for at in candidates if schema.names[at] in dropped], trials.blanking)
    sealed: list[int] = []
    if layout.container == "frame" and (format_.name in _TAKE_ANY_FRAME or len(unwrap(model)) > 1):
        # A constant column tells of no one, and no trial could show its effect.
        varies = (np.fmin.reduce(rows) < np.fmax.reduce(rows)) & ~np.isin(range(len(order)), blank)
        sealed = _passing([at for at in candidates if varies[at]], trials.sealing)
    return _marked(_marked(schema, blank, "blank"), sealed, "sealed")


def blanked(schema: Schema, rows: Floats) -> Floats:
    """Canonical rows as this schema would have parsed them."""
    is_unread = [column.unread is not None for column in schema.columns]
    return np.where(is_unread, 0.0, rows) if any(is_unread) else rows


def _dropped_names(format_: Format, model: Any, schema: Schema) -> set[str]:
    if (read := inputs_read(_owner(model))) is None:
        return set()
    names = format_.column_names(model) or schema.names
    return {name for at, name in enumerate(names) if at not in read}


def _owner(model: Any) -> Any:
    """The estimator itself, where one of its methods is registered as a function."""
    is_method = getattr(model, "__name__", "") in ("predict", "predict_proba", "decision_function")
    return getattr(model, "__self__", model) if is_method else model


def _marked(schema: Schema, positions: list[int], how: Literal["blank", "sealed"]) -> Schema:
    columns = list(schema.columns)
    for at in positions:
        columns[at] = columns[at].as_unread(how)
    return replace(schema, columns=tuple(columns)) if positions else schema


def _passing(candidates: list[int], trial: Trial) -> list[int]:
    """Those that pass the trial together. A group that fails for no known reason is halved."""
    passed: list[int] = []
    pending = [candidates]
    for _ in range(_MOST_TRIALS):
        if not (pending := [group for group in pending if group]):
            break
        group = pending.pop()
        passes, read = trial(passed + group)
        if passes:
            passed += group
        elif read.intersection(group):
            pending.append([at for at in group if at not in read])
        elif len(group) > 1:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]
    return passed


class _Trials:
    """Calls the user's own object with some columns withheld, and compares its answers."""

    def __init__(
        self,
        answer: Callable[[Any], Answers],
        schema: Schema,
        layout: Layout,
        rows: Floats,
        checked: Ints,
    ) -> None:
        self._answer, self._schema, self._layout = answer, schema, layout
        self._rows, self._checked = rows, checked
        # By the number of the batch.
        self._columns: dict[int, dict[Any, pd.Series[Any]]] = {}
        self._expected: dict[int, Answers | None] = {}

    def blanking(self, positions: list[int]) -> tuple[bool, set[int]]:
        """The steps drop these columns, but may first refuse the placeholder."""
        rows, schema = self._rows[self._checked], _marked(self._schema, positions, "blank")
        layout = self._layout.for_schema(schema)
        given = self._answers(partial(layout.table, schema, blanked(schema, rows)))
        return self._agrees(1, rows, given), set()

    def sealing(self, positions: list[int]) -> tuple[bool, set[int]]:
        read: set[int] = set()
        for number, rows in enumerate(self._batches()):
            given = self._answers(partial(self._watched, number, rows, set(positions), read))
            if read or (not given and number < 2) or not self._agrees(number, rows, given):
                return False, read
        return True, read

    def _batches(self) -> Iterator[Floats]:
        yield self._rows[self._checked[:_FIRST_ROWS]]  # which settles most columns
        yield self._rows[self._checked]
        yield from self._unusual

    @cached_property
    def _unusual(self) -> list[Floats]:
        """Mixes of each column's distinct values, of its ends, of values past those, and NaN."""
        rng, rows = np.random.default_rng(0), self._rows
        distinct = [rng.permutation(np.unique(column)) for column in rows.T]
        mixed = np.column_stack([np.resize(values, _TRIAL_ROWS) for values in distinct])
        mixed = rng.permuted(mixed, axis=0)
        low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
        is_low, some = rng.random(mixed.shape) < 0.5, rng.random(mixed.shape) < 0.5
        ends = np.where(is_low, low, high)
        beyond = ends + np.where(is_low, -100, 100) * (high - low) * ~self._schema.discrete
        return [mixed, *(np.where(some, odd, mixed) for odd in (ends, beyond, np.nan))]

    def _watched(
        self, number: int, rows: Floats, positions: set[int], read: set[int]
    ) -> pd.DataFrame:
        from whyserve.core.sealed import SealedArray

        if number not in self._columns:
            self._columns[number] = dict(self._layout.table(self._schema, rows).items())
        columns = {
            name: SealedArray(column.array, partial(read.add, at)) if at in positions else column
            for at, (name, column) in enumerate(self._columns[number].items())
        }
        return pd.DataFrame(columns)

    def _agrees(self, number: int, rows: Floats, given: Answers | None) -> bool:
        """Whether these are the answers with all columns, unless the model refuses the rows."""
        if number not in self._expected:
            self._expected[number] = self._answers(partial(self._layout.table, self._schema, rows))
        expected = self._expected[number] or {}
        return all(
            given and given[raw].shape == own.shape and not rows_apart(given[raw], own).any()
            for raw, own in expected.items()
        )

    def _answers(self, table: Callable[[], Any]) -> Answers | None:
        try:
            with warnings.catch_warnings(action="ignore"), under(self._layout.settings):
                return self._answer(table())
        except Exception:
            return None
