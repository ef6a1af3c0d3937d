"""Exact Shapley values of trees and weights under an affine link, for tree_shap and linear_shap.

Predictions come from the model's own library, so each row's residual checks all that was parsed.
"""

from functools import cache
from math import comb

import numpy as np

from whyserve import trees as kernels
from whyserve.core.arrays import Floats, Ints, batches, of_outputs
from whyserve.core.batch import Batch
from whyserve.games.mixes import Mixes
from whyserve.model.background import background_mean, encoded_background
from whyserve.model.method import Attribution, Context, Scope
from whyserve.structure.additive import Structure


def additive_structure(context: Context) -> Structure:
    """The structure of a request whose route is exact or mixed, as the kernels take it."""
    assert context.model.structure is not None
    return context.model.structure.folded(context.units)


def mixing_cost(scope: Scope) -> float:
    """About how many rows go through the steps for one answer, on the mixed route."""
    return len(scope.background) * 2.0**scope.route.mixed_players


def prepare_additive(context: Context) -> None:
    structure = additive_structure(context)
    if structure.linear or structure.encoding.mixing:
        explain_additive(context, context.background[:1], np.zeros((1, 1), np.intp))
    else:
        kernels.TreeShapley(context, structure, interventional=True).prepare()
        background_mean(context, structure.encoding)


def explain_additive_pairs(
    context: Context, instances: Batch, rivals: Batch, outputs: Ints
) -> Attribution | None:
    """Each row against its own rival. None where columns are mixed, which takes a table a rival."""
    if context.model.probes or additive_structure(context).encoding.mixing:
        return None
    return explain_additive(context, instances.values, outputs, rivals=rivals.values)


def explain_additive(
    context: Context,
    rows: Floats,
    outputs: Ints,
    *,
    interventional: bool = True,
    rivals: Floats | None = None,
) -> Attribution:
    structure = additive_structure(context)
    if structure.encoding.mixing:
        return _explain_mixed(context, structure, rows, outputs)
    encoding = structure.encoding
    trees = structure.trees and kernels.TreeShapley(context, structure, interventional)
    values = np.zeros((*outputs.shape, len(context.players)))
    predictions = np.empty((len(rows), len(context.model.outputs)))
    base_values = np.empty(outputs.shape)
    width = len(encoding.source) * (outputs.shape[1] if structure.linear else 1)
    for batch in batches(len(rows), max(width, values[:1].size)):
        encoded = encoding.encode(rows[batch], context.texts)
        predictions[batch] = context.model.score(encoded, context.units, encoding)
        others = None if rivals is None else encoding.encode(rivals[batch], context.texts)
        if others is not None:
            theirs = context.model.score(others, context.units, encoding)
            base_values[batch] = of_outputs(theirs, outputs[batch])
        if trees:
            values[batch] = trees.explain(encoded, outputs[batch], others)
        if structure.linear:
            baseline = _mean_row(context, structure) if others is None else others
            change = (encoded - baseline)[:, None]
            if trees:  # their columns may be missing, and have no weight
                change = np.nan_to_num(change)
            weights = _weights(context, structure)[outputs[batch]]
            values[batch] += context.players.total(change * weights, encoding.source)
    if trees and not interventional:
        base_values = trees.mean_by_cover[outputs]
    elif rivals is None:
        base_values = background_mean(context, encoding)[outputs]
    return _exact(values, predictions, base_values, outputs)


def _explain_mixed(
    context: Context, structure: Structure, rows: Floats, outputs: Ints
) -> Attribution:
    model, encoding = context.model, structure.encoding
    mixes = Mixes.of(context, encoding)
    trees = structure.trees and model.prepared(
        ("mixed trees", structure, context.players.of_position.tobytes()),
        lambda: kernels.MixedShapley(structure, mixes.sizes, mixes.players, len(context.players)),
    )
    values = np.zeros((*outputs.shape, len(context.players)))
    predictions = np.empty((len(rows), len(model.outputs)))
    for batch in batches(len(rows), len(encoding.source)):
        encoded = np.empty((len(rows[batch]), len(encoding.source)))
        for table in mixes.tables(context, rows[batch]):
            own, chosen = values[batch][table.row], outputs[batch][table.row]
            if trees:
                own += trees.solve(table.cells, structure.affine_link(context.units), chosen)
            if structure.linear:
                _add_mixed_weights(mixes, table.cells, _weights(context, structure)[chosen], own)
            encoded[table.row] = mixes.encoded_row(table)
        predictions[batch] = model.score_by_library(rows[batch], encoded, context.units, encoding)
    base_values = background_mean(context)[outputs]
    return _exact(values / len(context.background), predictions, base_values, outputs)


def _exact(values: Floats, predictions: Floats, base_values: Floats, outputs: Ints) -> Attribution:
    exact = np.ones(len(values), dtype=bool)
    return Attribution(values, of_outputs(predictions, outputs), base_values, exact)


def _weights(context: Context, structure: Structure) -> Floats:
    """Shape (all outputs, encoded columns)."""
    linear, link = structure.linear, structure.affine_link(context.units)
    assert linear is not None
    return context.model.prepared(("weights", link), lambda: link.matrix.T @ linear.weights.T)


def _mean_row(context: Context, structure: Structure) -> Floats:
    def mean() -> Floats:
        background = encoded_background(context, structure.encoding)
        # A rounded mean could leave a constant column's range, and its attribution must be 0.
        return np.clip(background.mean(axis=0), background.min(axis=0), background.max(axis=0))

    return context.model.prepared(("mean row", context.key), mean)


def _add_mixed_weights(mixes: Mixes, cells: Floats, weights: Floats, values: Floats) -> None:
    """Add a table's games to `values` (outputs, players). Each column is a game of its own."""
    for size in np.unique(mixes.sizes).tolist():
        columns = np.flatnonzero(mixes.sizes == size)
        games = cells[mixes.starts[columns, None] + np.arange(2**size)]
        totals = np.nan_to_num((games - games[:, :1]).sum(axis=2))  # missing only if unweighted
        for bit in range(size):
            without, shares = _joining(size, bit)
            gains = (totals[:, without | 1 << bit] - totals[:, without]) @ shares
            np.add.at(values.T, mixes.players[columns, bit], (gains * weights[:, columns]).T)


@cache
def _joining(size: int, bit: int) -> tuple[Ints, Floats]:
    """The subsets that lack this player, and Shapley's weight on its joining each."""
    without = [subset for subset in range(2**size) if not subset >> bit & 1]
    shares = [1 / (size * comb(size - 1, subset.bit_count())) for subset in without]
    return np.array(without), np.array(shares)
