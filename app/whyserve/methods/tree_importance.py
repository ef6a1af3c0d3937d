"""How much a tree ensemble used each player in training, by XGBoost's five definitions."""

from typing import Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.model.method import Context, DatasetMethod, Importance, Options, Scope
from whyserve.structure.trees import Trees

Kind = Literal["weight", "gain", "cover", "total_gain", "total_cover"]

_NOTE = "Read from the trees as they were trained: the rows, labels and background play no part."


class TreeImportanceOptions(Options):
    kind: Kind = Field(
        "total_gain",
        description="`weight` counts a feature's splits. `gain` is their mean loss reduction "
        "and `cover` the mean training weight that reached them; `total_` sums those.",
    )


class TreeImportance(DatasetMethod[TreeImportanceOptions]):
    name = "tree_importance"
    summary = "How often and to what effect a tree ensemble splits on each feature."
    options = TreeImportanceOptions
    needs = "splits"
    needs_additive_units = False

    def cost(self, scope: Scope, options: TreeImportanceOptions) -> float:
        return 1.0

    def measure(
        self,
        context: Context,
        options: TreeImportanceOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Importance:
        model, structure = context.model, context.model.structure
        assert structure is not None
        assert structure.trees is not None
        trees, signs = structure.trees, structure.affine_link(structure.affine_units[0]).matrix
        roots: dict[str | None, Ints] = {None: trees.roots}
        if outputs is not None:
            roots = {model.outputs[at]: _roots_behind(trees, signs[:, at]) for at in outputs}
        values = [_importance(context, trees, some, options.kind) for some in roots.values()]
        return Importance(np.array(values), tuple(roots), details={"note": _NOTE})


def _roots_behind(trees: Trees, signs: Floats) -> Ints:
    """A boosted multiclass model has trees for each class; other trees serve every output."""
    return trees.roots[_joined([trees.adding_to(int(score)) for score in np.flatnonzero(signs)])]


def _importance(context: Context, trees: Trees, roots: Ints, kind: Kind) -> Floats:
    splits = _joined(trees.splits_by_depth(roots))
    players = context.players.of_position[context.model.encoding.source[trees.feature[splits]]]
    count = len(context.players)
    weight = np.bincount(players, minlength=count).astype(np.float64)
    if kind == "weight":
        return weight
    amounts = trees.gain if kind.endswith("gain") else trees.cover
    total = np.bincount(players, amounts[splits], minlength=count).astype(np.float64)
    return total if kind.startswith("total") else total / np.maximum(weight, 1)


def _joined(parts: list[Ints]) -> Ints:
    return np.unique(np.concatenate([np.empty(0, dtype=np.intp), *parts]))
