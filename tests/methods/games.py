"""Black boxes whose Shapley values are known at any width."""

import numpy as np

from tests.support.models import Formula
from tests.support.truth import brute_force_shapley


class Polynomial:
    """A sum of products of up to `order` columns. Each term is a small game of its own."""

    def __init__(self, width, terms, order, seed=0):
        rng = np.random.default_rng(seed)
        self.width = width
        self.terms = [
            (rng.normal(), rng.choice(width, 1 + at % order, replace=False)) for at in range(terms)
        ]

    def __call__(self, rows):
        return sum(weight * rows[:, columns].prod(axis=1) for weight, columns in self.terms)

    def shapley(self, row, background):
        values = np.zeros(self.width)
        for weight, at in self.terms:
            values[at] += weight * brute_force_shapley(_product, row[at], background[:, at])
        return values

    def registered(self, lab, background_rows):
        """The model's id, a row, and that row's true values."""
        row, *background = np.random.default_rng(1).normal(size=(1 + background_rows, self.width))
        background = np.array(background)
        model_id = lab.register(Formula(self), background, background=background)
        return model_id, row, self.shapley(row, background)


def _product(rows):
    return rows.prod(axis=1)
