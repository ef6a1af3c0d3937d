"""Which of two versions does better on the same rows, with intervals for the differences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.ids import query_key
from whyserve.core.wording import Json
from whyserve.methods.evaluation.performance import metrics_of
from whyserve.methods.importance.ranking import GradedQueries
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Outputs, Profile
from whyserve.model.ranking import Ranking
from whyserve.model.spec import DecisionSpec
from whyserve.model.target import Target

_LOWER_IS_BETTER = ("rmse",)


def shared_ranking(old: Profile, new: Profile) -> Ranking | None:
    """How both versions are measured, if either is a ranker."""
    return old.ranking if old.query_column or not new.ranking else new.ranking


def queries_in(instances: Sequence[Any], labels: Sequence[Any], ranking: Ranking) -> Floats:
    """The `query_key` of each row that has a label."""
    name, keys = str(ranking.query_column), []
    for at, (row, label) in enumerate(zip(instances, labels, strict=True)):
        if label is not None:
            keys.append(query_key(row.get(name)) if isinstance(row, dict) else None)
            if keys[-1] is None:
                message = "a ranker is measured by query, so a row with a label needs this"
                raise InvalidInput.at(["instances", at, name], message)
    return np.array(keys, dtype=np.float64)


class Scores:
    """Each version's score and answer for each row. `results` are a page of each one's."""

    def __init__(self, results: Sequence[Json], request: Json) -> None:
        self._results, self._labels = results, request["labels"]
        judged, self._instances = dict(request["judged"]), request["instances"]
        ranking = (given := judged.pop("ranking", None)) and Ranking(**given)
        terms = [
            Outputs(
                **judged,
                ranking=ranking,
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
        judged, queries, details = rows[known].transpose(1, 2, 0), None, {}
        if ranking := target.profile.ranking:
            instances = [self._instances[at] for at in np.flatnonzero(known)]
            queries = queries_in(instances, labels, ranking)
            details = GradedQueries(ranking, queries, truths).details()
        old, new = (dict(metrics_of(target, own[0], own[1], truths, queries)) for own in judged)
        differences = {name: new[name].less(old[name]) for name in old if name in new}
        numbers = [result["model"]["version"] for result in self._results]
        name, main = next(iter(differences.items()))
        low, high = main["low"] or 0, main["high"] or 0
        is_new = (low > 0) != (name in _LOWER_IS_BETTER)
        return {
            "rows_with_outcomes": len(labels),
            **details,
            "performance": [
                {"version": at, "metrics": {name: each.interval for name, each in own.items()}}
                for at, own in zip(numbers, (old, new), strict=True)
            ],
            "differences": differences,
            "better": numbers[is_new] if low > 0 or high < 0 else None,
        }
