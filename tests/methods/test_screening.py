"""kernel_shap on many sources: few coalitions, and error bars that cover the Shapley values."""

import math

import numpy as np
import pytest

from tests.modalities.generation.models import ROW, SOURCES, parts_of, tiny
from whyserve import Explainer, InvalidInput
from whyserve.games.game import Game
from whyserve.methods.kernel_shap import solve_by_screening
from whyserve.methods.kernel_shap.sums import Sums

PLAYERS = 12
MASKS = (np.arange(2**PLAYERS)[:, None] >> np.arange(PLAYERS) & 1).astype(float)


class Played(Game):
    def __init__(self, value, players=PLAYERS):
        super().__init__(np.ones((1, players), bool), 1, players)
        self.value = value

    def score(self, masks, references):
        return self.value(masks * 1.0)[:, None]


def solved(game, seed=0, budget=None):
    rng = np.random.default_rng(seed)
    return solve_by_screening(game, budget, 0.5, Sums(game, None), rng, 0.5)


def truth_of(value):
    sizes = MASKS.sum(axis=1).astype(int)
    weights = np.array([*(1 / math.comb(PLAYERS - 1, size) for size in range(PLAYERS)), 0])
    return value(MASKS) @ np.where(MASKS, weights[sizes - 1, None], -weights[sizes, None]) / PLAYERS


def attention(rng, *keys):
    """A mean of the sources' values, in which each key has far more weight."""
    weights, values = rng.lognormal(0, 0.6, PLAYERS), rng.normal(2, 1.2, PLAYERS)
    weights[: len(keys)], values[: len(keys)] = 20, keys
    return lambda x: -np.logaddexp(0, 11 - x @ (weights * values) / (0.7 + x @ weights))


GAMES = {
    "one source": lambda rng: attention(rng, 12),
    "two that agree": lambda rng: attention(rng, 12, 11),
    "two that conflict": lambda rng: attention(rng, 12, 0),
    "none": attention,
    "three that need each other": lambda _: lambda x: 10 * x[:, :3].prod(axis=1),
    # Neither alone nor left out does any source show an effect.
    "any two of three": lambda _: lambda x: 10.0 * (x[:, :3].sum(axis=1) >= 2),
    "one of each pair": lambda _: lambda x: 10 * x[:, :2].max(axis=1) * x[:, 2:4].max(axis=1),
}


@pytest.mark.parametrize("budget", [None, 44])
@pytest.mark.parametrize("name", GAMES)
def test_error_bars_cover(name, budget):
    covered, evaluations = [], []
    for seed in range(20):
        value = GAMES[name](np.random.default_rng(seed))
        answer, truth = solved(game := Played(value), seed, budget), truth_of(value)
        assert answer.values.sum() == pytest.approx(truth.sum())
        covered += [np.abs(answer.values[0] - truth) <= 1.96 * answer.stderr[0] + 1e-9]
        evaluations.append(game.model_rows)
    assert np.mean(covered) >= 0.93
    assert np.mean(covered, axis=0)[:2].mean() >= 0.85  # the sources that matter
    assert max(evaluations) <= 44


@pytest.mark.parametrize("name", ["any two of three", "one of each pair"])
def test_what_screening_cannot_see_is_warned_of_and_a_larger_budget_finds_it(name):
    value = GAMES[name](None)
    assert "raise max_evaluations" in solved(Played(value)).warnings[0]
    answer = solved(Played(value), budget=258)
    assert not answer.screened
    np.testing.assert_allclose(answer.values[0], truth_of(value), atol=0.5)


def test_an_additive_game_of_many_players_is_exact_to_rounding():
    weights = np.random.default_rng(0).normal(size=200) * (np.arange(200) % 9 == 0)
    answer = solved(game := Played(lambda x: x @ weights - 30, 200))
    np.testing.assert_allclose(answer.values[0], weights, atol=1e-7)
    assert game.model_rows <= 2 + 2 * 200 + 50


def test_a_networks_values_are_covered_and_a_budget_is_kept():
    explainer, words = Explainer(tiny(), [ROW]), " ".join(SOURCES).split()
    row = ROW | {"sources": words[:9], "answer": "It. Was. Built. Of. Stone."}

    def explain(seed=0, **options):
        return explainer.explain(row, seed=seed, options=options | {"per": "sentence"})

    exact, covered = explain(max_evaluations=512), []
    assert exact.explanations[0]["exact"]
    for seed in range(4):
        result = explain(seed, max_evaluations=40)
        errors = np.abs(np.subtract(parts_of(result), parts_of(exact)))
        covered.append(errors <= 1.96 * np.array(parts_of(result, "stderr")))
        first = result.explanations[0]
        assert first["diagnostics"]["screened"]
        assert first["diagnostics"]["evaluations"] <= 40
        assert not first["exact"]
        assert first["attributions"][0]["stderr"] == pytest.approx(0)  # the sum is known
    assert np.mean(covered) >= 0.93
    with pytest.raises(InvalidInput, match="at least 28"):
        explain(max_evaluations=27)
