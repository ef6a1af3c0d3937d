"""Which method `auto` stands for. The choice depends on the model and scope, never on timing."""

from typing import Any

from whyserve.games.coalitions import enumeration_rows
from whyserve.games.costs import ParsedCosts
from whyserve.methods import methods_for
from whyserve.modalities import modality_of
from whyserve.model.method import Method, Scope

AUTO = "auto"
AFFORDABLE_EXACT_EVALUATIONS = 2**17
MOST_ENUMERATED_PLAYERS = 16
_AFFORDABLE_NANOSECONDS = 5e8


def choose_method(scope: Scope) -> Method[Any]:
    methods = methods_for(scope.profile)
    for name in modality_of(scope.profile.schema).preferred_methods:
        method = methods[name]
        usable = method.unsupported_reason(scope, method.options()) is None
        if usable and (name != "exact_shap" or _can_enumerate(scope)):
            return method
    return methods["kernel_shap"]


def _can_enumerate(scope: Scope) -> bool:
    if enumeration_rows(scope) <= AFFORDABLE_EXACT_EVALUATIONS:
        return True
    costs = ParsedCosts.of(scope) if len(scope.players) <= MOST_ENUMERATED_PLAYERS else None
    return costs is not None and costs.enumerating <= _AFFORDABLE_NANOSECONDS
