"""What is only the rounding of floats, such as an attribution of 2e−16, is shown as 0."""

from collections.abc import Iterator
from typing import Any

from whyserve.core.wording import Json

_ROUNDING = 1e-13  # of the result's largest figure
# Sums and differences of predictions, which may cancel. A row's own values are never among them.
_COMPUTED = {
    *("attribution", "interaction", "importance", "shift", "mean", "mean_size", "values"),
    *("base_value", "base_shift", "rest", "residual", "prediction_gap", "prediction_shift"),
}
_PREDICTIONS = {"prediction", "predictions", "prediction_mean"}
_AS_GIVEN = {"request", "options", "value", "conditions", "elements", "elements_stderr", "ice"}


def without_rounding(result: Json) -> Json:
    """A copy to draw or to list. It is the result itself if no figure is that small."""
    sizes = [*_sizes(result, None)]
    least = _ROUNDING * max(sizes, default=0)
    return _zeroed(result, None, least) if any(0 < size < least for size in sizes) else result


def _sizes(node: Any, name: str | None) -> Iterator[float]:
    if isinstance(node, dict):
        for key, member in node.items():
            if key not in _AS_GIVEN:
                yield from _sizes(member, key)
    elif isinstance(node, list):
        for member in node:
            yield from _sizes(member, name)
    elif isinstance(node, float) and (name in _COMPUTED or name in _PREDICTIONS):
        yield abs(node)


def _zeroed(node: Any, name: str | None, least: float) -> Any:
    if isinstance(node, float):
        return 0.0 if name in _COMPUTED and abs(node) < least else node
    if name in _AS_GIVEN or not isinstance(node, dict | list):
        return node
    if isinstance(node, dict):
        return {key: _zeroed(member, key, least) for key, member in node.items()}
    return [_zeroed(member, name, least) for member in node]
