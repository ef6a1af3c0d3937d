"""Which method `auto` stands for. The choice depends on the model and scope, never on timing."""

from functools import cache
from typing import Any

from whyserve.games.coalitions import enumeration_rows
from whyserve.games.costs import LinkedCosts
from whyserve.methods.exact_shap import ExactShap
from whyserve.methods.gradients import DeepShap
from whyserve.methods.kernel_shap import KernelShap
from whyserve.methods.linear_shap import LinearShap
from whyserve.methods.tree_shap import TreeShap
from whyserve.modalities import modality_of
from whyserve.modalities.base import Modality
from whyserve.model.method import Method, Scope

AUTO = "auto"
AFFORDABLE_EXACT_EVALUATIONS = 2**17
MOST_ENUMERATED_PLAYERS = 16
_AFFORDABLE_NANOSECONDS = 5e8


def choose_method(scope: Scope) -> Method[Any]:
    modality = type(modality_of(scope.profile.schema))
    methods = _candidates(modality)
    for name in modality.preferred_methods:
        method = methods[name]
        # If masked rows failed at registration, kernel_shap would do no better than exact_shap.
        has_failed = name in scope.profile.failures and name != "exact_shap"
        usable = not has_failed and method.unsupported_reason(scope, method.options()) is None
        if usable and (name != "exact_shap" or _can_enumerate(scope)):
            return method
    return methods["kernel_shap"]


@cache
def _candidates(modality: type[Modality]) -> dict[str, Method[Any]]:
    """The Shapley methods. They aren't read from the table, whose `drift` calls on `auto`."""
    methods: list[Method[Any]] = [LinearShap(), TreeShap(), ExactShap(), DeepShap(), KernelShap()]
    return {method.name: method.for_modality(modality) for method in methods}


def _can_enumerate(scope: Scope) -> bool:
    if enumeration_rows(scope) <= AFFORDABLE_EXACT_EVALUATIONS:
        return True
    costs = LinkedCosts.of(scope) if len(scope.players) <= MOST_ENUMERATED_PLAYERS else None
    return costs is not None and costs.enumerating <= _AFFORDABLE_NANOSECONDS
