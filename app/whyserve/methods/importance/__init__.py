"""Methods that rank the players over a data set."""

from whyserve.methods.importance.permutation import Permutation
from whyserve.methods.importance.selection import FeatureSelection
from whyserve.methods.importance.single_feature import SingleFeatureAuc

__all__ = ["FeatureSelection", "Permutation", "SingleFeatureAuc"]
