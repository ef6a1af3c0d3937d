"""Scores of a model's predictions for a set of rows."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, of_outputs
from whyserve.core.errors import InvalidInput
from whyserve.core.units import Units
from whyserve.methods.importance.ranking import RANKING_METRICS, GradedQueries
from whyserve.model.deciding import label_cutoffs
from whyserve.model.method import Context, Scope
from whyserve.model.ranking import NO_QUERY_COLUMN
from whyserve.model.target import Target

Metric = Literal[
    "auc", "log_loss", "accuracy", "r2", "rmse", "mae", "ndcg", "map", "mrr", "prediction_change"
]

METRIC_HELP = (
    "By default `auc` for a classifier, `r2` for a regression and `ndcg` for a ranker. "
    "Without labels, "
    "`prediction_change`: the mean absolute change of the prediction, in the request's units."
)
HIGHER_IS_BETTER = ("auc", "accuracy", "r2", *RANKING_METRICS)
_FOR_TASK: dict[str, tuple[Metric, ...]] = {  # the default first
    "classification": ("auc", "log_loss", "accuracy", "prediction_change"),
    "multilabel": ("auc", "log_loss", "accuracy", "prediction_change"),
    # A network that predicts clicks is a regression by default, so AUC serves there too.
    "regression": ("r2", "rmse", "mae", "auc", "prediction_change"),
    "ranking": ("ndcg", "map", "mrr", "prediction_change"),
}
_SMALLEST_PROBABILITY = np.finfo(np.float64).eps  # as in scikit-learn


def resolve_metric(scope: Scope, metric: Metric | None, has_labels: bool) -> Metric:
    task, loc = scope.profile.public_task, ["options", "metric"]
    if metric is None and has_labels:
        metric = _FOR_TASK[task][0]
    if metric is None or metric == "prediction_change":
        return "prediction_change"
    if metric not in _FOR_TASK[task]:
        raise InvalidInput.at(loc, f"the metrics for a {task} are {', '.join(_FOR_TASK[task])}")
    if metric == "log_loss" and "probability" not in scope.profile.units:
        raise InvalidInput.at(loc, "log_loss needs probabilities, which this model lacks; use auc")
    if task == "ranking" and not scope.profile.query_column:
        raise InvalidInput.at(loc, f"{NO_QUERY_COLUMN}, or use the metric prediction_change")
    if not has_labels:
        raise no_labels(metric, "or use the metric prediction_change")
    return metric


def no_labels(user: str, other_way: str) -> InvalidInput:
    return InvalidInput.at(
        ["labels"],
        f"{user} needs labels. Post them with the instances, register them with the data and "
        f"post no instances, {other_way}",
    )


def metric_units(scope: Scope, metric: Metric) -> Units:
    """The units that labels can be compared with, whichever the request asks for."""
    profile = scope.profile
    if metric == "prediction_change":
        return scope.units
    is_binary = profile.task == "classification" and len(profile.outputs) == 2
    if profile.ranking or (metric == "auc" and (is_binary or profile.task == "multilabel")):
        return profile.units[0]  # probabilities near 0 and 1 round to ties
    natural: tuple[Units, ...] = ("value", "probability")
    return next((units for units in natural if units in profile.units), profile.units[0])


def class_members(scope: Scope, labels: Floats, outputs: Ints | None) -> dict[int, Bools]:
    """The rows of each class to score against the rest: those named, or all that occur."""
    classes = scope.profile.outputs
    if scope.profile.task == "multilabel":
        return _label_members(classes, labels, outputs)
    present = np.unique(labels).astype(np.intp).tolist()
    if len(present) < 2:
        raise InvalidInput.at(
            ["labels"], f"all are {classes[present[0]]!r}; give rows of at least two classes"
        )
    chosen = outputs.tolist() if outputs is not None else [1] if len(classes) == 2 else present
    if absent := [at for at in chosen if at not in present]:
        raise InvalidInput.at(
            ["labels"], f"none is {classes[absent[0]]!r}; add some, or leave it out of outputs"
        )
    return {at: labels == at for at in chosen}


def _label_members(
    names: tuple[str, ...], labels: Floats, outputs: Ints | None
) -> dict[int, Bools]:
    chosen = range(len(names)) if outputs is None else outputs.tolist()
    if constant := [at for at in chosen if not np.ptp(labels[:, at])]:
        which = "every" if labels[0, constant[0]] else "no"
        raise InvalidInput.at(
            ["labels"], f"{which} row has {names[constant[0]]!r}; name the other labels in outputs"
        )
    return {at: labels[:, at] > 0 for at in chosen}


def output_names(scope: Scope, outputs: Ints | None) -> tuple[str | None, ...]:
    """The outputs that each get a ranking. None stands for a multiclass model as a whole."""
    names = scope.profile.outputs
    if outputs is not None:
        return tuple(names[at] for at in outputs)
    if scope.profile.task != "classification":
        return names
    return (names[1],) if len(names) == 2 else (None,)


def graded_queries(
    scope: Scope, queries: Ints, labels: Floats, outputs: Ints | None, metric: str
) -> dict[int, GradedQueries]:
    """What judges each of a ranker's outputs, by its position."""
    profile, found = scope.profile, {}
    assert profile.ranking
    for at in (profile.outputs.index(str(name)) for name in output_names(scope, outputs)):
        found[at] = GradedQueries(profile.ranking, queries, Target(profile, at).truths(labels))
        found[at].require(metric)
    return found


def share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of `others` below it. A tie counts as half."""
    others = np.sort(others)
    below = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
    return below / (2 * len(others))


def auc(scores: Floats, positive: Bools) -> float:
    # Sorted queries are found much faster.
    return float(share_below(np.sort(scores[positive]), scores[~positive]).mean())


def auc_and_influence(scores: Floats, positive: Bools) -> tuple[float, Floats]:
    """The AUC, and each row's pull on it. The pulls' norm is DeLong's standard error."""
    wins = share_below(scores[positive], scores[~positive])
    losses = 1 - share_below(scores[~positive], scores[positive])
    area, influence = float(wins.mean()), np.empty(len(scores))
    influence[positive] = (wins - area) / len(wins)
    influence[~positive] = (losses - area) / len(losses)
    return area, influence


class Scorer:
    """Turns predictions (rows, all outputs) into one score for each of `names`."""

    def __init__(
        self,
        context: Context,
        metric: Metric,
        rows: Floats,
        labels: Floats | None,
        queries: Ints | None,
        outputs: Ints | None,
    ) -> None:
        self.metric = metric
        self.units = metric_units(context, metric)
        self.names = output_names(context, outputs)
        self.predictions = context.model.score_rows(rows, self.units)
        self.details: dict[str, Any] = {"metric": metric, "units": self.units, "rows": len(rows)}
        self.warnings: list[str] = []
        self.score: Callable[[Floats], Floats]
        if metric == "prediction_change":
            self.score = self._change(context)
        elif queries is not None:
            assert labels is not None
            self.score = self._by_query(graded_queries(context, queries, labels, outputs, metric))
        elif context.profile.task == "multilabel" and metric == "accuracy":
            assert labels is not None
            self.units, cutoffs = label_cutoffs(context.profile)
            self.details["units"] = self.units
            self.predictions = context.model.score_rows(rows, self.units)
            chosen = slice(None) if outputs is None else outputs
            self.score = lambda scores: ((scores >= cutoffs) == labels).mean(axis=0)[chosen]
        elif context.profile.task != "regression":
            assert labels is not None
            members = class_members(context, labels, outputs)
            self.score = _class_score(metric, labels, members, whole=self.names == (None,))
        else:
            assert labels is not None
            columns = np.arange(labels.shape[1]) if outputs is None else outputs
            self.score = _regression_score(metric, labels[:, columns], columns)
        self.baseline = self.score(self.predictions)

    def loss(self, scores: Floats) -> Floats:
        """How much worse than the intact model these scores are."""
        return self.baseline - scores if self.metric in HIGHER_IS_BETTER else scores - self.baseline

    def _by_query(self, graded: dict[int, GradedQueries]) -> Callable[[Floats], Floats]:
        first = next(iter(graded.values()))
        self.details |= first.details()
        self.warnings += first.warnings()
        return lambda scores: np.array(
            [own.measured(self.metric, scores[:, at]).mean() for at, own in graded.items()]
        )

    def _change(self, context: Context) -> Callable[[Floats], Floats]:
        before = self.predictions
        if self.names == (None,):
            columns = before.argmax(axis=1)[:, None]
        else:
            columns = np.array([[context.profile.outputs.index(str(n)) for n in self.names]])
        return lambda after: np.abs(of_outputs(after - before, columns)).mean(axis=0)


def _class_score(
    metric: Metric, labels: Floats, members: dict[int, Bools], *, whole: bool
) -> Callable[[Floats], Floats]:
    def against_the_rest(predictions: Floats, at: int) -> float:
        if metric == "auc":
            return auc(predictions[:, at], members[at])
        if metric == "accuracy":
            return float(((predictions.argmax(axis=1) == at) == members[at]).mean())
        return _log_loss(np.where(members[at], predictions[:, at], 1 - predictions[:, at]))

    def score(predictions: Floats) -> Floats:
        if whole and metric == "accuracy":
            return np.array([(predictions.argmax(axis=1) == labels).mean()])
        if whole and metric == "log_loss":
            return np.array([_log_loss(predictions[np.arange(len(labels)), labels.astype(int)])])
        each = np.array([against_the_rest(predictions, at) for at in members])
        return each.mean(keepdims=True) if whole else each

    return score


def _log_loss(probability_of_label: Floats) -> float:
    return float(-np.log(probability_of_label.clip(_SMALLEST_PROBABILITY)).mean())


def _regression_score(metric: Metric, labels: Floats, columns: Ints) -> Callable[[Floats], Floats]:
    distinct = {len(np.unique(column)) for column in labels.T}
    if metric == "r2" and 1 in distinct:
        raise InvalidInput.at(["labels"], "all are equal, so R² is undefined; use rmse or mae")
    if metric == "auc" and distinct != {2}:
        raise InvalidInput.at(["labels"], "auc needs labels with two values; use r2, rmse or mae")
    positive, variance = labels > labels.min(axis=0), labels.var(axis=0)

    def score(predictions: Floats) -> Floats:
        chosen = predictions[:, columns]
        if metric == "auc":
            return np.array([auc(*pair) for pair in zip(chosen.T, positive.T, strict=True)])
        if metric == "mae":
            return np.abs(chosen - labels).mean(axis=0)
        squared = ((chosen - labels) ** 2).mean(axis=0)
        return np.sqrt(squared) if metric == "rmse" else 1 - squared / variance

    return score
