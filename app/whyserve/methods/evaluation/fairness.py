"""How groups fare beside a reference group, and which features make the difference.

Against one background, a group's mean prediction is the base value plus its mean attributions. So
the gap between two groups splits exactly into the features' gaps in mean attribution.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.pacing import checkpoint
from whyserve.core.wording import quoted, said
from whyserve.methods.evaluation import estimates
from whyserve.methods.evaluation.estimates import Interval
from whyserve.methods.evaluation.groups import SMALL_GROUP, Grouping
from whyserve.methods.evaluation.observed import Observed, Reservoir, block_rows
from whyserve.methods.evaluation.performance import metrics_of
from whyserve.methods.importance.single_feature import out_of_fold_auc
from whyserve.methods.named import needs_features
from whyserve.model.method import Measured, Scope
from whyserve.model.target import Target

Side = Literal["above", "below"]

_NO_FAVORABLE = (
    "Nothing says whether people want {}, so there are no favourable rates or impact ratios. Set "
    "the option `favorable` to above if they do, or to below. Or register a decision with "
    "`adverse`."
)
_NAMED = 5
_PROXY_GROUPS = 8  # the largest, which are each told from the rest


class Fairness:
    """Keeps three numbers of each row, each group's sums of attributions, and a sample of rows."""

    def __init__(self, target: Target, scope: Scope, groupings: Sequence[Grouping]) -> None:
        self._target, self._scope, self._groupings = target, scope, groupings
        self._kept: list[list[Any]] = []
        self._queries: list[Floats] = []  # of a ranker's rows
        self._sums = [_Sums(len(scope.players) + 1) for _ in groupings]
        self._sample = Reservoir(block_rows(scope.profile.schema.width), scope.seed)

    def add(self, block: Observed) -> None:
        """Its attributions are of the target's output alone."""
        groups = [grouping.assign(block) for grouping in self._groupings]
        self._kept.append([block.scores, block.answers.astype(np.float16), block.truths, *groups])
        if block.queries is not None:
            self._queries.append(block.queries)
        if not needs_features(self._scope):
            self._sample.add(np.column_stack([block.values, *groups]))
        for sums, own in zip(self._sums, groups, strict=True):
            if block.explained is not None:
                sums.add(own, block.explained[:, 0])

    def result(self, reference: Any, favorable: Side | None) -> Measured:
        """`reference` is a group's value, those by attribute, or None for the largest groups."""
        self._kept = [[np.concatenate(pieces) for pieces in zip(*self._kept, strict=True)]]
        scores, answers, truths, *memberships = self._kept[0]
        queries = np.concatenate(self._queries) if self._queries else None
        side, outcome, warnings = self._favorable(favorable, answers)
        has_means = side is None or self._target.kind == "number"
        references = self._references(reference, memberships)
        entries, proxies = list[dict[str, Any]](), {}
        for at, (grouping, groups) in enumerate(zip(self._groupings, memberships, strict=True)):
            base, sizes = references[at], np.bincount(groups, minlength=len(grouping)).tolist()
            for number in grouping.in_order():
                checkpoint()
                own = groups == number
                metrics = _rates(answers[own], answers[groups == base], side, number == base)
                if has_means:
                    known = scores[own & ~np.isnan(scores)]
                    metrics["mean_prediction"] = estimates.mean(known).interval
                if queries is None:
                    metrics |= self._errors(scores[own], answers[own], truths[own])
                else:
                    metrics |= self._ranking(scores, truths, queries, own)
                entries.append(
                    {
                        "attribute": grouping.name,
                        "value": grouping.value(number),
                        "rows": sizes[number],
                        "is_reference": number == base,
                        "is_small": sizes[number] < SMALL_GROUP,
                        "metrics": metrics,
                        **self._sums[at].gap(number, base, self._scope.players.names),
                    }
                )
            proxies[grouping.name] = self._proxies(at)
        details: dict[str, Any] = {
            "output": self._target.name,
            "favorable": outcome,
            "rows": len(scores),
        }
        details["rows_with_outcomes"] = int(np.count_nonzero(~np.isnan(truths)))
        if ranking := self._target.profile.ranking:
            details["ranking"] = ranking.model_dump()
        details["proxies"] = proxies if len(proxies) > 1 else proxies[self._groupings[0].name]
        return Measured(entries, details, warnings + _small_groups(entries))

    def _favorable(self, asked: Side | None, answers: Floats) -> tuple[Any, str | None, list[str]]:
        """The favourable answer as `Target.judge` gives it, its name, and any warning."""
        target, rule = self._target, self._target.rule
        if np.isnan(answers).all():
            return None, None, []
        opposite: dict[Any, Side] = {"above": "below", "below": "above"}
        side, above = asked or opposite.get(rule and rule.adverse), str(target.name)
        if side is None:  # a wrong guess would turn every impact ratio upside down
            return None, None, [_NO_FAVORABLE.format(quoted(rule.above if rule else above))]
        name = getattr(rule, side) if rule else "not " * (side == "below") + above
        return float(side == "above"), name, []

    def _references(self, asked: Any, memberships: list[Ints]) -> list[int]:
        named = asked if isinstance(asked, dict) else {}
        values = [named.get(each.name) if named else asked for each in self._groupings]
        pairs = zip(self._groupings, values, strict=True)
        found = [None if value is None else grouping.find(value) for grouping, value in pairs]
        matched = sum(number is not None for number in found)
        if asked is not None and matched < (len(named) or 1):
            known = [said(g.value(at)) for g in self._groupings for at in g.in_order()[:20]]
            message = f"no row is in such a group; the groups are {', '.join(known)}"
            raise InvalidInput.at(["options", "reference"], message)

        def largest(grouping: Grouping, groups: Ints) -> int:
            sizes = np.bincount(groups)
            return max(grouping.in_order(), key=lambda g: (grouping.value(g) is not None, sizes[g]))

        each = zip(found, self._groupings, memberships, strict=True)
        return [largest(by, groups) if number is None else number for number, by, groups in each]

    def _errors(self, scores: Floats, answers: Floats, truths: Floats) -> dict[str, Interval]:
        found, scored = dict[str, estimates.Estimate](), ~np.isnan(scores)
        known = ~np.isnan(truths)
        if np.isnan(self._kept[0][2]).all():  # no row of any group has an outcome
            return {}
        scores, positive = scores[known & scored], truths[known & scored] > 0
        if self._target.kind == "number":
            errors = scores - truths[known & scored]
            found |= {"mae": estimates.mean(np.abs(errors)), "bias": estimates.mean(errors)}
        else:
            known &= ~np.isnan(answers)
            given, happened = answers[known] > 0, truths[known] > 0
            found["true_positive_rate"] = estimates.rate(given, happened)
            found["false_positive_rate"] = estimates.rate(given, ~happened)
            found["precision"] = estimates.rate(happened, given)
            found["auc"] = estimates.auc(scores, positive)
            if self._target.units == "probability":
                found["calibration_gap"] = estimates.calibration_gap(scores, positive)
        return {name: estimate.interval for name, estimate in found.items()}

    def _ranking(
        self, scores: Floats, truths: Floats, queries: Floats, own: Bools
    ) -> dict[str, Interval]:
        """How well a group's own rows are ordered within each query."""
        if not (known := ~np.isnan(scores + truths + queries)).any():
            return {}
        scores, truths, queries = (each[own & known] for each in (scores, truths, queries))
        found = metrics_of(self._target, scores, scores, truths, queries)
        return {name: estimate.interval for name, estimate in found}

    def _proxies(self, at: int) -> dict[str, float]:
        """Each feature's AUC for the group that it most surely tells from the rest."""
        if not len(self._sample.rows):
            return {}
        schema, players, grouping = (
            self._scope.profile.schema,
            self._scope.players,
            self._groupings[at],
        )
        rows, groups = self._sample.rows[:, : schema.width], self._sample.rows[:, schema.width + at]
        if (missing := grouping.find(None)) is not None:
            rows, groups = rows[groups != missing], groups[groups != missing]
        numbers, sizes = np.unique(groups, return_counts=True)
        tried = numbers[np.argsort(-sizes, kind="stable")][: _PROXY_GROUPS if len(sizes) > 2 else 1]
        members = [own for n in tried if min((own := groups == n).sum(), (~own).sum()) > 1]
        found = {}
        for player, name in enumerate(players.names if members else ()):
            checkpoint()
            areas = out_of_fold_auc(
                rows, players.positions(player), schema, members, self._scope.seed
            )
            found[name] = max(areas, key=lambda each: each[0] - 2 * np.linalg.norm(each[1]))[0]
        return dict(sorted(found.items(), key=lambda pair: -pair[1]))


class _Sums:
    """For each group, the count, sum and sum of squares of the rows that have attributions."""

    def __init__(self, width: int) -> None:
        self._width, self._origin = width, np.empty(0)
        self._by_group: dict[int, Floats] = {}

    def add(self, groups: Ints, explained: Floats) -> None:
        known = ~np.isnan(explained[:, -1])
        if not len(self._origin) and known.any():
            self._origin = explained[known.argmax()].copy()  # so a large mean costs no digits
        for number in np.unique(groups[known]).tolist():
            own = explained[known & (groups == number)] - self._origin
            terms = np.array(
                [np.full(self._width, len(own)), own.sum(axis=0), (own**2).sum(axis=0)]
            )
            self._by_group[number] = self._by_group.get(number, 0) + terms

    def gap(self, number: int, base: int, features: Sequence[str]) -> dict[str, Any]:
        """A group's `prediction_gap` and `drivers`, with Welch's standard errors."""
        if number == base or not self._by_group.keys() >= {number, base}:
            return {"prediction_gap": 0.0 if number == base else None, "drivers": []}
        counts, sums, squares = np.stack([self._by_group[number], self._by_group[base]], axis=1)
        means = sums / counts
        with np.errstate(divide="ignore", invalid="ignore"):  # one row shows no spread
            variances = (squares - sums * means).clip(0) / (counts - 1) / counts
        shifts, errors = (means[0] - means[1]).tolist(), np.sqrt(variances.sum(axis=0)).tolist()
        drivers = [
            {"feature": name, "shift": shift, "stderr": error if counts.min() > 1 else None}
            for name, shift, error in zip(features, shifts, errors, strict=False)
        ]
        drivers.sort(key=lambda driver: -abs(driver["shift"]))
        return {"prediction_gap": shifts[-1], "drivers": drivers}


def _rates(own: Floats, base: Floats, side: float | None, is_base: bool) -> dict[str, Interval]:
    if side is None:
        return {}
    counts = [int(x) for a in (own, base) for x in ((a == side).sum(), (~np.isnan(a)).sum())]
    ratio, difference = estimates.rate_ratio(*counts), estimates.rate_difference(*counts)
    return {
        "favorable_rate": estimates.interval(*estimates.wilson(*counts[:2])),
        "impact_ratio": estimates.interval(1, 1, 1) if is_base else ratio,
        "parity_difference": estimates.interval(0, 0, 0) if is_base else difference,
    }


def _small_groups(entries: list[dict[str, Any]]) -> list[str]:
    small = [f"{e['attribute']} = {said(e['value'])}" for e in entries if e["is_small"]]
    more = f" and {len(small) - _NAMED} more" * (len(small) > _NAMED)
    warning = (
        f"These groups are small, with under {SMALL_GROUP} rows, so their figures say little: "
        f"{'; '.join(small[:_NAMED])}{more}."
    )
    return [warning] * bool(small)
