"""What all the rows that are explained against one background share. It is kept with the model."""

from whyserve.core.arrays import Floats
from whyserve.model.method import Context
from whyserve.structure.encoding import Encoding


def encoded_background(context: Context, encoding: Encoding | None = None) -> Floats:
    """The background in this encoding or the model's, shape (background rows, encoded columns)."""
    used = encoding or context.model.encoding
    key = ("background", used, context.key)
    return context.model.prepared(key, lambda: used.encode(context.background, context.texts))


def background_predictions(context: Context, encoding: Encoding | None = None) -> Floats:
    """The model's predictions for the background, shape (background rows, all outputs)."""
    model, used = context.model, encoding or context.model.encoding
    return model.prepared(
        ("background predictions", used, context.key),
        lambda: model.score(encoded_background(context, used), context.units, used),
    )


def background_mean(context: Context, encoding: Encoding | None = None) -> Floats:
    """The base value of every output, shape (all outputs,)."""
    return context.model.prepared(
        ("base values", encoding, context.key),
        lambda: background_predictions(context, encoding).mean(axis=0),
    )
