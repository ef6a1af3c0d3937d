"""What every game against one background shares, kept with the model."""

from whyserve.core.arrays import Floats
from whyserve.core.method import Context


def encoded_background(context: Context) -> Floats:
    model = context.model
    return model.prepared(("background", context.key), lambda: model.encode(context.background))


def background_predictions(context: Context) -> Floats:
    """The model's predictions for the background, shape (background rows, all outputs)."""
    model = context.model
    return model.prepared(
        ("background predictions", context.key),
        lambda: model.score(encoded_background(context), context.units),
    )


def background_mean(context: Context) -> Floats:
    """The base value of every output."""
    return context.model.prepared(
        ("base values", context.key), lambda: background_predictions(context).mean(axis=0)
    )
