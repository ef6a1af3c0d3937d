"""The table of methods. It yields the request schema, GET /methods and the conformance tests."""

from typing import Any

from whyserve.core.method import Method
from whyserve.core.model import Profile
from whyserve.methods.anchors import Anchors
from whyserve.methods.counterfactual import Counterfactual
from whyserve.methods.deep import DeepLift, DeepShap, IntegratedGradients
from whyserve.methods.drift import Drift
from whyserve.methods.effects import AccumulatedEffects, PartialDependence
from whyserve.methods.exact_shap import ExactShap
from whyserve.methods.importance import FeatureSelection, Permutation, SingleFeatureAuc
from whyserve.methods.interactions import ShapInteractions
from whyserve.methods.kernel_shap import KernelShap
from whyserve.methods.lime import Lime
from whyserve.methods.linear_shap import LinearShap
from whyserve.methods.media import PICTURE_METHODS, TEXT_METHODS, GradCam
from whyserve.methods.senet_gates import SenetGates
from whyserve.methods.tree_importance import TreeImportance
from whyserve.methods.tree_shap import TreeShap

_ALL: list[Method[Any]] = [
    LinearShap(),
    TreeShap(),
    ExactShap(),
    KernelShap(),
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
    Counterfactual(),
    ShapInteractions(),
    Anchors(),
    PartialDependence(),
    AccumulatedEffects(),
]

METHODS: dict[str, Method[Any]] = {method.name: method for method in _ALL}

_OF_TEXT = METHODS | {method.name: method for method in TEXT_METHODS}
_OF_PICTURES = METHODS | {method.name: method for method in PICTURE_METHODS}


def methods_for(profile: Profile) -> dict[str, Method[Any]]:
    """The same names. Words and pictures have their own forms of some, with further options."""
    schema = profile.schema
    return _OF_PICTURES if schema.is_picture else _OF_TEXT if schema.has_text else METHODS
