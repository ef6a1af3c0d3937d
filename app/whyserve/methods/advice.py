"""What would make a model quicker to explain, or exact. GET /models/{id} shows it."""

from dataclasses import replace

from whyserve.games.costs import LinkedCosts
from whyserve.methods.auto import MOST_ENUMERATED_PLAYERS, choose_method
from whyserve.model.method import Scope

_CLOSED_FORMS = ("linear_shap", "tree_shap")
_UNMEASURED = (
    "How far deep_shap is from its Shapley values is not known. Registering it again measures "
    "that, and `auto` then gives the Shapley values if they are affordable."
)


def advice_for(scope: Scope) -> list[str]:
    """Empty where `auto` is as quick as it can be."""
    profile, method = scope.profile, choose_method(scope).name
    if method == "deep_shap":
        return [_UNMEASURED] * (profile.deep_shap is None)
    if profile.media:
        return []
    if method in _CLOSED_FORMS:
        return _on_probes(scope)
    advice = [
        f"Units of {units} are explained exactly by {quick}, at close to the cost of a prediction."
        for units in profile.units
        if (quick := choose_method(replace(scope, units=units)).name) in _CLOSED_FORMS
    ]
    if profile.remote:
        advice.append("Every coalition is sent to its server. Register the model's own file.")
    elif method == "kernel_shap" and (distance := profile.shapley_distance(scope.units)):
        advice.append(f"deep_shap is far quicker, but was {distance:.0%} from the Shapley values.")
    elif reason := profile.structure.reason or scope.route.reason:
        advice.append(f"Every coalition is scored by the model itself, because {reason}.")
    if method == "kernel_shap":
        most = MOST_ENUMERATED_PLAYERS if LinkedCosts.of(scope) else 10
        if len(scope.players) > most:
            advice.append(
                f"Its {len(scope.players)} features are sampled. Joined by `groups` into about "
                f"{most} or fewer, they are exact."
            )
    advice.append(f"Time grows with the background's rows, which are {len(scope.background)}.")
    return advice + _on_probes(scope)


def _on_probes(scope: Scope) -> list[str]:
    if not scope.profile.probed:
        return []
    return [
        "A step of your own is run on many mixes for each answer, to check which columns it "
        "reads. Say that in `derived`, for every column that it gives, to save this."
    ]
