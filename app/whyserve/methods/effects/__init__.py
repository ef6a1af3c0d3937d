"""How the prediction responds to one column, or two: partial dependence and ALE."""

from whyserve.methods.effects.accumulated import AccumulatedEffects
from whyserve.methods.effects.dependence import PartialDependence

__all__ = ["AccumulatedEffects", "PartialDependence"]
