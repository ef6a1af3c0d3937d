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
# A network's multiply-adds for one row, by whether it is one of many. 5e10 take a second or two.
_AFFORDABLE_OPERATIONS = {False: 5e10, True: 1e9}
# How far deep_shap may be from the Shapley values. For columns, as far as kernel_shap may be. For
# an image, kernel_shap gives regions in place of a map, which is better only than a poor map.
_NEAR_ENOUGH, _NEAR_ENOUGH_FOR_A_MAP = 0.02, 0.5


def choose_method(scope: Scope, *, over_rows: bool = False) -> Method[Any]:
    """`over_rows` is for a mean over hundreds of rows, of which each can afford less."""
    modality = type(modality_of(scope.profile.schema))
    methods = _candidates(modality)
    for name in modality.preferred_methods:
        method = methods[name]
        # If masked rows failed at registration, kernel_shap would do no better than exact_shap.
        has_failed = name in scope.profile.failures and name != "exact_shap"
        if has_failed or method.unsupported_reason(scope, method.options()):
            continue
        if name == "exact_shap" and not _can_enumerate(scope):
            continue
        if name == "deep_shap" and _sampling_is_better(scope, methods["kernel_shap"], over_rows):
            continue
        return method
    return methods["kernel_shap"]


@cache
def _candidates(modality: type[Modality]) -> dict[str, Method[Any]]:
    """The Shapley methods. They aren't read from the table, whose `drift` calls on `auto`."""
    methods: list[Method[Any]] = [LinearShap(), TreeShap(), ExactShap(), DeepShap(), KernelShap()]
    return {method.name: method.for_modality(modality) for method in methods}


def _sampling_is_better(scope: Scope, sampling: Method[Any], over_rows: bool) -> bool:
    """Whether deep_shap didn't add up at registration, or was far off and needn't be used."""
    profile, check = scope.profile, scope.profile.deep_shap
    if check is None or sampling.name in profile.failures:
        return False
    if not check.adds_up:
        return True
    distance = profile.shapley_distance(scope.units)
    if profile.media and (distance or 0) <= _NEAR_ENOUGH_FOR_A_MAP:
        return False
    if distance is not None and distance <= _NEAR_ENOUGH:
        return False
    evaluations = sampling.cost(scope, sampling.resolve(scope, sampling.options(), False))
    return evaluations * check.operations <= _AFFORDABLE_OPERATIONS[over_rows]


def _can_enumerate(scope: Scope) -> bool:
    if enumeration_rows(scope) <= AFFORDABLE_EXACT_EVALUATIONS:
        return True
    costs = LinkedCosts.of(scope) if len(scope.players) <= MOST_ENUMERATED_PLAYERS else None
    return costs is not None and costs.enumerating <= _AFFORDABLE_NANOSECONDS
