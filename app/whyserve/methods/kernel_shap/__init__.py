"""Shapley values of any model within a budget of model rows, with error bars."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.games import Game, cost_of, game_of, prepare_games
from whyserve.games.coalitions import MAX_EVALUATIONS, enumeration_rows, exact_values
from whyserve.methods.kernel_shap import budget
from whyserve.methods.kernel_shap.designs import stored_designs
from whyserve.methods.kernel_shap.estimate import Estimate
from whyserve.methods.kernel_shap.sampling import extrapolate, refine

ROUNDING = 1e-12  # relative to the predictions
NOT_CONVERGED = (
    "kernel_shap ran out of max_evaluations before it converged to the tolerance. "
    "See each value's stderr, or raise max_evaluations."
)
BACKGROUND_SAMPLED = (
    "max_evaluations is too small for kernel_shap to play every background row, so it drew some "
    "at random. stderr includes that error. Raise max_evaluations to use them all."
)


class KernelShapOptions(Options):
    max_evaluations: int = Field(
        50_000,
        ge=1,
        le=MAX_EVALUATIONS,
        description="The most model rows to score per instance. Left out, it grows as far as "
        "a wide model or a large background needs.",
    )
    tolerance: float = Field(
        0.02,
        ge=0,
        le=1,
        description="Stop once the norm of the standard errors is this share of the norm of "
        "the values. 0 spends all of max_evaluations.",
    )


@dataclass(frozen=True, eq=False)
class Answer:
    """The Shapley values of one row."""

    values: Floats  # (outputs, players)
    stderr: Floats  # NaN if the values are exact
    converged: list[bool]  # for each output
    exact: bool = False
    warnings: tuple[str, ...] = ()

    @classmethod
    def enumerated(cls, game: Game) -> Self:
        values = exact_values(game)
        return cls(values, np.full_like(values, np.nan), [True] * len(values), exact=True)

    @classmethod
    def sampled(cls, game: Game, total: Estimate, tolerance: float, *warnings: str) -> Self:
        """From an estimate of the sum of the games."""
        mean = total * (1 / len(game.sizes))
        scale = np.abs(game.prediction) + np.abs(game.reference_predictions).max(axis=0)
        rounding = ROUNDING * np.where(scale > 0, scale, 1)
        stderr = mean.stderr(rounding)
        met = np.linalg.norm(stderr, axis=0) <= tolerance * np.linalg.norm(mean.values, axis=0)
        met |= (stderr <= rounding).all(axis=0)  # no tolerance can be met by values of 0
        if tolerance > 0 and not met.all():
            warnings += (NOT_CONVERGED,)
        return cls(mean.values.T, stderr.T, met.tolist(), warnings=warnings)


class KernelShap(RowMethod[KernelShapOptions]):
    name = "kernel_shap"
    summary = "Shapley values of any model, sampled within a budget, with error bars."
    options = KernelShapOptions

    def __init__(self, fewest_repeats: int = budget.WANTED_REPEATS) -> None:
        """A lower default would change tables' numbers, and stored results would not replay."""
        self._fewest_repeats = fewest_repeats

    def resolve(
        self, scope: Scope, options: KernelShapOptions, has_labels: bool
    ) -> KernelShapOptions:
        if "max_evaluations" in options.model_fields_set:
            return options
        widest = np.full(len(scope.background), len(scope.players))
        ample = min(1 + len(widest) + budget.ample_budget(widest), MAX_EVALUATIONS)
        return options.model_copy(update={"max_evaluations": max(options.max_evaluations, ample)})

    def cost(self, scope: Scope, options: KernelShapOptions) -> float:
        rows = enumeration_rows(scope)
        most = options.max_evaluations
        return cost_of(scope, min(most, rows), enumerated=rows <= most)

    def prepare(self, context: Context) -> None:
        import scipy.special  # noqa: F401

        stored_designs()
        prepare_games(context)

    def explain(
        self, context: Context, options: KernelShapOptions, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        answers, diagnostics = [], []
        prediction, base_value = np.empty(outputs.shape), np.empty(outputs.shape)
        for at, row in enumerate(rows):
            game = game_of(context, row, outputs[at], options.max_evaluations)
            answer = _solve(game, options, self._fewest_repeats, context.rng(row))
            prediction[at], base_value[at] = game.prediction, game.base_value
            answers.append(answer)
            diagnostics.append(
                [{"evaluations": game.model_rows, "converged": met} for met in answer.converged]
            )
        return Attribution(
            values=np.array([answer.values for answer in answers]),
            prediction=prediction,
            base_value=base_value,
            exact=np.array([answer.exact for answer in answers]),
            stderr=np.array([answer.stderr for answer in answers]),
            diagnostics=diagnostics,
            warnings=[list(answer.warnings) for answer in answers],
        )


def _solve(
    game: Game, options: KernelShapOptions, fewest_repeats: int, rng: np.random.Generator
) -> Answer:
    _check_budget(game, options.max_evaluations)
    rows, tolerance = options.max_evaluations - game.model_rows, options.tolerance
    if budget.covers_all(game.sizes, rows):
        return Answer.enumerated(game)
    if not budget.reaches_all(game.sizes, rows):
        return Answer.sampled(game, extrapolate(game, rows, rng), tolerance, BACKGROUND_SAMPLED)
    for total in refine(game, rows, tolerance > 0, fewest_repeats, rng):
        answer = Answer.sampled(game, total, tolerance)
        if all(answer.converged):
            break
    return answer


def _check_budget(game: Game, max_evaluations: int) -> None:
    least = game.model_rows + budget.least_budget(game.sizes)
    if max_evaluations < least:
        raise InvalidInput.at(
            ["options", "max_evaluations"],
            f"must be at least {least} for an instance that differs from the background in up "
            f"to {game.sizes.max()} features; raise it, leave it out, or group columns",
            code="budget_too_small",
        )
