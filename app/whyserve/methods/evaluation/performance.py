"""How well the scores and answers match what happened: overall, by period and by cohort."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.pacing import checkpoint
from whyserve.core.periods import Period, short_moment
from whyserve.core.wording import counted
from whyserve.methods.evaluation import estimates
from whyserve.methods.evaluation.estimates import Estimate
from whyserve.methods.evaluation.groups import SMALL_GROUP, Grouping
from whyserve.methods.evaluation.observed import Observed
from whyserve.methods.importance.ranking import RANKING_METRICS, GradedQueries
from whyserve.model.method import Measured
from whyserve.model.target import Target

MAX_PERIODS = 1_000


def metrics_of(
    target: Target, scores: Floats, answers: Floats, truths: Floats, queries: Floats | None = None
) -> Iterator[tuple[str, Estimate]]:
    """The task's usual metrics, for rows that all have an outcome. The first is the main one."""
    has_scores = not np.isnan(scores).any()
    if target.profile.ranking:
        graded = GradedQueries(target.profile.ranking, queries, truths)
        yield from _by_query(graded, scores).items()
    elif target.kind == "number":
        errors = scores - truths
        yield "rmse", estimates.mean_loss(errors**2, 0.5)
        yield "mae", estimates.mean_loss(np.abs(errors))
        yield "r2", estimates.r2(errors, truths)
        yield "bias", estimates.mean(errors)
    elif target.kind == "classes":
        yield "accuracy", estimates.rate(answers == truths)
        recall, f1 = estimates.macro_averages(answers.astype(np.intp), truths.astype(np.intp))
        yield from {"balanced_accuracy": recall, "f1": f1}.items()
    else:
        positive, given = truths > 0, answers > 0
        if has_scores:
            yield "auc", estimates.auc(scores, positive)
        if has_scores and target.units == "probability":
            yield "log_loss", estimates.log_loss(np.where(positive, scores, 1 - scores))
            yield "brier", estimates.mean_loss((scores - positive) ** 2)
            yield "calibration_gap", estimates.calibration_gap(scores, positive)
        yield "accuracy", estimates.rate(given == positive)
        yield "precision", estimates.rate(positive, given)
        yield "recall", estimates.rate(given, positive)
        yield "f1", estimates.f1(given, positive)


def _by_query(graded: GradedQueries, scores: Floats) -> dict[str, Estimate]:
    return {name: estimates.mean_share(graded.measured(name, scores)) for name in RANKING_METRICS}


def is_judged(target: Target, block: Observed) -> Any:
    """Which rows have what the metrics need of the model."""
    if block.queries is not None:
        return ~np.isnan(block.scores + block.queries)
    return ~np.isnan(block.scores if target.kind == "number" else block.answers)


class Performance:
    """Keeps three numbers of each row with an outcome, and its time and groups.

    For a ranker, the row's query takes the place of its answer.
    """

    def __init__(self, target: Target, groupings: Sequence[Grouping], every: str | None) -> None:
        self._target, self._groupings, self._every = target, groupings, every
        self._kept: list[list[Any]] = []
        self.rows = self.with_outcomes = 0

    def add(self, block: Observed) -> None:
        known = ~np.isnan(block.truths) & is_judged(self._target, block)
        groups = [grouping.assign(block) for grouping in self._groupings]
        times = [] if block.times is None else [block.times]
        answers = block.answers if block.queries is None else block.queries
        columns = [block.scores, answers, block.truths, *groups, *times]
        self._kept.append([column[known] for column in columns])
        self.rows, self.with_outcomes = (
            self.rows + len(block),
            self.with_outcomes + int(known.sum()),
        )

    def result(self) -> Measured:
        """Needs at least one row with an outcome."""
        self._kept = [[np.concatenate(pieces) for pieces in zip(*self._kept, strict=True)]]
        numbers, rest = self._kept[0][:3], self._kept[0][3:]
        details = {"output": self._target.name, "rows": self.with_outcomes}
        ranking, warnings = self._target.profile.ranking, self._warnings()
        if ranking:
            (graded := GradedQueries(ranking, *numbers[1:])).require()
            details, warnings = details | graded.details(), warnings + graded.warnings()

        def entry(by: str | None, value: Any, which: Any) -> dict[str, Any]:
            checkpoint()
            own = [column[which] for column in numbers]
            sizes = {"rows": len(own[0])}
            if ranking:
                its = graded if by is None else GradedQueries(ranking, *own[1:])
                found, sizes["queries"] = _by_query(its, own[0]), its.count
            else:
                found = dict(metrics_of(self._target, *own))
            metrics = {name: each.interval for name, each in found.items()}
            is_small = min(sizes.values()) < SMALL_GROUP
            return {"by": by, "value": value, **sizes, "is_small": is_small, "metrics": metrics}

        entries = [entry(None, None, slice(None))]
        if len(rest) > len(self._groupings):
            period = Period(self._every) if self._every else Period.for_span(np.ptp(rest[-1]))
            starts = period.start_of(rest[-1])
            if len(distinct := np.unique(starts).tolist()) > MAX_PERIODS:
                message = f"the rows fall in more than {MAX_PERIODS:,} periods; give a longer one"
                raise InvalidInput.at(["options", "every"], message)
            entries += [entry("period", short_moment(at), starts == at) for at in distinct]
            details["every"] = period.text
        for grouping, groups in zip(self._groupings, rest, strict=False):
            present = [number for number in grouping.in_order() if (groups == number).any()]
            entries += [entry(grouping.name, grouping.value(at), groups == at) for at in present]
        return Measured(entries, {"metrics": entries[0]["metrics"], **details}, warnings)

    def _warnings(self) -> list[str]:
        if self.with_outcomes == self.rows:
            return []
        if self._target.profile.ranking:
            return [
                f"Only {self.with_outcomes:,} of the {counted(self.rows, 'row')} have an outcome "
                "and a query, and those are ranked among themselves. A row that was shown and "
                "passed over needs the outcome 0."
            ]
        return [
            f"Only {self.with_outcomes:,} of the {counted(self.rows, 'row')} have an outcome, and "
            "the figures are of those. If outcomes depend on the decision, as a declined "
            "applicant's do, they don't describe the others."
        ]
