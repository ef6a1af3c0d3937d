"""What a method can't be asked of a model, so that a form needn't offer it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.methods import METHODS
from whyserve.model.method import Method, Scope


def takes_against(scope: Scope, method: Method[Any]) -> bool:
    """Whether it compares a row with its rival, and not with a reference of its own."""
    against = replace(scope, has_rivals=True)
    return method.takes_rivals and not method.reference(against, method.options())


def unusable_options(
    scope: Scope, method: Method[Any], labels: Floats | None
) -> dict[str, list[Any]]:
    """By option, its listed values that are refused on the stored sample, with its labels."""

    def is_refused(name: str, value: Any) -> bool:
        options = method.options().model_copy(update={name: value})
        if (name, value) == ("metric", "auc") and scope.profile.task == "regression":
            return labels is None or len(np.unique(labels)) != 2
        if name == "rank_by" and METHODS[value].needs_labels and labels is None:
            return True
        try:
            method.resolve(scope, options, labels is not None)
        except InvalidInput:
            return True
        return method.unsupported_reason(scope, options) is not None

    refused = {
        name: [value for value in _listed(field.annotation) if is_refused(name, value)]
        for name, field in method.options.model_fields.items()
    }
    return {name: values for name, values in refused.items() if values}


def _listed(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for part in get_args(annotation):
            yield from _listed(part)
