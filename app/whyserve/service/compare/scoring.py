"""Which of two versions does better on the same rows, with intervals for the differences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.wording import Json
from whyserve.methods.evaluation.performance import metrics_of
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Outputs
from whyserve.model.spec import DecisionSpec
from whyserve.model.target import Target

_LOWER_IS_BETTER = ("rmse",)


class Scores:
    """Each version's score and answer for each row. `results` are a page of each one's."""

    def __init__(self, results: Sequence[Json], request: Json) -> None:
        self._results, self._labels = results, request["labels"]
        terms = [
            Outputs(
                **request["judged"],
                decision=(rule := each.get("decision")) and DecisionSpec(**rule),
            )
            for each in results
        ]
        self._targets = [Target(own, Target.of(terms[0]).output) for own in terms]
        self._rows: list[list[tuple[float, float]]] = []

    def add(self, pair: Sequence[dict[str, Json]]) -> None:
        """One row's explanations by output, from each version."""
        each = zip(self._targets, pair, self._results, strict=True)
        self._rows.append([t.judge_row([*row.values()], r["units"], True) for t, row, r in each])

    def details(self) -> dict[str, Any]:
        """Nothing until every row has come. `better` goes by the task's main metric."""
        if len(self._rows) < len(self._labels):
            return {}
        target, rows = self._targets[0], np.array(self._rows)
        known = np.array([label is not None for label in self._labels])
        known &= ~np.isnan(rows[:, :, int(target.kind != "number")]).any(axis=1)
        if not known.any():
            return {"rows_with_outcomes": 0}
        labels = [label for label, is_known in zip(self._labels, known, strict=True) if is_known]
        truths = target.truths(parse_labels(target.profile, labels, len(labels)))
        judged = rows[known].transpose(1, 2, 0)
        old, new = (dict(metrics_of(target, scores, answers, truths)) for scores, answers in judged)
        differences = {name: new[name].less(old[name]) for name in old if name in new}
        numbers = [result["model"]["version"] for result in self._results]
        name, main = next(iter(differences.items()))
        low, high = main["low"] or 0, main["high"] or 0
        is_new = (low > 0) != (name in _LOWER_IS_BETTER)
        return {
            "rows_with_outcomes": len(labels),
            "performance": [
                {"version": at, "metrics": {name: each.interval for name, each in own.items()}}
                for at, own in zip(numbers, (old, new), strict=True)
            ],
            "differences": differences,
            "better": numbers[is_new] if low > 0 or high < 0 else None,
        }
