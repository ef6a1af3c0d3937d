"""Cohorts: the importances among the rows that share a value of one column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, said
from whyserve.results.differences import differences
from whyserve.results.importances import FeatureImportance, Importances
from whyserve.results.kind import ResultKind


class CohortImportance(FeatureImportance):
    mean: float | None = Field(None, description="The signed mean attribution.")
    rows: int | None = Field(None, description="The cohort's rows that have this output.")


class Cohort(BaseModel):
    value: Any
    rows: int
    importances: list[CohortImportance]


def with_rows(cohort: Json) -> list[Json]:
    """A cohort's importances, each with `rows` and `mean`, which a saved result may lack."""
    return [{"rows": cohort["rows"], "mean": None, **entry} for entry in cohort["importances"]]


class Cohorts(ResultKind):
    section = "cohorts"
    entry = Cohort

    def differences(self, saved: Sequence[Json], now: Sequence[Json]) -> Iterator[str]:
        sizes = [[[cohort["value"], cohort["rows"]] for cohort in each] for each in (saved, now)]
        yield from differences(self.section, sizes[0], sizes[1], 0)
        for before, after in zip(saved, now, strict=False):
            found = Importances().differences(before["importances"], after["importances"])
            yield from (f"cohort {said(before['value'])}, {text}" for text in found)
