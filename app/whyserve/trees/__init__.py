"""Compiled kernels over tree ensembles. Other packages use only the names that are listed here.

A kernel's module is imported when one of its names is first read, since that loads numba and
compiles the kernel or loads it from disk. So write `trees.TreeShapley(...)` where it is needed.
"""

from typing import TYPE_CHECKING, Any

from whyserve.core.imports import import_whole
from whyserve.trees.costs import mixed_predictions_per_row, predictions_per_row

if TYPE_CHECKING:
    from whyserve.trees.curves import CurveWalker
    from whyserve.trees.fused_link import FusedLink
    from whyserve.trees.grids import GridWalker
    from whyserve.trees.mixed import MixedShapley
    from whyserve.trees.pairs import add_pairs
    from whyserve.trees.shapley import TreeShapley
    from whyserve.trees.terms import Columns, Terms, margin_sums, shapley_values, table_sizes

_MODULES = {
    "TreeShapley": "shapley",  # Shapley values under an affine link
    "MixedShapley": "mixed",  # the same, over encoded columns that read several players
    "add_pairs": "pairs",  # interaction indices
    "CurveWalker": "curves",  # margins along one column at a time
    "GridWalker": "grids",  # margins over a grid of several columns
    "margin_sums": "terms",  # margins of coalitions, for any link
    "Terms": "terms",
    "Columns": "terms",
    "table_sizes": "terms",
    "shapley_values": "terms",
    "FusedLink": "fused_link",  # a link of those margins, in one pass
}
__all__ = [
    "Columns",
    "CurveWalker",
    "FusedLink",
    "GridWalker",
    "MixedShapley",
    "Terms",
    "TreeShapley",
    "add_pairs",
    "margin_sums",
    "mixed_predictions_per_row",
    "predictions_per_row",
    "shapley_values",
    "table_sizes",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    globals()[name] = getattr(import_whole(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]
