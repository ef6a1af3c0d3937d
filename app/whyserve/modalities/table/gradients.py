"""Rows of a table, or tensors, as the encoded columns of a network's graph."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from whyserve.core.arrays import Floats, batches
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.gradients.graph.backend import GraphBackend
from whyserve.gradients.graph.network import Network
from whyserve.modalities.differentiable import Differentiable, GradientView
from whyserve.model.background import background_mean, encoded_background
from whyserve.model.method import Attribution, Context, Options

REFERENCE_LOC = ("options", "reference")

_IN_WORDS = {"zeros": "zeros", "mean": "the background's mean", "blur": "the image, blurred"}
_BLUR_SHARE = 1 / 8  # the Gaussian's standard deviation, as a share of the image's side


def _named_or_row(value: Any) -> Any:
    if not isinstance(value, list | dict) and value not in _IN_WORDS:
        raise ValueError(f"give one of {', '.join(_IN_WORDS)}, or a row")
    return value


class ReferenceOptions(Options):
    reference: Annotated[
        Literal["zeros", "mean", "blur"] | list[Any] | dict[str, Any],
        BeforeValidator(_named_or_row),
    ] = Field(
        "zeros",
        description="What the row is compared with: `zeros`, the background's `mean`, a `blur` "
        "of the image itself, or a row.",
    )


class ColumnView(GradientView):
    options = ReferenceOptions
    default_steps = 128
    needs = "network"
    has_reveal_cancel = True

    def unsupported_reason(self) -> str | None:
        if self.baseline == "blur" and len(self.scope.profile.schema.tensor_shape or ()) < 2:
            return "only an image can be blurred; use zeros, mean or a row as the reference"
        return None

    def reference(self) -> str | None:
        return self.baseline and _IN_WORDS.get(self.baseline, "the row in the options")

    def values_per_output(self) -> int:
        return len(self.scope.players)

    def deeplift_cost(self) -> float:
        return 20.0 if self.baseline else 2.0 * len(self.scope.background)

    def split(
        self, context: Context, rows: Floats, k: int, given: Batch | None
    ) -> Iterator[Differentiable]:
        context = context.with_texts(given.texts) if given else context
        model, units, network = context.model, context.units, context.model.network
        assert network is not None
        source, baseline = model.encoding.source, self.baseline
        if baseline in ("zeros", "mean"):
            build = partial(_named_row, context, network, baseline)
            given = Batch(model.prepared((baseline, context.key), build), context.texts)
        shown = None if context.profile.schema.tensor_shape else given

        def pool(found: Attribution) -> Attribution:
            return replace(found, values=context.players.total(found.values, source))

        def keep(start: int, run: Any) -> Any:
            return model.prepared(("activations", context.key, start), run)

        for batch in batches(len(rows), k * len(source)):
            # The model scores all that the graph will see, and so refuses what it can't take.
            predictions = model.score(inputs := model.encode(rows[batch]), units)
            if baseline is None:
                base_values = background_mean(context)[None]
                baselines = encoded_background(context)[None]
            else:
                row = given or Batch(_blurred(context, network, rows[batch]))
                base_values = model.score(encoded := model.encode(row.values), units)
                baselines = encoded[:, None]
            backend = GraphBackend(
                network.graphs[units], inputs, baselines, base_values, None if baseline else keep
            )
            yield Differentiable(backend, predictions, pool, shown)


def _named_row(context: Context, network: Network, name: str) -> Floats:
    """`zeros` or `mean`, shape (1, width). A column with no such value takes its commonest."""
    schema, background = context.profile.schema, context.background
    source = context.model.encoding.source
    ids = np.isin(np.arange(schema.width), source[network.ids])
    if name == "zeros":
        row = np.zeros(schema.width)
        columns = map(schema.column_at, range(schema.width))
        labels = ~ids & [c.kind == "text" or 0 not in (c.categories or [0]) for c in columns]
    else:
        present = ~np.isnan(background)
        with np.errstate(invalid="ignore"):
            row = np.where(present, background, 0).sum(axis=0) / present.sum(axis=0)
        # A rounded mean could leave a constant column's range, and its attribution must be 0.
        row = np.clip(row, np.fmin.reduce(background), np.fmax.reduce(background))
        row[source[network.whole]] = row[source[network.whole]].round()
        labels = ids | schema.discrete
    for at in np.flatnonzero(labels):
        values, counts = np.unique(background[:, at], return_counts=True)
        row[at] = values[counts.argmax()]
    return row[None]


def _blurred(context: Context, network: Network, rows: Floats) -> Floats:
    """Each tensor blurred over its last two axes, or the two before a short axis of colours."""
    from scipy.ndimage import gaussian_filter

    shape = context.profile.schema.tensor_shape
    assert shape is not None
    if network.ids.any():
        raise InvalidInput.at(REFERENCE_LOC, "ids can't be blurred; use zeros, mean or a row")
    colours_last = len(shape) == 3 and shape[2] <= 4 < shape[0]
    axes = (-3, -2) if colours_last else (-2, -1)
    sigma = [shape[axis] * _BLUR_SHARE for axis in axes]
    images = gaussian_filter(rows.reshape(-1, *shape), sigma, axes=axes).reshape(rows.shape)
    return np.where(network.whole, images.round(), images)
