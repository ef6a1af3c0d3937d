"""Shapley values of any model within a budget of model rows, with error bars."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.game import Game
from whyserve.core.method import Attribution, Options, RowMethod, Scope, Setting
from whyserve.methods.coalitions import MAX_EVALUATIONS, enumeration_rows, exact_total
from whyserve.methods.kernel_shap import budget
from whyserve.methods.kernel_shap.designs import stored_designs
from whyserve.methods.kernel_shap.estimate import Estimate
from whyserve.methods.kernel_shap.sampling import extrapolate, refine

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
    exact: bool = False
    warnings: tuple[str, ...] = ()

    def meets(self, tolerance: float) -> list[bool]:
        """For each output."""
        error = np.linalg.norm(self.stderr, axis=1)
        return (self.exact | (error <= tolerance * np.linalg.norm(self.values, axis=1))).tolist()


class KernelShap(RowMethod[KernelShapOptions]):
    name = "kernel_shap"
    summary = "Shapley values of any model, sampled within a budget, with error bars."
    options = KernelShapOptions

    def resolve(
        self, scope: Scope, options: KernelShapOptions, has_labels: bool
    ) -> KernelShapOptions:
        if "max_evaluations" in options.model_fields_set:
            return options
        widest = np.full(len(scope.background), len(scope.players))
        ample = min(1 + len(widest) + budget.ample_budget(widest), MAX_EVALUATIONS)
        return options.model_copy(update={"max_evaluations": max(options.max_evaluations, ample)})

    def cost(self, scope: Scope, options: KernelShapOptions) -> float:
        return min(options.max_evaluations, enumeration_rows(scope))

    def prepare(self, setting: Setting) -> None:
        import scipy.special  # noqa: F401

        stored_designs()

    def explain(
        self, setting: Setting, options: KernelShapOptions, rows: Floats, outputs: Ints
    ) -> Attribution:
        answers, diagnostics, warnings = [], [], []
        prediction, base_value = np.empty(outputs.shape), np.empty(outputs.shape)
        for at, row in enumerate(rows):
            game = Game(setting, row, outputs[at])
            answer = _solve(game, options, setting.rng(row))
            prediction[at], base_value[at] = game.prediction, game.base_value
            met = answer.meets(options.tolerance)
            fell_short = options.tolerance > 0 and not all(met)
            answers.append(answer)
            diagnostics.append([{"evaluations": game.model_rows, "converged": m} for m in met])
            warnings.append([*answer.warnings, *[NOT_CONVERGED] * fell_short])
        return Attribution(
            values=np.array([answer.values for answer in answers]),
            prediction=prediction,
            base_value=base_value,
            exact=np.array([answer.exact for answer in answers]),
            stderr=np.array([answer.stderr for answer in answers]),
            diagnostics=diagnostics,
            warnings=warnings,
        )


def _solve(game: Game, options: KernelShapOptions, rng: np.random.Generator) -> Answer:
    """Enumerate the games that the budget covers, and sample the others."""
    _check_budget(game, options.max_evaluations)
    covered = budget.enumerable(game.sizes, options.max_evaluations - game.model_rows)
    known = exact_total(game, np.flatnonzero(covered))
    if covered.all():
        return Answer(known.T / len(covered), np.full_like(known.T, np.nan), exact=True)

    def answer_with(sampled: Estimate, *warnings: str) -> Answer:
        mean = (Estimate.exact(known) + sampled) * (1 / len(covered))
        return Answer(mean.values.T, mean.stderr().T, warnings=warnings)

    others, left = np.flatnonzero(~covered), options.max_evaluations - game.model_rows
    if not budget.reaches_all(game.sizes[others], left):
        return answer_with(extrapolate(game, others, left, rng), BACKGROUND_SAMPLED)
    may_stop = options.tolerance > 0
    for answer in map(answer_with, refine(game, others, left, may_stop, rng)):
        if may_stop and all(answer.meets(options.tolerance)):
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
