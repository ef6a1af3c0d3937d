"""One pass over the records, in a worker, gives all that is asked of them. No model is called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, NotFound, WhyserveError
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Selection
from whyserve.engine.plan import Plan, Resolved
from whyserve.methods.drift import shifts_from
from whyserve.methods.drift.reference import Reference, RunningMoments
from whyserve.methods.evaluation.fairness import Fairness
from whyserve.methods.evaluation.observed import Reservoir, block_rows
from whyserve.methods.evaluation.performance import Performance
from whyserve.model.method import Importance, Measured
from whyserve.model.target import Target
from whyserve.monitoring.recorded import Basis, Recorded, blocks
from whyserve.registry.version import ModelVersion
from whyserve.service.work import Address


@dataclass(frozen=True)
class Explained:
    """Registered rows that drift is measured from, with what `Observed.explained` has of them."""

    rows: Floats
    explained: Floats
    may_be_training_rows: bool
    queries: Floats | None  # a ranker's, where they are known


@dataclass(frozen=True)
class Question:
    log: tuple[str | None, Path | None]  # its address
    version: Address
    selection: Selection
    basis: Basis | None
    outputs: tuple[int, ...]  # those that the basis explains
    methods: dict[str, Resolved]
    reference: Selection | Explained | None = None
    counts_reasons: bool = False
    other_versions: tuple[Address, ...] = ()  # whose performance is given too


class Traffic:
    """What is counted of every record, whatever else is asked."""

    def __init__(self, counts_reasons: bool = False) -> None:
        self._counts_reasons = counts_reasons
        self.rows = self.with_outcomes = self.with_attributions = 0
        self.served = self.served_differs = 0
        self.first = self.last = 0
        self.answers: Counter[float] = Counter()
        self.sizes: Any = 0.0  # (outputs, players): the sums of absolute attributions
        # By answer, code and feature. A code of None counts the rows that have any reason.
        self.reasons: Counter[tuple[float, str | None, str | None]] = Counter()
        self.first_reasons: Counter[tuple[float, str | None, str | None]] = Counter()

    def add(self, block: Recorded) -> None:
        assert block.times is not None
        self.first, self.last = self.first or int(block.times[0]), int(block.times[-1])
        self.rows += len(block)
        self.with_outcomes += int(np.count_nonzero(~np.isnan(block.truths)))
        self.served += len(block) - block.served_differs.count(None)
        self.served_differs += block.served_differs.count(True)
        answers = np.nan_to_num(block.answers, nan=-1).tolist()
        self.answers.update(answers)
        distinct = Counter(zip(answers, block.reasons, strict=True) if self._counts_reasons else ())
        for (answer, text), count in distinct.items():
            given = [(answer, code, feature) for code, feature in orjson.loads(text or "[]")]
            for key in [*given, (answer, None, None)] if given else ():
                self.reasons[key] += count
            self.first_reasons.update(dict.fromkeys(given[:1], count))
        if block.explained is not None:
            self.with_attributions += int(np.count_nonzero(~np.isnan(block.explained[:, 0, -1])))
            self.sizes = self.sizes + np.nansum(np.abs(block.explained[..., :-1]), axis=0)


def add_up(question: Question) -> tuple[Traffic, dict[str, Any]]:
    """The counts, and by method what it measured or the error that stopped it."""
    log, version = _open(*question.log), _read(question.version)
    traffic, found, sums = Traffic(question.counts_reasons), dict[str, Any](), dict[str, _Sums]()
    for name, resolved in question.methods.items():
        sums[name] = _SUMS[name](question, Plan(version, resolved), log)
    for block in blocks(log, version.profile, question.selection, question.basis):
        traffic.add(block)
        for name in list(sums):
            try:
                sums[name].add(block)
            except InvalidInput as error:
                found[name], _ = error, sums.pop(name)
    while sums:  # one at a time, to free each one's rows
        name, own = sums.popitem()
        try:
            found[name] = own.result()
        except WhyserveError as error:
            found[name] = error
    return traffic, found


@dataclass(frozen=True)
class _Sums:
    add: Callable[[Recorded], None]
    result: Callable[[], Measured | Importance]


def _performance(question: Question, plan: Plan, log: DecisionLog) -> _Sums:
    profile, options = plan.version.profile, plan.options
    sums = Performance(Target.of(profile), options.groupings(profile), options.every)  # type: ignore[attr-defined]

    def of_version(version: ModelVersion) -> list[dict[str, Any]]:
        # Its ranking metrics must have the same cut-off and gains, to stand beside these.
        alike = replace(version.profile, ranking=profile.ranking or version.profile.ranking)
        own, selection = Performance(Target.of(alike), [], None), question.selection
        for block in blocks(log, alike, selection.of_version(version.version), None):
            own.add(replace(block, times=None))
        with suppress(InvalidInput):  # none of its queries has an order to judge
            return own.result().entries if own.with_outcomes else []
        return []

    def result() -> Measured:
        if not sums.with_outcomes:
            raise NotFound(
                "None of these records has both an outcome and a score to hold it against. Send "
                "outcomes to POST /models/{id}/outcomes. If they were sent, register a decision, "
                "or record in units of probability."
                + " A ranker's records also need their query."
                * bool(profile.ranking),
                code="no_outcomes",
            )
        found = sums.result()
        others = {each.number: of_version(_read(each)) for each in question.other_versions}
        if any(others.values()):
            by_version = sorted((others | {plan.version.version: found.entries[:1]}).items())
            found.entries.extend(
                entry | {"by": "version", "value": at} for at, own in by_version for entry in own
            )
        return found

    return _Sums(sums.add, result)


def _fairness(question: Question, plan: Plan, log: DecisionLog) -> _Sums:
    profile, options = plan.version.profile, plan.options
    target, scope = Target.of(profile), plan.scope
    sums = Fairness(target, scope, options.groupings(profile))  # type: ignore[attr-defined]
    own = [at for at, output in enumerate(question.outputs) if output == target.output]

    def add(block: Recorded) -> None:
        has_own = block.explained is not None and own
        sums.add(replace(block, explained=block.explained[:, own] if has_own else None))  # type: ignore[index]

    return _Sums(add, lambda: sums.result(options.reference, options.favorable))  # type: ignore[attr-defined]


def _drift(question: Question, plan: Plan, log: DecisionLog) -> _Sums:
    """The means are of every row. The columns' distributions are taken from a large sample."""
    profile, width = plan.version.profile, plan.version.profile.schema.width
    moments, sample = RunningMoments(), Reservoir(block_rows(width))

    def with_queries(block: Recorded) -> Floats:
        """The rows' values, and then one more column."""
        queries = np.full(len(block), np.nan) if block.queries is None else block.queries
        return np.column_stack([block.values, queries])

    def add(block: Recorded) -> None:
        assert block.explained is not None
        known = ~np.isnan(block.explained[:, 0, -1])
        rows = with_queries(block)[known]
        moments.add(block.explained[known], rows[:, -1])
        sample.add(rows)

    def result() -> Importance:
        given = question.reference
        given = recorded(given) if isinstance(given, Selection) else given
        if given is None or min(moments.count, len(given.rows)) < 2:
            raise NotFound(
                "Drift needs two records in this period, and two rows to compare them with, that "
                "were all explained in the same way.",
                code="no_decisions",
            )
        pieces = [(slice(None), given.explained)]
        reference = Reference(plan.scope, given.rows, len(question.outputs), pieces, given.queries)
        outputs = np.array(question.outputs)
        return shifts_from(
            reference,
            plan.scope,
            moments.result(),
            sample.rows[:, :-1],
            sample.rows[:, -1],
            outputs,
            lambda: given.may_be_training_rows,
        )

    def recorded(selection: Selection) -> Explained | None:
        assert question.basis
        shape = (question.basis.outputs, question.basis.players + 1)
        chosen = Reservoir(block_rows(width + shape[0] * shape[1]))
        for block in blocks(log, profile, selection, question.basis):
            assert block.explained is not None
            both = np.hstack([with_queries(block), block.explained.reshape(len(block), -1)])
            chosen.add(both[~np.isnan(both[:, -1])])
        if not len(chosen.rows):
            return None
        rows, queries, explained = np.hsplit(chosen.rows, [width, width + 1])
        return Explained(rows, explained.reshape(-1, *shape), False, queries[:, 0])

    return _Sums(add, result)


_SUMS = {"performance": _performance, "fairness": _fairness, "drift": _drift}
_open = cache(DecisionLog)


def _read(address: Address) -> ModelVersion:
    model_id, number, place, _ = address
    return ModelVersion.read(model_id, number, Path(place.folder), place.source)
