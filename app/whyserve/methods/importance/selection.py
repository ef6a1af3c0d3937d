"""Feature selection: mask the players from least to most important, and watch the metric."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.methods.importance.dataset import Mixer, in_fixed_order, training_warnings
from whyserve.methods.importance.metrics import METRIC_HELP, Metric, Scorer, resolve_metric
from whyserve.methods.importance.permutation import Permutation, PermutationOptions
from whyserve.methods.importance.ranking import RANKING_METRICS
from whyserve.methods.importance.single_feature import SingleFeatureAuc
from whyserve.methods.tree_importance import TreeImportance
from whyserve.model.method import Context, DatasetMethod, Importance, Options, Scope

CURVE_POINTS = 40
DEFAULT_TOLERANCE = 0.01
_IN_TARGET_UNITS = ("rmse", "mae", "prediction_change")
_RANKERS: dict[str, DatasetMethod[Any]] = {
    method.name: method for method in (Permutation(), SingleFeatureAuc(), TreeImportance())
}
_NOT_RETRAINED = (
    "Removed features are masked with background values; the model is not retrained. "
    "Retrain on the selected features to confirm the score."
)


class FeatureSelectionOptions(Options):
    rank_by: Literal["permutation", "single_feature_auc", "tree_importance"] = Field(
        "permutation", description="The method whose order the features are removed in."
    )
    metric: Metric | None = Field(None, description=METRIC_HELP)
    tolerance: float | None = Field(
        None,
        ge=0,
        description="How much of the metric the selected features may lose. By default 0.01; "
        "for a metric in the target's units, 1% of the loss with every feature removed.",
    )
    references: int = Field(
        20, ge=1, le=1000, description="The most background rows to mask each row with."
    )


class FeatureSelection(DatasetMethod[FeatureSelectionOptions]):
    name = "feature_selection"
    delegates = ("permutation", "single_feature_auc", "tree_importance")
    summary = "The fewest top features that keep the metric, found by masking and not retraining."
    options = FeatureSelectionOptions

    def unsupported_reason(self, scope: Scope, options: FeatureSelectionOptions) -> str | None:
        ranker, its_options = _ranker(options)
        reason = ranker.unsupported_reason(scope, its_options)
        return reason and f"it can't rank by {ranker.name}: {reason}"

    def resolve(
        self, scope: Scope, options: FeatureSelectionOptions, has_labels: bool
    ) -> FeatureSelectionOptions:
        ranker, its_options = _ranker(options)
        ranker.resolve(scope, its_options, has_labels)  # refuses if it lacks labels
        metric, tolerance = resolve_metric(scope, options.metric, has_labels), options.tolerance
        if tolerance is None and metric not in _IN_TARGET_UNITS:
            tolerance = DEFAULT_TOLERANCE
        return options.model_copy(update={"metric": metric, "tolerance": tolerance})

    def needs_queries(self, options: FeatureSelectionOptions) -> bool:
        return options.metric in RANKING_METRICS or options.rank_by == SingleFeatureAuc.name

    def cost(self, scope: Scope, options: FeatureSelectionOptions) -> float:
        ranker, its_options = _ranker(options)
        count = len(scope.players)
        points = len(_sizes(count)) + count.bit_length()
        references = min(options.references, len(scope.background))
        return ranker.cost(scope, its_options) + points * references

    def measure(
        self,
        context: Context,
        options: FeatureSelectionOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Importance:
        context, rows = context.unpack(instances)
        ranker, its_options = _ranker(options)
        ranking = ranker.measure(context, its_options, instances, labels, outputs)
        order = np.argsort(-ranking.values.mean(axis=0), kind="stable")
        metric = resolve_metric(context, options.metric, labels is not None)
        by_query = metric in RANKING_METRICS
        rows, labels, queries = in_fixed_order(context, rows, labels, by_query=by_query)
        scorer = Scorer(context, metric, rows, labels, queries, outputs)
        mixer = Mixer(context, rows, _references(context, options.references), scorer.units)
        scores = {len(order): scorer.baseline}

        def loss(size: int) -> float:
            if size not in scores:
                scores[size] = scorer.score(mixer.keeping(order[:size]))
            return float(scorer.loss(scores[size]).mean())

        tolerance = options.tolerance
        if tolerance is None:
            tolerance = DEFAULT_TOLERANCE * abs(loss(0))
        # Averaging equal predictions can round, which must not count as a loss.
        slack = tolerance + 1e-9 * abs(loss(0))
        size = _smallest(_sizes(len(order)), lambda size: loss(size) <= slack)
        names = [context.players.names[player] for player in order]
        curve = [
            {"features": at, "removed": names[at:before], "score": float(scores[at].mean())}
            for before, at in pairwise([len(order), *sorted(scores, reverse=True)])
        ]
        details = scorer.details | {
            "tolerance": tolerance,
            "selected": names[:size],
            "dropped": names[size:],
            "selected_score": float(scores[size].mean()),
            "full_score": float(scorer.baseline.mean()),
            "curve": curve,
            "retrained": False,
        }
        warnings = ranking.warnings + scorer.warnings + training_warnings(context, instances.values)
        return replace(
            ranking, details=details, warnings=[_NOT_RETRAINED, *dict.fromkeys(warnings)]
        )


def _ranker(options: FeatureSelectionOptions) -> tuple[DatasetMethod[Any], Options]:
    ranker = _RANKERS[options.rank_by]
    if isinstance(ranker, Permutation):
        return ranker, PermutationOptions(metric=options.metric)
    return ranker, ranker.options()


def _references(context: Context, most: int) -> Floats:
    rng, background = np.random.default_rng(context.seed), context.background
    return background[rng.permutation(len(background))[:most]]


def _sizes(players: int) -> list[int]:
    """Every size; or, for a wide model, steps that grow with the size."""
    if players <= CURVE_POINTS:
        return list(range(players + 1))
    return sorted({0, *np.geomspace(1, players, CURVE_POINTS).round().astype(int).tolist()})


def _smallest(sizes: list[int], suffices: Callable[[int], bool]) -> int:
    """Tries all of `sizes`, then bisects the gap below the first that suffices."""
    first = [suffices(size) for size in sizes].index(True)
    start = sizes[first - 1] + 1 if first else 0
    return start + bisect_left(range(start, sizes[first]), True, key=suffices)
