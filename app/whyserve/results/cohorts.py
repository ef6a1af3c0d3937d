"""Cohorts: the importances among the rows that share a value of one column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from whyserve.core.wording import Json, said
from whyserve.results.differences import differences
from whyserve.results.importances import FeatureImportance, Importances
from whyserve.results.kind import ResultKind

if TYPE_CHECKING:
    pass


class Cohort(BaseModel):
    value: Any
    rows: int
    importances: list[FeatureImportance]


class Cohorts(ResultKind):
    section = "cohorts"
    entry = Cohort

    def differences(self, saved: Sequence[Json], now: Sequence[Json]) -> Iterator[str]:
        sizes = [[[cohort["value"], cohort["rows"]] for cohort in each] for each in (saved, now)]
        yield from differences(self.section, sizes[0], sizes[1], 0)
        for before, after in zip(saved, now, strict=False):
            found = Importances().differences(before["importances"], after["importances"])
            yield from (f"cohort {said(before['value'])}, {text}" for text in found)
