"""What a result says of all its rows together. Totals of a job's chunks add up."""

from __future__ import annotations

import math
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from whyserve.core.errors import InvalidInput
from whyserve.model.method import Method
from whyserve.results.kind import as_record

SKIPPED = "Skipped, and not explained; `skipped` says why."

MAX_COHORTS = 100

_ROWS_NAMED = 5
_MAX_WARNINGS = 50


def check_cohort_count(cohorts: Sized) -> None:
    if len(cohorts) > MAX_COHORTS:
        message = f"it has more than {MAX_COHORTS} values. Add a column of bands, and name that"
        raise InvalidInput.at(["group_by"], message)


@dataclass
class Totals:
    """Plain JSON data throughout, so that it is stored as it stands."""

    rows: int = 0
    details: dict[str, Any] = field(default_factory=dict)
    warned_counts: dict[str, int] = field(default_factory=dict)
    warned_rows: dict[str, list[int]] = field(default_factory=dict)  # the first few
    # By output and feature: sums over rows of 1, |value|, value, value², stderr² and each share.
    sums: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    cohorts: dict[str, dict[str, Any]] = field(default_factory=dict)  # by JSON value: rows and sums

    def add_row(self, instance: int, record: dict[str, Any]) -> None:
        self.rows += 1
        self.details = record["details"]
        for text in record["warnings"]:
            self._warn(text, 1, [instance])

    def add_skipped(self, instance: int) -> None:
        self.rows += 1
        self._warn(SKIPPED, 1, [instance])

    def stored(self) -> bytes:
        return as_record(self.fields())

    def fields(self) -> dict[str, Any]:
        """Release 0.1 reads these too, and knows no cohorts."""
        return {name: value for name, value in vars(self).items() if value or name != "cohorts"}

    def add_to_cohort(
        self, value: Any, explanations: list[dict[str, Any]], method: Method[Any]
    ) -> None:
        own = self._cohort(orjson.dumps(value).decode(), 1)
        for explanation in explanations:
            own.add_values(explanation, method)

    def cohort_entries(self) -> list[dict[str, Any]]:
        entries = [
            {
                "value": orjson.loads(key),
                "rows": own["rows"],
                "importances": Totals(sums=own["sums"]).importances(),
            }
            for key, own in self.cohorts.items()
        ]
        return sorted(
            entries, key=lambda e: (e["value"] is None, isinstance(e["value"], str), e["value"])
        )

    def _cohort(self, key: str, more_rows: int) -> Totals:
        """What is added to it goes into that cohort's sums."""
        own = self.cohorts.setdefault(key, {"rows": 0, "sums": {}})
        own["rows"] += more_rows
        check_cohort_count(self.cohorts)
        return Totals(sums=own["sums"])

    def add_values(self, explanation: dict[str, Any], method: Method[Any]) -> None:
        entries = explanation["attributions"]
        shares = method.shares(np.array([entry["attribution"] for entry in entries]))
        for at, entry in enumerate(entries):
            value = entry["attribution"]
            terms = {"count": 1, "absolute": abs(value), "value": value, "square": value**2}
            terms |= {f"share:{name}": int(holds[at]) for name, holds in shares.items()}
            if entry["stderr"] is not None:
                terms["variance"] = entry["stderr"] ** 2
            if "elements" in entry:
                terms["elements"] = np.abs(entry["elements"])
            self._add_terms(explanation["output"], entry["feature"], terms)

    def merge(self, other: Totals) -> None:
        self.rows += other.rows
        self.details = other.details or self.details
        for text, count in other.warned_counts.items():
            self._warn(text, count, other.warned_rows[text])
        for key, own in other.cohorts.items():
            self._cohort(key, own["rows"]).merge(Totals(sums=own["sums"]))
        for output, features in other.sums.items():
            for feature, terms in features.items():
                self._add_terms(output, feature, terms)

    def warnings(self) -> list[str]:
        return [f"{self._which_rows(text)}{text}" for text in self.warned_counts]

    def importances(self) -> list[dict[str, Any]]:
        entries = []
        for output, feature, sums in self._features():
            count = sums["count"]
            entry = {"feature": feature, "output": output, "importance": sums["absolute"] / count}
            entry["stderr"] = math.sqrt(sums["variance"]) / count if "variance" in sums else None
            if "elements" in sums:
                entry["elements"] = (np.asarray(sums["elements"]) / count).tolist()
            entries.append(entry)
        return sorted(entries, key=lambda entry: -entry["importance"])

    def summary(self) -> list[dict[str, Any]]:
        """Each feature's signed mean and spread, and how often the method's shares hold."""
        entries = []
        for output, feature, sums in self._features():
            mean = sums["value"] / sums["count"]
            spread = math.sqrt(max(sums["square"] / sums["count"] - mean**2, 0.0))
            shares = {
                name.removeprefix("share:"): total / sums["count"]
                for name, total in sums.items()
                if name.startswith("share:")
            }
            entry = {"feature": feature, "output": output, "rows": sums["count"]}
            entries.append(entry | {"mean": mean, "std": spread} | shares)
        return entries

    def _features(self) -> list[tuple[str, str, dict[str, Any]]]:
        return [
            (output, feature, sums)
            for output, features in sorted(self.sums.items())
            for feature, sums in sorted(features.items())
        ]

    def _add_terms(self, output: str, feature: str, terms: dict[str, Any]) -> None:
        sums = self.sums.setdefault(output, {}).setdefault(feature, {})
        for name, term in terms.items():
            sums[name] = sums.get(name, 0) + (np.asarray(term) if name == "elements" else term)

    def _warn(self, text: str, count: int, rows: list[int]) -> None:
        if text in self.warned_counts or text == SKIPPED or len(self.warned_counts) < _MAX_WARNINGS:
            self.warned_counts[text] = self.warned_counts.get(text, 0) + count
            self.warned_rows[text] = (self.warned_rows.get(text, []) + rows)[:_ROWS_NAMED]

    def _which_rows(self, text: str) -> str:
        count, named = self.warned_counts[text], self.warned_rows[text]
        if count == self.rows:
            return ""
        more = f" and {count - len(named):,} more" if count > len(named) else ""
        return f"Instance{'s' * (count > 1)} {', '.join(map(str, named))}{more}: "
