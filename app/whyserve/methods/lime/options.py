"""LIME's options, and the defaults that depend on the model."""

import math
from typing import ClassVar, Literal

from pydantic import Field

from whyserve.model.method import Options, Scope

REPLICATES = 8  # independent parts of a sample; their disagreement gives the standard errors
MAX_PLAYERS = 2048  # the normal equations take players² floats
MIN_SAMPLES_PER_PLAYER = 4
MAX_SCORES = 2**22


class LimeOptions(Options):
    neighborhood: Literal["bins", "gaussian"] = Field(
        "bins",
        description="`bins`: the effect of being in the row's quartile or category. "
        "`gaussian`: slopes close to the row.",
    )
    surrogate: Literal["linear", "tree"] = Field(
        "linear", description="`tree` fits a shallow tree, and also returns its rule for the row."
    )
    samples: int | None = Field(
        None,
        ge=32,
        le=2**20,
        description="How many neighbours. By default 65,536 for `bins`, and 5,000 for "
        "`gaussian`, a tree or a remote model; adjusted for very wide models.",
    )
    kernel_width: float | None = Field(
        None,
        ge=1e-6,
        le=1e12,
        description="How fast a neighbour's weight falls with distance. By default "
        "0.75·√features for `bins`, and 0.75 for `gaussian`.",
    )
    scale: float = Field(
        0.1, ge=1e-6, le=1e12, description="`gaussian`: the spread of the neighbours."
    )
    standardize: bool = Field(
        True,
        description="`gaussian`: measure `scale`, distances and slopes in standard deviations "
        "of each column, not in its raw units.",
    )
    max_features: int | None = Field(
        None, ge=1, le=1_000_000, description="The most features that the surrogate may use."
    )
    max_depth: int = Field(4, ge=1, le=8, description="`tree`: the most splits in a rule.")


class PartsOptions(Options):
    neighborhood: ClassVar[str] = "bins"
    surrogate: ClassVar[str] = "linear"

    samples: int | None = Field(
        None,
        ge=32,
        le=2**17,
        description="How many neighbours. Default: 8,000, or 600 for a network or a remote model.",
    )
    kernel_width: float | None = LimeOptions.model_fields["kernel_width"]  # type: ignore[assignment]
    max_features: int | None = LimeOptions.model_fields["max_features"]  # type: ignore[assignment]


def sample_count(scope: Scope, options: LimeOptions) -> int:
    if options.samples is not None:
        return options.samples
    # These neighbours are scored once for all rows, so there can be many.
    shared = options.neighborhood == "bins" and options.surrogate == "linear"
    many = min(2**16, 2**24 // len(scope.players))
    wanted = many if shared and not scope.profile.remote else 5000
    return min(max(wanted, 2 * fewest_samples(scope)), most_samples(scope, options))


def fewest_samples(scope: Scope) -> int:
    return MIN_SAMPLES_PER_PLAYER * len(scope.players)


def most_samples(scope: Scope, options: LimeOptions) -> int:
    """What fits in a request's memory. An indicator takes one byte, and other features four."""
    indicators = options.neighborhood == "bins" and options.surrogate == "linear"
    cells = 2**25 if indicators else 2**23
    return min(cells // len(scope.players), MAX_SCORES // len(scope.profile.outputs))


def kernel_width(players: int, options: LimeOptions) -> float:
    if options.kernel_width is not None:
        return options.kernel_width
    return 0.75 * math.sqrt(players) if options.neighborhood == "bins" else 0.75
