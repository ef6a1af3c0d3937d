"""The order of a result's features, which its explanations list by size."""

from whyserve.core.axes import features_by
from whyserve.core.wording import Json


def features_in_order(result: Json) -> list[str]:
    """Along the axes of `by`, or else as the columns of its first instance, if it holds one."""
    request = result["request"]
    group_of = {name: group for group, members in request["groups"].items() for name in members}
    if by := request.get("by"):
        names = features_by(result["axes"], by)[0]
    else:
        names = (request["instances"] or [{}])[0] or ()
    return list(dict.fromkeys(group_of.get(name, name) for name in names))
