"""A model with known Shapley values. The real Triton runs this file too, with numpy alone."""

import numpy as np

MISSING = 7.0  # what the model takes a missing value for


def weights(width):
    return np.arange(1, width + 1) / 3


def weighted_sum(tensors):
    """Tensors of one axis are one row, and give a score with no axis for rows. A text counts as
    its length."""
    parts = [np.vectorize(len)(t) if t.dtype == object else t for t in map(np.atleast_2d, tensors)]
    rows = np.hstack([part.reshape(len(part), -1).astype(float) for part in parts])
    scores = np.nan_to_num(rows, nan=MISSING) @ weights(rows.shape[1])
    return np.stack([scores, -scores], axis=1).reshape([2] if tensors[0].ndim == 1 else [-1, 2])


def true_attributions(rows, background):
    rows, background = (np.asarray(t, dtype=float).reshape(len(t), -1) for t in (rows, background))
    return (np.nan_to_num(rows, nan=MISSING) - background.mean(axis=0)) * weights(rows.shape[1])
