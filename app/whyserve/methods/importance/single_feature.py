"""How well each player, on its own, tells the classes apart, or orders a ranker's queries.

The model plays no part.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.pacing import checkpoint
from whyserve.core.schema import Schema
from whyserve.methods.importance.dataset import in_fixed_order
from whyserve.methods.importance.metrics import (
    auc_and_influence,
    class_members,
    graded_queries,
    no_labels,
    output_names,
)
from whyserve.methods.importance.ranking import GradedQueries
from whyserve.methods.marginals import levels
from whyserve.model.method import Context, DatasetMethod, Importance, Options, Scope
from whyserve.model.ranking import NO_QUERY_COLUMN
from whyserve.model.target import Target

FOLDS = 5
SMOOTHING = 5  # a category's rate is pulled to the overall one by this many rows
FEW_OF_A_CLASS = 10
_BINS = 16

_NOTE = "From the rows and labels alone: the model plays no part. 0.5 is chance."
_FEW_WARNING = (
    f"A class has under {FEW_OF_A_CLASS} rows, so these AUCs and their errors are unreliable."
)
_FEW_QUERIES = (
    f"There are under {FEW_OF_A_CLASS} queries, so these AUCs and their errors are unreliable."
)

Area = tuple[float, Floats]  # an AUC, and the pull on it of each row or query


class SingleFeatureAucOptions(Options):
    """There are none."""


class SingleFeatureAuc(DatasetMethod[SingleFeatureAucOptions]):
    name = "single_feature_auc"
    revision = 2
    needs_labels = True
    summary = "How well each feature alone ranks the labels, whatever the model makes of it."
    options = SingleFeatureAucOptions

    def unsupported_reason(self, scope: Scope, options: SingleFeatureAucOptions) -> str | None:
        if scope.profile.ranking:
            return None if scope.profile.query_column else NO_QUERY_COLUMN
        if scope.profile.task != "regression":
            return None
        return "AUC needs classes; if the model predicts some, register it as a classification"

    def resolve(
        self, scope: Scope, options: SingleFeatureAucOptions, has_labels: bool
    ) -> SingleFeatureAucOptions:
        if not has_labels:
            raise no_labels(self.name, "or use permutation")
        return options

    def needs_queries(self, options: SingleFeatureAucOptions) -> bool:
        return True

    def cost(self, scope: Scope, options: SingleFeatureAucOptions) -> float:
        return len(scope.players)

    def measure(
        self,
        context: Context,
        options: SingleFeatureAucOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Importance:
        context, rows = context.unpack(instances)
        by_query = context.profile.ranking is not None
        rows, labels, queries = in_fixed_order(context, rows, labels, by_query=by_query)
        assert labels is not None
        names, details = output_names(context, outputs), {"rows": len(rows), "note": _NOTE}
        # For each output, the AUC of a number and that of some columns' levels.
        judges: list[tuple[Callable[[Floats], Area], Callable[[list[Ints]], Area]]] = []
        if queries is None:
            members = class_members(context, labels, outputs).values()
            for positive in members:
                by_rate = partial(_by_rate, positive=positive, folds=_folds(positive, context.seed))
                judges.append((partial(auc_and_influence, positive=positive), by_rate))
            few = any(min(own.sum(), (~own).sum()) < FEW_OF_A_CLASS for own in members)
            warnings = [_FEW_WARNING] * few
        else:
            for at, graded in graded_queries(context, queries, labels, outputs, "auc").items():
                grades = Target(context.profile, at).truths(labels)
                by_grade = partial(_by_grade, graded, queries, grades, context.seed)
                judges.append((partial(_within_queries, graded), by_grade))
            details |= {"queries": graded.count}
            warnings = graded.warnings() + [_FEW_QUERIES] * (graded.count < FEW_OF_A_CLASS)
        values, stderr = np.empty((2, len(names), len(context.players)))
        for player in range(len(context.players)):
            checkpoint()
            positions = context.players.positions(player)
            discrete = context.profile.schema.discrete[positions]
            if len(positions) == 1 and not discrete[0]:
                found = [_by_value(rows[:, positions[0]], of_number) for of_number, _ in judges]
            else:
                coded = [
                    levels(rows[:, p], d, 10) for p, d in zip(positions, discrete, strict=True)
                ]
                found = [of_levels(coded) for _, of_levels in judges]
            if names == (None,):
                areas, influences = map(np.array, zip(*found, strict=True))
                found = [(areas.mean(), influences.mean(axis=0))]
            values[:, player] = [area for area, _ in found]
            stderr[:, player] = [np.linalg.norm(influence) for _, influence in found]
        return Importance(values, names, stderr, details, warnings)


def out_of_fold_auc(
    rows: Floats, positions: Ints, schema: Schema, members: list[Bools], seed: int
) -> list[Area]:
    """How well these columns alone tell each set of members from the rest, in any shape.

    Gives each AUC with the rows' influences on it.
    """
    coded = [levels(rows[:, at], schema.discrete[at], _BINS) for at in positions]
    return [_by_rate(coded, positive, _folds(positive, seed)) for positive in members]


def _by_value(column: Floats, area_of: Callable[[Floats], Area]) -> Area:
    """Score rows by a numeric column, in its better direction. Missing values rank low, in the
    middle or high, whichever scores best.
    """
    missing = np.isnan(column)
    places = [-np.inf, np.median(column[~missing]), np.inf] if 0 < missing.mean() < 1 else [0.0]
    found = [area_of(np.where(missing, place, column)) for place in places]
    area, influence = max(found, key=lambda each: abs(each[0] - 0.5))
    return (area, influence) if area >= 0.5 else (1 - area, -influence)


def _by_rate(coded: list[Ints], positive: Bools, folds: Ints) -> Area:
    """Rows are scored by their levels' rates in the other folds, or an id would score 1."""
    count = int(folds.max()) + 1
    area, influence = 0.0, np.zeros(len(positive))
    for fold in range(count):
        held = folds == fold
        scores = _from_other_rows(coded, positive, held)
        fold_area, influence[held] = auc_and_influence(scores, positive[held])
        area += fold_area
    # The rates set the direction, so a value under 0.5 is noise and isn't turned round.
    return max(area / count, 0.5), influence / count


def _within_queries(graded: GradedQueries, scores: Floats) -> Area:
    areas = graded.auc(scores)
    return float(areas.mean()), (areas - areas.mean()) / len(areas)


def _by_grade(
    graded: GradedQueries, queries: Ints, grades: Floats, seed: int, coded: list[Ints]
) -> Area:
    """`_by_rate` for a ranker. A fold holds whole queries, and a grade counts from their mean."""
    sizes = np.bincount(queries)
    folds = (np.random.default_rng(seed).permutation(len(sizes)) % FOLDS)[queries]
    centred, scores = (
        grades - (np.bincount(queries, grades) / sizes)[queries],
        np.zeros(len(grades)),
    )
    for fold in range(FOLDS):
        scores[folds == fold] = _from_other_rows(coded, centred, folds == fold)
    area, influence = _within_queries(graded, scores)
    return max(area, 0.5), influence


def _from_other_rows(coded: list[Ints], targets: Bools | Floats, held: Bools) -> Floats:
    """For each held row, how far its levels' targets lie above the mean in the other rows."""
    rest, scores = targets[~held], np.zeros(held.sum())
    for level in coded if len(rest) else ():
        rows = np.bincount(level[~held], minlength=level.max() + 1)
        sums = np.bincount(level[~held], rest, minlength=len(rows))
        scores += ((sums - rows * rest.mean()) / (rows + SMOOTHING))[level[held]]
    return scores


def _folds(positive: Bools, seed: int) -> Ints:
    """Each row's fold. Every fold has rows of the class and rows of the rest."""
    count = min(FOLDS, positive.sum(), (~positive).sum())
    rng, folds = np.random.default_rng(seed), np.empty(len(positive), dtype=np.intp)
    for side in (positive, ~positive):
        folds[side] = rng.permutation(side.sum()) % count
    return folds
