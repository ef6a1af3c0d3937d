"""The table of methods. It yields the request schema, GET /methods and the conformance tests."""

from copy import copy
from functools import cache
from typing import Any

from whyserve.methods.anchors import Anchors
from whyserve.methods.counterfactual import Counterfactual
from whyserve.methods.drift import Drift
from whyserve.methods.effects import AccumulatedEffects, PartialDependence
from whyserve.methods.evaluation import FairnessMethod, PerformanceMethod
from whyserve.methods.exact_shap import ExactShap
from whyserve.methods.gradients import DeepLift, DeepShap, GradCam, IntegratedGradients
from whyserve.methods.importance import FeatureSelection, Permutation, SingleFeatureAuc
from whyserve.methods.interactions import ShapInteractions
from whyserve.methods.kernel_shap import KernelShap
from whyserve.methods.leave_one_out import LeaveOneOut
from whyserve.methods.lime import Lime
from whyserve.methods.linear_shap import LinearShap
from whyserve.methods.senet_gates import SenetGates
from whyserve.methods.tree_importance import TreeImportance
from whyserve.methods.tree_shap import TreeShap
from whyserve.modalities import modality_of
from whyserve.modalities.base import Modality
from whyserve.model.method import Method
from whyserve.model.profile import Profile

_ALL: list[Method[Any]] = [
    LinearShap(),
    TreeShap(),
    ExactShap(),
    KernelShap(),
    LeaveOneOut(),
    DeepShap(),
    DeepLift(),
    IntegratedGradients(),
    GradCam(),
    Lime(),
    SenetGates(),
    Permutation(),
    SingleFeatureAuc(),
    TreeImportance(),
    FeatureSelection(),
    Drift(),
    PerformanceMethod(),
    FairnessMethod(),
    Counterfactual(),
    ShapInteractions(),
    Anchors(),
    PartialDependence(),
    AccumulatedEffects(),
]

METHODS: dict[str, Method[Any]] = {method.name: method for method in _ALL}


def methods_for(profile: Profile) -> dict[str, Method[Any]]:
    """The table for one model, whose modality may add options such as `segments`."""
    return _of_modality(type(modality_of(profile.schema)))


@cache
def _of_modality(modality: type[Modality]) -> dict[str, Method[Any]]:
    only = modality.only_methods
    reason = f"the methods for {modality.name} are {', '.join(only)}"
    return {
        name: _refusing(method, reason)
        if only and name not in only
        else method.for_modality(modality)
        for name, method in METHODS.items()
    }


def _refusing(method: Method[Any], reason: str) -> Method[Any]:
    own: Any = copy(method)
    own.unsupported_reason = lambda scope, options: reason
    return own
