"""Check structure that was only probed on the very rows of an answer.

Each row is mixed with each background row: one player at a time in both directions, and in some
fixed random halves. Whether it passes depends on nothing else in its batch.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.method import Attribution, Context, Method, Options, RowMethod
from whyserve.core.model import blaming_input
from whyserve.core.schema import Players
from whyserve.methods.kernel_shap import KernelShap, KernelShapOptions
from whyserve.structure.encoding import Probe
from whyserve.structure.mixed import agree, first_alike
from whyserve.structure.parsed import probes_of

T = TypeVar("T")

_MOST_SWAPS = 32  # past this, players share a swap
_RANDOM_MIXES = 8
_STAND_IN_EVALUATIONS = 2**20
_MIXES_MORE = (
    "A step of the Pipeline mixes raw columns for this row in a way that registration didn't see, "
    "so {}. Name those columns in `derived`, and register the model again."
)


def checking_probes(
    records: Callable[[Context, Any, Options, Batch, Ints], list[T]],
    context: Context,
    method: Method[Any],
    options: Options,
    rows: Batch,
    outputs: Ints,
) -> list[T]:
    """Rows for which the structure holds use it. The others are explained without."""
    checks = [_holds(context, probe, rows.values) for probe in probes_of(context)]
    if not checks or (holds := np.all(checks, axis=0)).all():
        return records(context, method, options, rows, outputs)
    stand_in = _stand_in(method, options)
    others = iter(records(without_probed(context), *stand_in, rows.take(~holds), outputs[~holds]))
    own = iter(
        records(context, method, options, rows.take(holds), outputs[holds]) if holds.any() else ()
    )
    return [next(own if passed else others) for passed in holds]


def _stand_in(method: Method[Any], options: Options) -> tuple[Method[Any], Options]:
    if not method.needs:
        return method, options
    if isinstance(method, RowMethod):
        return _StandIn(), KernelShapOptions(max_evaluations=_STAND_IN_EVALUATIONS)
    raise InvalidInput(
        _MIXES_MORE.format(f"{method.name} can't explain it"), code="model_refused_input"
    )


def without_probed(context: Context) -> Context:
    """For work that has no single row to check the structure on."""
    plain = context.model.unstructured
    return replace(context, model=plain) if plain and probes_of(context) else context


class _StandIn(KernelShap):
    def explain(
        self, context: Context, options: KernelShapOptions, instances: Batch, outputs: Ints
    ) -> Attribution:
        found = super().explain(context, options, instances, outputs)
        warning = _MIXES_MORE.format(f"it was explained by {self.name}, which is slower")
        return replace(
            found,
            warnings=[[warning, *own] for own in found.warnings],
            diagnostics=[[{"method": self.name} | one for one in own] for own in found.diagnostics],
        )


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
    """All mixes if they are few."""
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
            cells = blaming_input(probe.run, mixed.reshape(-1, rows.shape[1]))
            holds[batch] &= [
                agree(own, trials.alike) for own in cells.reshape(*mixed.shape[:3], -1)
            ]
    return holds
