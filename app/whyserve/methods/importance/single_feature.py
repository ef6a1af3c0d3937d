"""How well each player, on its own, tells the classes apart. The model plays no part."""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.pacing import checkpoint
from whyserve.core.schema import Schema
from whyserve.methods.importance.dataset import in_fixed_order
from whyserve.methods.importance.metrics import (
    auc,
    auc_and_influence,
    class_members,
    no_labels,
    output_names,
)
from whyserve.methods.marginals import levels
from whyserve.model.method import Context, DatasetMethod, Importance, Options, Scope

FOLDS = 5
SMOOTHING = 5  # a category's rate is pulled to the overall one by this many rows
FEW_OF_A_CLASS = 10
_BINS = 16

_NOTE = "From the rows and labels alone: the model plays no part. 0.5 is chance."
_FEW_WARNING = (
    f"A class has under {FEW_OF_A_CLASS} rows, so these AUCs and their errors are unreliable."
)


class SingleFeatureAucOptions(Options):
    """There are none."""


class SingleFeatureAuc(DatasetMethod[SingleFeatureAucOptions]):
    name = "single_feature_auc"
    revision = 2
    needs_labels = True
    summary = "How well each feature alone ranks the labels, whatever the model makes of it."
    options = SingleFeatureAucOptions

    def unsupported_reason(self, scope: Scope, options: SingleFeatureAucOptions) -> str | None:
        if scope.profile.task != "regression":
            return None
        return "AUC needs classes; if the model predicts some, register it as a classification"

    def resolve(
        self, scope: Scope, options: SingleFeatureAucOptions, has_labels: bool
    ) -> SingleFeatureAucOptions:
        if not has_labels:
            raise no_labels(self.name, "or use permutation")
        return options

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
        rows, labels = in_fixed_order(context, rows, labels)
        assert labels is not None
        members = list(class_members(context, labels, outputs).values())
        names = output_names(context, outputs)
        folds = [_folds(positive, context.seed) for positive in members]
        values, stderr = np.empty((2, len(names), len(context.players)))
        for player in range(len(context.players)):
            checkpoint()
            positions = context.players.positions(player)
            discrete = context.profile.schema.discrete[positions]
            if len(positions) == 1 and not discrete[0]:
                found = [_by_value(rows[:, positions[0]], positive) for positive in members]
            else:
                coded = [
                    levels(rows[:, p], d, 10) for p, d in zip(positions, discrete, strict=True)
                ]
                found = [_by_rate(coded, *pair) for pair in zip(members, folds, strict=True)]
            areas, influences = map(np.array, zip(*found, strict=True))
            if names == (None,):
                areas, influences = areas.mean(), influences.mean(axis=0)
            values[:, player], stderr[:, player] = areas, np.linalg.norm(influences, axis=-1)
        few = any(min(rows.sum(), (~rows).sum()) < FEW_OF_A_CLASS for rows in members)
        details = {"rows": len(rows), "note": _NOTE}
        return Importance(values, names, stderr, details, [_FEW_WARNING] * few)


def out_of_fold_auc(
    rows: Floats, positions: Ints, schema: Schema, members: list[Bools], seed: int
) -> list[tuple[float, Floats]]:
    """How well these columns alone tell each set of members from the rest, in any shape.

    Gives each AUC with the rows' influences on it.
    """
    coded = [levels(rows[:, at], schema.discrete[at], _BINS) for at in positions]
    return [_by_rate(coded, positive, _folds(positive, seed)) for positive in members]


def _by_value(column: Floats, positive: Bools) -> tuple[float, Floats]:
    """Score rows by a numeric column, in its better direction. Missing values rank low, in the
    middle or high, whichever scores best.
    """
    missing = np.isnan(column)
    places = [-np.inf, np.median(column[~missing]), np.inf] if 0 < missing.mean() < 1 else [0.0]
    filled = [np.where(missing, place, column) for place in places]
    best = max(filled, key=lambda scores: abs(auc(scores, positive) - 0.5))
    area, influence = auc_and_influence(best, positive)
    return (area, influence) if area >= 0.5 else (1 - area, -influence)


def _by_rate(coded: list[Ints], positive: Bools, folds: Ints) -> tuple[float, Floats]:
    """Rows are scored by their levels' rates in the other folds, or an id would score 1."""
    count = int(folds.max()) + 1
    area, influence = 0.0, np.zeros(len(positive))
    for fold in range(count):
        held = folds == fold
        rest = positive[~held]
        scores = np.zeros(held.sum())
        for level in coded if count > 1 else ():
            rows = np.bincount(level[~held], minlength=level.max() + 1)
            positives = np.bincount(level[~held], rest, minlength=len(rows))
            scores += ((positives - rows * rest.mean()) / (rows + SMOOTHING))[level[held]]
        fold_area, influence[held] = auc_and_influence(scores, positive[held])
        area += fold_area
    # The rates set the direction, so a value under 0.5 is noise and isn't turned round.
    return max(area / count, 0.5), influence / count


def _folds(positive: Bools, seed: int) -> Ints:
    """Each row's fold. Every fold has rows of the class and rows of the rest."""
    count = min(FOLDS, positive.sum(), (~positive).sum())
    rng, folds = np.random.default_rng(seed), np.empty(len(positive), dtype=np.intp)
    for side in (positive, ~positive):
        folds[side] = rng.permutation(side.sum()) % count
    return folds
