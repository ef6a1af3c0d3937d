"""Which method `auto` stands for. The choice depends on the model and scope, never on timing."""

from typing import Any

from whyserve.core.method import Method, Scope
from whyserve.methods import METHODS

AUTO = "auto"
AFFORDABLE_EXACT_EVALUATIONS = 2**17


def choose_method(scope: Scope) -> Method[Any]:
    for name in ("linear_shap", "tree_shap", "exact_shap", "deep_shap"):
        method = METHODS[name]
        options = method.options()
        if method.refusal(scope, options) is None and (
            name != "exact_shap" or method.cost(scope, options) <= AFFORDABLE_EXACT_EVALUATIONS
        ):
            return method
    return METHODS["kernel_shap"]
