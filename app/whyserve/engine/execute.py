"""Run a plan's method on a loaded model: a batch in, arrays out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.inputs import Metadata
from whyserve.engine.plan import Plan
from whyserve.engine.reasons import with_grounds
from whyserve.methods.running import run_dataset, run_rows
from whyserve.model.method import Context, RowMethod
from whyserve.registry.loading import LoadedModel
from whyserve.results.answers import NO_ANSWERS, Answers
from whyserve.results.kind import DatasetKind, RowKind

_FAULTS_OF_A_ROW = ("model_refused_input", "non_finite_prediction", "non_finite_attribution")


class Computed(NamedTuple):
    answers: Answers  # for the rows that the model didn't refuse
    refused: dict[int, InvalidInput]  # by position in the batch
    evaluations: int  # rows that the model scored


def execute(
    loaded: LoadedModel,
    plan: Plan,
    batch: Batch,
    labels: Floats | None = None,
    skip: bool = False,
    metadata: list[Metadata] | None = None,
) -> Computed:
    """One answer for each row or, from a dataset method, one for them all.

    Without `skip`, the work stops at the first row that the model refuses. `labels` and `metadata`
    are for a dataset method.
    """
    with computing(loaded, plan, batch) as context:
        before, refused = context.model.evaluations, dict[int, InvalidInput]()
        if isinstance(kind := plan.kind, DatasetKind):
            named = None if plan.resolved.outputs is None else np.array(plan.resolved.outputs)
            context = replace(context, metadata=metadata, sample_queries=plan.version.rows.queries)
            found = run_dataset(context, plan.method, plan.options, batch, labels, named)
            answers = kind.answers(context, batch, found)
        else:
            answers = _answer_rows(context, plan, batch, 0, refused, skip)
        return Computed(answers, refused, context.model.evaluations - before)


def _answer_rows(
    context: Context,
    plan: Plan,
    batch: Batch,
    first: int,
    refused: dict[int, InvalidInput],
    skip: bool,
) -> Answers:
    """A batch that the model refuses is halved until the rows at fault are found."""
    if refused and not skip:
        return NO_ANSWERS
    try:
        outputs = outputs_of(context, plan, batch.values)
        if batch.rivals is None:
            return _answers(context, plan, batch, outputs)
        return _answers_against(context, plan, replace(batch, rivals=None), batch.rivals, outputs)
    except InvalidInput as error:
        if error.code not in _FAULTS_OF_A_ROW:
            raise
        if len(batch) == 1:
            refused[first] = error
            return NO_ANSWERS
    half = len(batch) // 2
    halves = {first: batch.take(slice(half)), first + half: batch.take(slice(half, None))}
    return Answers.concat(
        [_answer_rows(context, plan, rows, at, refused, skip) for at, rows in halves.items()]
    )


def _answers(context: Context, plan: Plan, batch: Batch, outputs: Ints) -> Answers:
    assert isinstance(plan.kind, RowKind)
    found = run_rows(context, plan.method, plan.options, batch, outputs)
    answers = plan.kind.answers(context, plan.method, batch, outputs, found)
    return with_grounds(context, plan, batch, answers) if plan.resolved.reasons else answers


def _answers_against(
    context: Context, plan: Plan, batch: Batch, rivals: Batch, outputs: Ints
) -> Answers:
    """Rows that have the same rival are explained together, with it as their background."""
    assert isinstance(plan.kind, RowKind)
    if isinstance(plan.method, RowMethod) and not plan.resolved.reasons:
        found = plan.method.explain_pairs(context.with_texts(rivals.texts), batch, rivals, outputs)
        if found:
            return plan.kind.answers(context, plan.method, batch, outputs, found)
    groups = defaultdict[bytes, list[int]](list)
    for at, rival in enumerate(rivals.digests):
        groups[rival].append(at)
    answers = [
        _answers(context.against(rivals.take(rows[:1])), plan, batch.take(rows), outputs[rows])
        for rows in groups.values()
    ]
    return Answers.concat(answers).take(np.argsort(np.concatenate([*groups.values()])))


def outputs_of(context: Context, plan: Plan, rows: Floats) -> Ints:
    """The outputs to explain for each row, shape (rows, k)."""
    if (outputs := plan.resolved.outputs) is not None:
        return np.full((len(rows), len(outputs)), outputs, dtype=np.intp)
    return context.model.score_rows(rows, context.profile.units[0]).argmax(axis=1)[:, None]


@contextmanager
def computing(loaded: LoadedModel, plan: Plan, batch: Batch | None = None) -> Iterator[Context]:
    """The context for a plan's work. A remote model must be unchanged before and after it."""
    loaded.require(plan.method, plan.scope)
    if plan.version.profile.remote:
        loaded.check_unchanged()
    yield _context(loaded, plan, batch)
    if plan.version.profile.remote:
        loaded.check_unchanged()


def current_scores(loaded: LoadedModel, plan: Plan, batch: Batch) -> Floats | None:
    """What a model predicts for the rows now, shape (rows, outputs); None if it refuses one."""
    loaded.check_unchanged()
    context = _context(loaded, plan, batch)
    try:
        return context.model.score_rows(batch.values, context.profile.units[0])
    except InvalidInput:
        return None


def prepare(loaded: LoadedModel, plan: Plan) -> None:
    """Build what the plan's method needs, ahead of its first rows."""
    with computing(loaded, plan) as context:
        plan.method.prepare(context)


def _context(loaded: LoadedModel, plan: Plan, batch: Batch | None) -> Context:
    context = loaded.context(plan.scope, plan.scope_key, plan.scope.by_default)
    for rows in (plan.resolved.background, batch):
        if isinstance(rows, Batch):
            context = context.unpack(rows)[0]
    return context
