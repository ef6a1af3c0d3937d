"""Measure, as a network is registered, how far deep_shap is from its Shapley values.

Both play the same games, on a few stored rows. A larger network gets fewer games, and its input is
cut into fewer blocks, so that this takes a fraction of a second, or else about 20 predictions.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.schema import Players
from whyserve.games.coalitions import exact_values
from whyserve.games.columns import ColumnGame
from whyserve.games.space import FeatureSpace, PairGame
from whyserve.methods.gradients import DeepShap
from whyserve.methods.kernel_shap import solve
from whyserve.methods.kernel_shap.budget import least_budget, walk_costs
from whyserve.methods.kernel_shap.sums import Sums
from whyserve.methods.running import run_rows
from whyserve.modalities import modality_of
from whyserve.model.method import Context, Options
from whyserve.model.profile import DeepShapCheck

_OPERATIONS = 1e10  # multiply-adds, in each of the model's units
_ROWS, _REFERENCES, _OUTPUTS = 12, 16, 3  # at most
_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 128
_WANTED_GAMES = 32  # blocks are joined before there are fewer
_MOST_EVALUATIONS = 30_000
_EVALUATIONS_PER_BLOCK = 4  # in one game: two walks, each with its reverse
_RESIDUAL = 0.01  # as a share of the Shapley values' total size


def check_deep_shap(context: Context) -> DeepShapCheck | None:
    """`context` is a version's default one, in which deep_shap runs."""
    if context.profile.media:
        return _of_parts(context)
    assert context.model.network
    graphs = context.model.network.graphs
    operations = max(graph.operations for graph in graphs.values())
    distances = {units: _of_columns(replace(context, units=units), operations) for units in graphs}
    return DeepShapCheck(distances, True, operations)


def _of_columns(context: Context, operations: int) -> float | None:
    affordable = min(int(_OPERATIONS / operations), _MOST_EVALUATIONS) // _EVALUATIONS_PER_BLOCK
    blocks = int(np.clip(affordable // _WANTED_GAMES, _FEWEST_BLOCKS, _MOST_BLOCKS))
    blocks = min(blocks, len(context.players))
    games = max(1, affordable // blocks)
    references = context.background[: min(_REFERENCES, round(games**0.5))]
    # The default background is the start of the sample.
    rows = context.sample[::-1][: min(_ROWS, games // len(references))]
    players = _numbered(blocks, context.players.of_position * blocks // len(context.players))
    outputs, errors, values = _outputs(context, rows), [], []
    for at, half in enumerate(np.array_split(references, min(2, len(references)))):
        key = f"distance {context.units} {at}".encode()
        own = replace(context, players=players, background=half, key=key)
        deep = run_rows(own, DeepShap(), Options(), Batch(rows), outputs).values
        values.append(np.array([*map(_shapley_values, [own] * len(rows), rows, outputs)]))
        errors.append(deep - values[-1])
    share = len(references) / len(context.background)
    return _distance(_squared_norm(errors, share), _squared_norm(values, share))


def _shapley_values(context: Context, row: Floats, outputs: Ints) -> Floats:
    game = ColumnGame(context, row, outputs)
    most = game.model_rows + max(2 * int(walk_costs(game.sizes).sum()), least_budget(game.sizes))
    rng = context.rng(np.concatenate([row, context.background[0]]))
    return solve(game, most, 0, Sums(game, None), rng).values


def _squared_norm(halves: list[Floats], share: float) -> float:
    """Of a mean over the whole background, from its means over two halves of a share of it.

    What the halves have in common stays. The rest is chance, which shrinks with more rows.
    """
    seen = float(np.sum(np.mean(halves, axis=0) ** 2))
    common = max(float(np.sum(halves[0] * halves[-1])), 0)
    return common + (seen - common) * share


def _outputs(context: Context, rows: Floats) -> Ints:
    """Each row's likeliest class, or a few outputs from the first to the last."""
    count = len(context.profile.outputs)
    if context.profile.task == "classification":
        return context.model.score_rows(rows, context.units).argmax(axis=1)[:, None]
    spread = np.linspace(0, count - 1, min(count, _OUTPUTS)).astype(np.intp)
    return np.tile(spread, (len(rows), 1))


def _of_parts(context: Context) -> DeepShapCheck | None:
    """One game of four blocks of a text or an image. Its distance stands for all the units."""
    lengths = [sum(len(context.texts.get(code, "")) for code in row) for row in context.sample]
    short = context.sample[np.argsort(lengths, kind="stable")[len(lengths) // 4]]
    view = modality_of(context.profile.schema).gradient_view(context, None)
    (shown,) = view.split(context, short[None], 1, None)
    backend: Any = shown.backend
    baseline = next((each for each in backend.baselines if not each.equal(backend.input)), None)
    if baseline is None:
        return None
    outputs = shown.predictions.argmax(axis=1)[:, None]
    by_element = replace(backend, baselines=[baseline]).deeplift(outputs).values[0, 0]
    block_of = _blocks((backend.input != baseline).cpu().numpy())
    deep = np.bincount(block_of.ravel(), by_element.ravel(), _FEWEST_BLOCKS)

    def score(present: Floats) -> Floats:
        return np.asarray(backend.score_mixes(baseline, (each[block_of] > 0 for each in present)))

    whole, players = np.ones((1, len(deep))), _numbered(len(deep), np.arange(len(deep)))
    space = FeatureSpace(players, whole, whole[0] > 0, shown.predictions.size, 0, score)
    game = PairGame(space, whole, 0 * whole, outputs[0])
    (values,) = exact_values(game)
    allowed = _RESIDUAL * np.abs(values).sum() + 1e-4 * abs(game.prediction.item())
    distance = _distance(np.sum((deep - values) ** 2), np.sum(values**2))
    return DeepShapCheck(
        dict.fromkeys(context.profile.units, distance),
        bool(abs(deep.sum() - values.sum()) <= allowed),
        backend.operations(),
    )


def _blocks(differs: Bools) -> Ints:
    """Each element's block: a quarter of an image (channels, height, width), or of the tokens
    (tokens, embedding) that differ from the baseline's.
    """
    if differs.ndim == 3:
        down, across = (2 * np.arange(side) // side for side in differs.shape[1:])
        return np.broadcast_to(2 * down[:, None] + across, differs.shape)
    counted = differs.any(axis=1).cumsum()
    runs = _FEWEST_BLOCKS * (counted - 1).clip(0) // counted[-1]
    return np.broadcast_to(runs[:, None], differs.shape)


def _numbered(count: int, of_position: Ints) -> Players:
    return Players(tuple(map(str, range(count))), of_position)


def _distance(squared_error: float, squared_size: float) -> float | None:
    distance = np.sqrt(squared_error / squared_size) if squared_size > 0 else np.nan
    return round(float(distance), 3) if np.isfinite(distance) else None
