"""Error bars from one design's residuals, and those of sums, against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.support.truth import brute_force_shapley
from whyserve import Explainer
from whyserve.games.game import Game
from whyserve.methods.kernel_shap import solve
from whyserve.methods.kernel_shap.sums import Sums

RNG = np.random.default_rng(0)
WIDTH = 13
SLOPES, SHARES = RNG.normal(size=WIDTH), RNG.random(WIDTH)
LAYERS = RNG.normal(size=(WIDTH, 30)), RNG.normal(size=30)
NOISE = RNG.normal(size=2**WIDTH)
GAMES = {
    "saturating": lambda m: np.tanh(m @ SLOPES),
    "network": lambda m: np.maximum(m @ LAYERS[0], 0) @ LAYERS[1],
    "tf-idf": lambda m: m @ SLOPES / np.sqrt(m @ SHARES + 0.01),
    "negation": lambda m: m @ SLOPES / 10 + m[:, 0] * m[:, 2] * (1 - 2 * m[:, 1]),
    "rare": lambda m: m[:, :7].prod(axis=1),
    "maximum": lambda m: (m * SHARES).max(axis=1),
    "noise": lambda m: NOISE[m.astype(int) @ 2 ** np.arange(WIDTH)],
}


class Played(Game):
    def __init__(self, function, width, references=1):
        super().__init__(np.ones((references, width), bool), 1, width)
        self.function = function

    def score(self, masks, references):
        """Each reference's game is a multiple of the first's, and all end at the row's value."""
        losses = self.function(1.0 * masks) - self.function(np.ones((1, WIDTH)))
        return (losses * (1 + references % 3))[:, None]


def simulate(function, budget, references=1, seeds=60):
    """Errors and error bars, (seeds, players + 2): then come a sum of some, and that of all."""
    members = 1.0 * np.column_stack([np.arange(WIDTH) % 3 == 0, np.ones(WIDTH)])
    truth = brute_force_shapley(function, np.ones(WIDTH), np.zeros((1, WIDTH)))
    truth = truth * np.mean(1 + np.arange(references) % 3)
    errors, stderr = [], []
    for seed in range(seeds):
        game = Played(function, WIDTH, references)
        answer = solve(game, budget, 0, Sums(game, members), np.random.default_rng(seed))
        assert game.model_rows <= budget
        errors.append([*(error := answer.values[0] - truth), *error @ members])
        stderr.append(answer.stderr[0])
    return np.array(errors), np.array(stderr)


@pytest.mark.parametrize("budget", [146, 300, 600, 2_500])
@pytest.mark.parametrize("name", GAMES)
def test_residuals_give_bars_that_cover_and_are_not_idle(name, budget):
    errors, stderr = (each[:, :-1] for each in simulate(GAMES[name], budget))
    assert (np.abs(errors) <= 1.96 * stderr).mean() >= 0.91
    assert np.median(stderr) <= 3 * np.sqrt((errors**2).mean())


@pytest.mark.parametrize(
    ("references", "budget"),
    [(1, 600), (4, 900), (12, 650), (12, 3_000), (60, 800)],
    ids=["residuals", "a few games", "walks", "repeats", "some of the games"],
)
def test_a_sum_has_the_error_bar_of_the_sum(references, budget):
    errors, stderr = simulate(GAMES["network"], budget, references, seeds=100)
    assert np.abs(errors[:, -1]).max() < 1e-9
    assert not stderr[:, -1].any()
    assert (np.abs(errors[:, -2]) <= 1.96 * stderr[:, -2]).mean() >= 0.9
    assert np.median(stderr[:, -2]) <= 1.5 * errors[:, -2].std()


def test_one_design_has_less_error_than_the_same_budget_in_repeats():
    one, thirds = (simulate(GAMES["network"], budget)[0] for budget in (600, 200))
    assert (one**2).mean() < 0.6 * (thirds**2).mean() / 3


WORDS = [
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
]


def of_text(texts):
    return GAMES["saturating"](np.array([np.isin(WORDS, text.split()) for text in texts]))


def first_attribution(explainer, row, method, options, seed=0):
    result = explainer.explain([row], method=method, options=options, seed=seed)
    return max(result["explanations"][0]["attributions"], key=lambda each: len(each))


def test_a_text_whose_sum_never_varies_has_no_error():
    explainer = Explainer(of_text, [" ".join(WORDS), "one"])
    found = first_attribution(explainer, " ".join(WORDS), "kernel_shap", {"max_evaluations": 300})
    assert found["stderr"] == 0
    assert all(part["stderr"] > 1e-4 for part in found["parts"])


def of_table(rows):
    return of_text(rows.review) * expit(3 * rows.stars.to_numpy())


def of_tensor(rows):
    return np.tanh(rows.reshape(len(rows), -1) @ SLOPES[:12])


TABLE = pd.DataFrame({"review": [" ".join(WORDS), "one", "two"], "stars": [1.0, -1.0, 0.3]})
TENSORS = RNG.normal(size=(30, 3, 4))


@pytest.mark.parametrize(
    ("model", "data", "spec", "method", "options"),
    [
        (of_table, TABLE, {"free_text": ["review"]}, "kernel_shap", {"max_evaluations": 500}),
        (of_text, [*TABLE.review], {}, "lime", {"samples": 512}),
        (of_tensor, TENSORS, {}, "lime", {"samples": 512}),
    ],
)
def test_a_feature_of_parts_varies_as_its_stderr_says(model, data, spec, method, options):
    explainer = Explainer(model, data, **spec)
    row = data.iloc[0].to_dict() if spec else data[0]
    runs = [first_attribution(explainer, row, method, options, seed) for seed in range(30)]
    spread = np.std([run["attribution"] for run in runs], ddof=1)
    assert 0.7 < np.median([run["stderr"] for run in runs]) / spread < 2


def test_a_tensors_fixed_total_has_no_error_in_a_summary_either():
    options = {"max_evaluations": 3_000}
    result = Explainer(of_tensor, TENSORS).explain(
        TENSORS[:2], method="kernel_shap", options=options, summarize=True
    )
    (found,) = result["explanations"][0]["attributions"]
    assert found["stderr"] == result["importances"][0]["stderr"] == 0
    assert np.min(found["elements_stderr"]) > 0
