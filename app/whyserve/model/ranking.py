"""What a spec says of a ranker, and the queries whose rows it puts in order."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from whyserve.core.arrays import Ints

NO_QUERY_COLUMN = "a ranker is measured by query, so register it with `query_column`"


class RankingSpec(BaseModel):
    """How a ranker's order is measured."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    k: int | None = Field(None, ge=1, le=2**31, description="Count only the first k places.")
    gain: Literal["linear", "exponential"] = Field(
        "linear", description="A grade's gain in NDCG: the grade, or 2^grade - 1."
    )
    relevant: float | None = Field(
        None, gt=0, description="The lowest grade that MAP and MRR count. Default: any above 0."
    )


class Ranking(RankingSpec):
    """That of a version which is a ranker, with its query column."""

    query_column: str | None = None


def numbered(queries: Any) -> Ints:
    """Each row's query as a number from 0, in the order in which the queries first come."""
    _, first, positions = np.unique(queries, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[positions]


def whole_queries(queries: Any, most: int, seed: int) -> Ints:
    """The positions, rising, of the rows of a random choice of queries with at most so many."""
    numbers = numbered(queries)
    sizes = np.bincount(numbers)
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[sizes[order] <= most]
    return np.flatnonzero(np.isin(numbers, order[sizes[order].cumsum() <= most]))
