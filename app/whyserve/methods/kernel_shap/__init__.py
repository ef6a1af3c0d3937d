"""Shapley values of any model within a budget of model rows, with error bars."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.games import cost_of, prepare_games
from whyserve.games.coalitions import MAX_EVALUATIONS, enumeration_rows, exact_values
from whyserve.games.game import Game
from whyserve.methods.kernel_shap import budget, screening
from whyserve.methods.kernel_shap.allocation import allocate, can_allocate
from whyserve.methods.kernel_shap.designs import stored_designs
from whyserve.methods.kernel_shap.estimate import Estimate
from whyserve.methods.kernel_shap.sampling import extrapolate, refine
from whyserve.methods.kernel_shap.sums import Sums
from whyserve.methods.masking import USUAL_EVALUATIONS, MaskingMethod
from whyserve.modalities.masker import Masked
from whyserve.model.method import Attribution, Context, Options, Scope

ROUNDING = 1e-12  # relative to the predictions
_ENUMERATED_BEFORE_SCREENING = 128  # coalitions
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


class PartsOptions(Options):
    max_evaluations: int | None = Field(
        None,
        ge=1,
        le=MAX_EVALUATIONS,
        description="The most model rows for each instance. Default: 8,000, or 600 for a network "
        "or a remote model; or more, where error bars need it.",
    )
    tolerance: float = KernelShapOptions.model_fields["tolerance"]  # type: ignore[assignment]


class ScreenedOptions(Options):
    max_evaluations: int | None = Field(
        None,
        ge=1,
        le=MAX_EVALUATIONS,
        description="The most coalitions for each instance. Default: all of them for up to 7 "
        "parts; else about 3 for each part. With 12 or more for each, they are sampled in full.",
    )
    tolerance: float = Field(
        0.5, ge=0, le=1, description=PartsOptions.model_fields["tolerance"].description
    )


@dataclass(frozen=True, eq=False)
class Answer:
    """The Shapley values of one row."""

    values: Floats  # (outputs, players)
    stderr: Floats  # (outputs, players + sums); NaN if the values are exact
    converged: list[bool]  # for each output
    exact: bool = False
    warnings: tuple[str, ...] = ()
    screened: bool = False

    @classmethod
    def enumerated(cls, game: Game, sums: Sums) -> Self:
        values = exact_values(game)
        return cls(values, np.full(sums.shape, np.nan).T, [True] * len(values), exact=True)

    @classmethod
    def sampled(cls, game: Game, total: Estimate, tolerance: float, *warnings: str) -> Self:
        """From an estimate of the sum of the games."""
        mean = total * (1 / len(game.sizes))
        scale = np.abs(game.prediction) + np.abs(game.reference_predictions).max(axis=0)
        rounding = ROUNDING * np.where(scale > 0, scale, 1)
        players = game.shape[0]
        values, stderr = mean.values[:players], mean.stderr(rounding, players)
        met = np.linalg.norm(stderr[:players], axis=0) <= tolerance * np.linalg.norm(values, axis=0)
        met |= (stderr <= rounding).all(axis=0)  # no tolerance can be met by values of 0
        if tolerance > 0 and not met.all():
            warnings += (NOT_CONVERGED,)
        return cls(values.T, stderr.T, met.tolist(), warnings=warnings)

    @classmethod
    def of_screening(
        cls,
        game: Game,
        pairs: int,
        tolerance: float,
        small_error: float,
        sums: Sums,
        rng: np.random.Generator,
    ) -> Self:
        """The outputs are terms of one score, so each error is held against the largest values."""
        values, stderr = screening.screen(game, pairs, rng)
        met = np.linalg.norm(stderr, axis=0) <= tolerance * np.linalg.norm(values, axis=0).max()
        met |= stderr.max(axis=0) <= small_error
        inside = sums.of_all(stderr)[len(stderr) :]  # a sum errs as much as the others' sum does
        stderr = np.vstack([stderr, np.minimum(inside, np.abs(stderr.sum(axis=0) - inside))])
        warnings = (NOT_CONVERGED,) * (tolerance > 0 and not met.all())
        return cls(values.T, stderr.T, met.tolist(), warnings=warnings, screened=True)


class KernelShap(MaskingMethod):
    name = "kernel_shap"
    revision = 2
    is_sampled = True
    summary = "Shapley values of any model, sampled within a budget, with error bars."
    options = KernelShapOptions
    parts_options = PartsOptions

    def own_options(self) -> type[Options]:
        return ScreenedOptions if self.masker.small_error else super().own_options()

    def resolve(self, scope: Scope, options: Any, has_labels: bool) -> Any:
        if self.masker.has_parts or "max_evaluations" in options.model_fields_set:
            return options
        widest = np.full(len(scope.background), len(scope.players))
        ample = min(1 + len(widest) + budget.ample_budget(widest), MAX_EVALUATIONS)
        return options.model_copy(update={"max_evaluations": max(options.max_evaluations, ample)})

    def cost(self, scope: Scope, options: Any) -> float:
        most, rows = options.max_evaluations, enumeration_rows(scope)
        if self.masker.has_parts:
            players = self.masker(scope, options).most_players()
            usual = max(USUAL_EVALUATIONS[scope.is_slow], 12 * players)
            return float(most or (3 * players if self.masker.small_error else usual))
        return cost_of(scope, min(most, rows), enumerated=rows <= most)

    def prepare(self, context: Context) -> None:
        import scipy.special  # noqa: F401

        stored_designs()
        if not self.masker.has_parts:
            prepare_games(context)

    def estimate(
        self, context: Context, options: Any, masked: list[Masked], outputs: Ints
    ) -> Iterator[Attribution]:
        members = masked[0].space.sums
        for each, wanted in zip(masked, outputs, strict=True):
            game = each.game(wanted, options.max_evaluations)
            most, given = (
                options.max_evaluations,
                (options.tolerance, Sums(game, members), each.rng()),
            )
            if self.masker.small_error:
                answer = solve_by_screening(game, most, *given, self.masker.small_error)
            else:
                answer = solve(game, most or _usual_budget(game, context.is_slow), *given)
            notes = {"evaluations": game.model_rows} | (
                {"screened": True} if answer.screened else {}
            )
            stderr, of_sums = np.split(answer.stderr[None], game.shape[:1], axis=2)
            yield Attribution(
                answer.values[None],
                game.prediction[None],
                game.base_value[None],
                exact=np.array([answer.exact]),
                stderr=stderr,
                sum_stderr=None if members is None else of_sums,
                diagnostics=[[notes | {"converged": met} for met in answer.converged]],
                warnings=[list(answer.warnings)],
            )


def _usual_budget(game: Game, is_slow: bool) -> int:
    sizes = np.full(len(game.sizes), game.shape[0])
    needed = budget.least_budget(sizes) if is_slow else budget.ample_budget(sizes)
    return max(USUAL_EVALUATIONS[is_slow], 1 + len(sizes) + needed)


def solve(
    game: Game,
    max_evaluations: int,
    tolerance: float,
    sums: Sums,
    rng: np.random.Generator,
) -> Answer:
    """A game's Shapley values: exact if the budget covers every coalition, and else sampled."""
    _check_budget(game, max_evaluations, game.model_rows + budget.least_budget(game.sizes))
    rows = max_evaluations - game.model_rows
    if budget.covers_all(game.sizes, rows):
        return Answer.enumerated(game, sums)
    if not budget.reaches_all(game.sizes, rows):
        return Answer.sampled(
            game, extrapolate(game, rows, sums, rng), tolerance, BACKGROUND_SAMPLED
        )
    if can_allocate(game) and sums.shape == game.shape:  # it gives sums no error bars
        rounds = allocate(game, rows, tolerance, rng)
    else:
        rounds = refine(game, rows, tolerance > 0, sums, rng)
    for total in rounds:
        answer = Answer.sampled(game, total, tolerance)
        if all(answer.converged):
            break
    return answer


def solve_by_screening(
    game: Game,
    max_evaluations: int | None,
    tolerance: float,
    sums: Sums,
    rng: np.random.Generator,
    small_error: float,
) -> Answer:
    """`solve` where the budget allows it, which by default is only for a few players.

    Errors below `small_error` count as converged, however small the values are.
    """
    players, ample = game.shape[0], game.model_rows + budget.least_budget(game.sizes)
    if max_evaluations is None and 2**players <= _ENUMERATED_BEFORE_SCREENING:
        return Answer.enumerated(game, sums)
    if (max_evaluations or 0) >= ample or players > screening.MOST_PLAYERS:
        return solve(game, max_evaluations or ample, tolerance, sums, rng)
    alone_and_without, pairs = game.model_rows + 2 * players, screening.usual_pairs(players)
    if max_evaluations:
        _check_budget(
            game, max_evaluations, min(alone_and_without + 2 * screening.FEWEST_PAIRS, ample)
        )
        pairs = min((max_evaluations - alone_and_without) // 2, screening.MOST_PAIRS)
    return Answer.of_screening(game, pairs, tolerance, small_error, sums, rng)


def _check_budget(game: Game, max_evaluations: int, least: int) -> None:
    if max_evaluations < least:
        raise InvalidInput.at(
            ["options", "max_evaluations"],
            f"must be at least {least} for an instance that differs from the background in up "
            f"to {game.sizes.max()} features; raise it, leave it out, or group columns",
            code="budget_too_small",
        )
