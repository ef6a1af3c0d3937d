"""Try each method on a model as it is registered, so that none is offered that can't run on it.

A method that reads the model's insides explains one row, with as little work as it allows. The
others ask a model only to score masked rows, so one small batch of those stands for them all.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception
from whyserve.methods import methods_for
from whyserve.methods.gradients import GradientMethod
from whyserve.methods.running import run_dataset, run_rows
from whyserve.methods.shapley_distance import check_deep_shap
from whyserve.modalities import modality_of
from whyserve.model.method import Context, DatasetMethod, Method, RowMethod
from whyserve.model.profile import Failure, Profile
from whyserve.model.verify import PASSING_ERRORS

_MASKS = {False: 16, True: 3}  # by whether the model is slow
# A residual must pass both of these shares: of the values' total size, and of what they explain.
_OF_SIZE, _OF_CHANGE = 0.01, 0.1


def tried_profile(context: Context) -> Profile:
    """The profile, with the methods that fail and with how near deep_shap comes."""
    profile, checks = replace(context.profile, failures=_failed_methods(context)), []
    method = methods_for(profile)["deep_shap"]
    if not method.unsupported_reason(replace(context, profile=profile), method.options()):
        # It is left unmeasured if the model refuses the masked rows.
        _attempt(lambda: checks.append(check_deep_shap(context)), "masked rows")
    return replace(profile, deep_shap=checks[0] if checks else None)


def _failed_methods(context: Context) -> dict[str, Failure]:
    """Of the methods that the profile allows with their default options, those that fail."""
    of_masks, failures = _attempt(partial(_score_masks, context), "masked rows"), {}
    # Another request's groups or background give other masked rows.
    of_masks = of_masks and replace(of_masks, is_final=False)
    for name, method in methods_for(context.profile).items():
        if method.unsupported_reason(context, method.options()):
            continue
        if method.needs or isinstance(method, GradientMethod):
            failure = _attempt(partial(_run, context, method), "a row of its data")
        else:
            failure = None if method.needs_labels else of_masks
        if failure:
            failures[name] = failure
    return failures


def _attempt(trial: Callable[[], None], tried_on: str) -> Failure | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            trial()
    except PASSING_ERRORS:
        raise
    except InvalidInput as error:
        return Failure(f"it failed on {tried_on} at registration: {error.detail}", is_final=False)
    except WhyserveError:
        raise
    except Exception as error:
        reason = f"it failed on {tried_on} at registration: {describe_exception(error)}"
        return Failure(reason, is_final=True)
    return None


def _score_masks(context: Context) -> None:
    masker = modality_of(context.profile.schema).masker
    masked = masker(context, masker.options()).mask(context, context.sample[0])
    space, count = masked.space, _MASKS[context.is_slow]
    if len(space.players):
        shares = np.linspace(0, 1, count, endpoint=False)[:, None]  # from none to most
        kept = masked.rng().random((count, len(space.players))) < shares
        others = space.population[: max(1, len(space.population) // 2)]  # of parts: all absent
        others = others[np.arange(count) % len(others)]
        space.score(np.where(kept[:, space.players.of_position], masked.row, others))


def _run(context: Context, method: Method[Any]) -> None:
    row, options = Batch(context.sample[:1]), method.options()
    if isinstance(method, DatasetMethod):
        run_dataset(context, method, options, row, None, None)
        return
    if isinstance(method, GradientMethod):
        context = replace(context, background=context.background[-1:], key=b"trial")
        options = options.model_copy(update={"steps": 1} if "steps" in vars(options) else {})
    found = run_rows(context, method, options, row, np.array([[len(context.profile.outputs) - 1]]))
    if not np.isfinite(found.values).all():
        raise InvalidInput("its values were not finite")
    if isinstance(method, RowMethod) and method.adds_up and found.base_value is not None:
        change = (found.prediction - found.base_value).item()
        size = np.abs(found.values).sum() if found.sizes is None else found.sizes.item()
        allowed = max(_OF_SIZE * size, _OF_CHANGE * abs(change))
        rounding = 1e-3 * max(abs(found.prediction.item()), 1)
        if abs(residual := change - found.values.sum()) > allowed + rounding:
            raise InvalidInput(f"its values missed the prediction by {residual:.3g}")
