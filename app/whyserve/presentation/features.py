"""A result's features, as its request names them."""

import numpy as np

from whyserve.core.axes import features_by
from whyserve.core.wording import Json


def features_in_order(result: Json) -> list[str]:
    """Along the axes of `by`, or else as the columns of its first instance, if it holds one."""
    request, group_of = result["request"], _group_of(result)
    if by := request.get("by"):
        names = features_by(result["axes"], by)[0]
    else:
        names = (request["instances"] or [{}])[0] or ()
    return list(dict.fromkeys(group_of.get(name, name) for name in names))


def values_by(result: Json, instance: Json) -> Json:
    """An instance's value for each feature of the request's `by`: its number, or a list."""
    names, of_position = features_by(result["axes"], result["request"]["by"])
    cells, group_of = np.array([*instance.values()], dtype=object).flat, _group_of(result)
    held: dict[str, list[object]] = {}
    for at, cell in zip(of_position.tolist(), cells, strict=True):
        held.setdefault(group_of.get(names[at], names[at]), []).append(cell)
    return {name: own if len(own) > 1 else own[0] for name, own in held.items()}


def _group_of(result: Json) -> dict[str, str]:
    return {name: group for group, names in result["request"]["groups"].items() for name in names}
