"""The one reference that DeepLIFT and integrated gradients compare a row with."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.method import Context, Scope
from whyserve.modalities import parse_rows

_NAMES = ("zeros", "mean", "blur")
_LOC = ("options", "reference")
_BLUR_SHARE = 1 / 8  # the Gaussian's standard deviation, as a share of the image's side


def _named_or_row(value: Any) -> Any:
    if value not in _NAMES and not isinstance(value, list | dict):
        raise ValueError(f"give one of {', '.join(_NAMES)}, or a row")
    return value


Reference = Annotated[
    Literal["zeros", "mean", "blur"] | list[Any] | dict[str, Any],
    BeforeValidator(_named_or_row),
    Field(
        description="What the row is compared with: `zeros`, the background's `mean`, a `blur` "
        "of the image itself, or a row."
    ),
]


def unsupported_reason(scope: Scope, reference: Reference) -> str | None:
    if reference == "blur" and len(scope.profile.schema.tensor_shape or ()) < 2:
        return "only an image can be blurred; use zeros, mean or a row as the reference"
    return None


def given_row(scope: Scope, reference: Reference) -> Batch | None:
    if isinstance(reference, str):
        return None
    try:
        return parse_rows(scope.profile.schema, [reference], _LOC)
    except InvalidInput as error:  # there is one row, so its number says nothing
        faults = [fault | {"loc": [*_LOC, *fault["loc"][3:]]} for fault in error.errors]
        raise InvalidInput.of(faults) from None


def fixed_row(context: Context, name: Reference) -> Floats | None:
    """`zeros` or `mean` as one row. Where a column has no such value, its commonest stands in."""
    if name == "blur":
        return None
    schema, background, network = context.profile.schema, context.background, context.model.network
    assert network is not None
    source = context.model.encoding.source
    ids = np.isin(np.arange(schema.width), source[network.ids])
    if name == "zeros":
        row = np.zeros(schema.width)
        columns = map(schema.column_at, range(schema.width))
        labels = ~ids & [c.kind == "text" or 0 not in (c.categories or [0]) for c in columns]
    else:
        present = ~np.isnan(background)
        row = np.where(present, background, 0).sum(axis=0) / present.sum(axis=0)
        # A rounded mean could leave a constant column's range, and its attribution must be 0.
        row = np.clip(row, np.fmin.reduce(background), np.fmax.reduce(background))
        row[source[network.whole]] = row[source[network.whole]].round()
        labels = ids | schema.discrete
    for at in np.flatnonzero(labels):
        values, counts = np.unique(background[:, at], return_counts=True)
        row[at] = values[counts.argmax()]
    return row[None]


def blurred(context: Context, rows: Floats) -> Floats:
    """The two spatial axes are the last two, unless the last is short enough to be colours."""
    from scipy.ndimage import gaussian_filter

    shape, network = context.profile.schema.tensor_shape, context.model.network
    assert shape is not None and network is not None
    if network.ids.any():
        raise InvalidInput.at(_LOC, "ids can't be blurred; use zeros, mean or a row")
    colours_last = len(shape) == 3 and shape[2] <= 4 < shape[0]
    axes = (-3, -2) if colours_last else (-2, -1)
    sigma = [shape[axis] * _BLUR_SHARE for axis in axes]
    images = gaussian_filter(rows.reshape(-1, *shape), sigma, axes=axes).reshape(rows.shape)
    return np.where(network.whole, images.round(), images)
