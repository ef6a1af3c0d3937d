"""Check structure that was only probed on the very rows of an answer.

Each row is mixed with each background row: one player at a time in both directions, and in some
fixed random halves. Whether it passes depends on nothing else in its batch.
"""

import numpy as np

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.core.batch import Batch
from whyserve.core.schema import Players
from whyserve.model.method import Context
from whyserve.structure.encoding import Probe, blaming_input
from whyserve.structure.mixed import agree, first_alike

_MOST_SWAPS = 32  # past this, players share a swap
_RANDOM_MIXES = 8


def passes_probes(context: Context, rows: Floats) -> Bools:
    """For each row, whether the model's probed steps read only the columns that they seemed to."""
    return np.asarray(np.all([_holds(context, probe, rows) for probe in context.model.probes], 0))


class _Trials:
    def __init__(self, probe: Probe, players: Players) -> None:
        suspects = np.unique(players.of_position[list(probe.suspects)])
        chosen = _masks(len(suspects))
        masks = np.zeros((len(chosen), len(players)), dtype=bool)
        masks[:, suspects] = chosen
        self.masks = masks[:, players.of_position]
        self.alike = first_alike(self.masks, probe.reads)
        self.nbytes = self.masks.nbytes + self.alike.nbytes


def _masks(count: int) -> Bools:
    """The mixes of `count` players to try, shape (mixes, count): all of them, if they are few."""
    if count < 6:
        return (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    swaps = np.arange(min(count, _MOST_SWAPS))[:, None] == np.arange(count) % _MOST_SWAPS
    halves = np.random.default_rng(0).random((_RANDOM_MIXES // 2, count)) < 0.5
    some = np.concatenate([np.zeros((1, count), dtype=bool), swaps, halves])
    return np.concatenate([some, ~some])


def _holds(context: Context, probe: Probe, rows: Floats) -> Bools:
    players, background = context.players, context.background
    key = ("trials", probe, players.of_position.tobytes())
    trials = context.model.prepared(key, lambda: _Trials(probe, players))
    per_pair = len(trials.masks) * max(len(probe.reads), rows.shape[1])
    holds = np.ones(len(rows), dtype=bool)
    for some in batches(len(background), per_pair):
        for batch in batches(len(rows), per_pair * len(background[some])):
            mixed = np.where(trials.masks[:, None], rows[batch, None, None], background[some])
            cells = blaming_input(probe.run, Batch(mixed.reshape(-1, rows.shape[1]), context.texts))
            holds[batch] &= [
                agree(own, trials.alike) for own in cells.reshape(*mixed.shape[:3], -1)
            ]
    return holds
