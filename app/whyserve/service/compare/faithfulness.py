"""How a comparison judges attributions: deletion curves and rank agreement. Runs in a worker."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.engine.execute import computing, outputs_of
from whyserve.engine.plan import Plan
from whyserve.games import Game, game_of
from whyserve.methods.intervals import widened_stderr
from whyserve.modalities import modality_of
from whyserve.modalities.parts import Parts
from whyserve.registry.loading import LoadedModel

MAX_STEPS = 32
PERCENTS = np.arange(0, 101, 10)
RANDOM_PAIRS = 5  # an order and its reverse, whose errors cancel in an additive model
_RESOLUTION = 1e6  # sizes closer than one part in this of the largest are tied


@dataclass(frozen=True, eq=False)
class Values:
    """The attributions of each compared method."""

    array: Floats  # (rows, outputs, methods, players); NaN for a player that a method leaves out
    signed: tuple[bool, ...]  # whether a method's sign says which way the prediction was pushed


def masked_counts(players: int) -> Ints:
    """How many players are masked at each step of a deletion curve."""
    return np.linspace(0, players, min(players, MAX_STEPS) + 1).round().astype(np.intp)


def deletion_curves(loaded: LoadedModel, plan: Plan, rows: Batch, values: Values) -> Floats:
    """Predictions (rows, outputs, orders, steps): each method's order, then each random pair."""
    with computing(loaded, plan, rows) as context:
        context = context.without_probed()
        outputs = outputs_of(context, plan, rows.values)
        orders = 2 * RANDOM_PAIRS + len(values.signed)
        masks = orders * len(masked_counts(len(context.players))) * len(context.background)
        return np.array(
            [
                _curves_of_row(
                    game_of(context, row, wanted, masks), found, values.signed, context.rng(row)
                )
                for row, wanted, found in zip(rows.values, outputs, values.array, strict=True)
            ]
        )


def curves_over_parts(
    loaded: LoadedModel,
    plan: Plan,
    rows: Batch,
    attributions: list[list[list[Any]]],
    signed: tuple[bool, ...],
) -> list[tuple[Floats, Floats]]:
    """For each row of words or pixels: its curves, and its values in the default parts.

    `attributions` is by row, output and method. Rows differ in their parts, so a step is a share.
    """
    found = []
    with computing(loaded, plan, rows) as context:
        masker = modality_of(context.profile.schema).masker
        outputs = outputs_of(context, plan, rows.values)
        for row, wanted, own in zip(rows.values, outputs, attributions, strict=True):
            parts = masker(context, masker.options()).mask(context, row)
            assert isinstance(parts, Parts)
            if not len(parts.space.players):
                raise InvalidInput.at(["instances"], "a text with no words has nothing to compare")
            values = np.array([[parts.values_in(each) for each in methods] for methods in own])
            game = parts.game(wanted)
            counts = np.round(PERCENTS / 100 * values.shape[-1]).astype(np.intp)
            found.append((_curves_of_row(game, values, signed, context.rng(row), counts), values))
    return found


def _curves_of_row(
    game: Game,
    values: Floats,
    signed: tuple[bool, ...],
    rng: np.random.Generator,
    counts: Ints | None = None,
) -> Floats:
    players = values.shape[-1]
    masking = partial(_masking, game, masked_counts(players) if counts is None else counts)
    places = np.array([rng.permutation(players) for _ in range(RANDOM_PAIRS)])
    random = (masking(places) + masking(players - 1 - places)) / 2
    direction = np.where(game.prediction >= game.base_value, 1.0, -1.0)[:, None, None]
    support = np.where(np.array(signed)[:, None], direction * values, np.abs(values))
    # Ties go in random order, so that the order of the columns helps no method.
    orders = np.lexsort((np.broadcast_to(places[0], support.shape), -_rounded(support)))
    own = [masking(order.argsort())[output] for output, order in enumerate(orders)]
    return np.concatenate([own, random], axis=1)


def _masking(game: Game, counts: Ints, places: Ints) -> Floats:
    """Predictions (outputs, orders, steps). `places` gives each player's turn in each order."""
    inner = counts[1:-1]
    curves = np.empty((len(game.prediction), len(places), len(inner) + 2))
    curves[..., 0], curves[..., -1] = game.prediction[:, None], game.base_value[:, None]
    for order, turns in enumerate(places):
        curves[:, order, 1:-1] = game.values(turns >= inner[:, None]).T
    return curves


def judge(
    values: list[Floats], curves: Floats, masked: Ints, top: int
) -> tuple[list[Any], dict[Any, Any]]:
    """Each method's deletion and then the random one; and the agreement of each pair.

    `values` has one array for all the rows, or one for each where their players differ.
    """
    count = values[0].shape[-2]
    curves = curves.reshape(-1, *curves.shape[2:])
    distances = curves - curves[..., -1:]
    distances = (distances * np.where(distances[..., :1] >= 0, 1, -1)).mean(axis=0) + 0.0
    areas = (distances[:, 1:] + distances[:, :-1]) / 2 @ np.diff(masked) / masked[-1]
    error = float(widened_stderr(areas[count:].var(ddof=1) / RANDOM_PAIRS, RANDOM_PAIRS - 1))
    deletions = [
        {
            "predictions": curves[:, part].mean(axis=1).tolist(),
            "curve": distances[part].mean(axis=0).tolist(),
            "area": float(areas[part].mean()),
            "stderr": None if part.start < count else error,
        }
        for part in [*(slice(at, at + 1) for at in range(count)), slice(count, None)]
    ]
    tables = [_rounded(np.abs(each)).reshape(-1, *each.shape[-2:]) for each in values]
    return deletions, {
        (a, b): _mean([_agreement(sizes[:, a], sizes[:, b], top) for sizes in tables])
        for a, b in combinations(range(count), 2)
    }


def _mean(scores: list[dict[str, float | None]]) -> dict[str, float | None]:
    known = {
        name: [value for each in scores if (value := each[name]) is not None] for name in scores[0]
    }
    return {name: sum(values) / len(values) if values else None for name, values in known.items()}


def _agreement(first: Floats, second: Floats, top: int) -> dict[str, float | None]:
    """Rank agreement of two methods' sizes, (explanations, players), where both give one."""
    ranked = ~np.isnan(first + second).any(axis=0)
    if not ranked.any():
        return {"spearman": None, "top_overlap": None}
    tables = [pd.DataFrame(sizes[:, ranked]) for sizes in (first, second)]
    a, b = (table.rank(axis=1).to_numpy() - (ranked.sum() + 1) / 2 for table in tables)
    spread = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    correlations = (a * b).sum(axis=1)[spread > 0] / spread[spread > 0]
    top = min(top, int(ranked.sum()))
    shared = np.minimum(*(_share_in_top(table, top) for table in tables)).sum(axis=1)
    return {
        "spearman": float(correlations.mean()) if len(correlations) else None,
        "top_overlap": float(shared.mean() / top),
    }


def _share_in_top(sizes: pd.DataFrame, top: int) -> Floats:
    """1 for a top player, else 0. Players tied for the last places share them."""
    first = sizes.rank(axis=1, method="min", ascending=False).to_numpy()
    last = sizes.rank(axis=1, method="max", ascending=False).to_numpy()
    return ((top - first + 1) / (last - first + 1)).clip(0, 1)


def _rounded(values: Floats) -> Floats:
    """Values as millionths of the largest on the last axis, so that rounding breaks no tie."""
    largest = np.abs(np.nan_to_num(values)).max(axis=-1, keepdims=True)
    return (values / np.where(largest > 0, largest, 1) * _RESOLUTION).round()
