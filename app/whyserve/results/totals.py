"""What a result says of all its rows together: warnings, and the sums behind a summary."""

from __future__ import annotations

import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from whyserve.core.errors import InvalidInput
from whyserve.modalities.vocabulary import OutOfVocabulary

SKIPPED = "Skipped, and not explained; `skipped` says why."

MAX_COHORTS = 100

_ROWS_NAMED = 5
_MAX_WARNINGS = 50

# By output, feature and term: sums over rows of 1 (`count`), |value| (`absolute`), `value`, its
# `square`, stderr² (`variance`), each of the method's shares, and a tensor's absolute `elements`.
Sums = dict[str, dict[str, dict[str, Any]]]


def check_cohort_count(cohorts: Sized) -> None:
    if len(cohorts) > MAX_COHORTS:
        message = f"it has more than {MAX_COHORTS} values. Add a column of bands, and name that"
        raise InvalidInput.at(["group_by"], message)


@dataclass
class Totals:
    """The totals of two parts add up with `merge`. A job stores the fields as JSON."""

    rows: int = 0
    details: dict[str, Any] = field(default_factory=dict)
    warned_counts: dict[str, int] = field(default_factory=dict)
    warned_rows: dict[str, list[int]] = field(default_factory=dict)  # the first few
    sums: Sums = field(default_factory=dict)
    cohorts: dict[str, dict[str, Any]] = field(default_factory=dict)  # by JSON value: rows and sums
    out_of_vocabulary: list[Any] = field(default_factory=list)  # position, name, code and text
    cached: bool | None = None  # only a dataset method's result has this

    def warn(self, text: str, instances: Sequence[int], count: int | None = None) -> None:
        """Note a warning about these rows, which may be only the first of `count`."""
        if text in self.warned_counts or text == SKIPPED or len(self.warned_counts) < _MAX_WARNINGS:
            self.warned_counts[text] = self.warned_counts.get(text, 0) + (count or len(instances))
            named = [*self.warned_rows.get(text, ()), *instances[:_ROWS_NAMED]]
            self.warned_rows[text] = named[:_ROWS_NAMED]

    def add_skipped(self, instances: Sequence[int]) -> None:
        if instances:
            self.warn(SKIPPED, instances)

    def add_dataset(self, warnings: Sequence[str], cached: bool) -> None:
        self.rows, self.cached = 1, cached
        for text in dict.fromkeys(warnings):
            self.warn(text, [0])

    def add_out_of_vocabulary(self, more: OutOfVocabulary) -> None:
        if more.examples:
            examples = (self._vocabulary() + more).examples.items()
            self.out_of_vocabulary = [[*c, *pair] for c, own in examples for pair in own.items()]

    def add_sums(self, sums: Sums) -> None:
        for output, features in sums.items():
            for feature, terms in features.items():
                own = self.sums.setdefault(output, {}).setdefault(feature, {})
                for name, term in terms.items():
                    term = np.asarray(term) if name == "elements" else term
                    own[name] = own.get(name, 0) + term

    def add_cohort(self, value_as_json: str, rows: int, sums: Sums) -> None:
        own = self.cohorts.setdefault(value_as_json, {"rows": 0, "sums": {}})
        own["rows"] += rows
        check_cohort_count(self.cohorts)
        Totals(sums=own["sums"]).add_sums(sums)

    def merge(self, other: Totals) -> None:
        self.rows += other.rows
        self.details, self.cached = other.details or self.details, other.cached
        for text, count in other.warned_counts.items():
            self.warn(text, other.warned_rows[text], count)
        for value, own in other.cohorts.items():
            self.add_cohort(value, own["rows"], own["sums"])
        self.add_sums(other.sums)
        self.add_out_of_vocabulary(other._vocabulary())

    def warnings(self) -> list[str]:
        """In the order of their first rows. One that isn't about every row names its rows."""
        texts = sorted(self.warned_counts, key=lambda text: self.warned_rows[text][0])
        of_values = self._vocabulary().warnings() if self.out_of_vocabulary else ()
        return [*of_values, *(f"{self._which_rows(text)}{text}" for text in texts)]

    def importances(self, *, signed: bool = False) -> list[dict[str, Any]]:
        """Each feature's mean absolute attribution, largest first.

        `signed` adds its signed `mean`, and the `rows` that were explained for its output.
        """
        entries = []
        for output, feature, sums in self._features():
            count = sums["count"]
            entry = {"feature": feature, "output": output, "importance": sums["absolute"] / count}
            entry["stderr"] = math.sqrt(sums["variance"]) / count if "variance" in sums else None
            if signed:
                entry |= {"mean": sums["value"] / count, "rows": count}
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

    def cohort_entries(self) -> list[dict[str, Any]]:
        entries = [
            {
                "value": orjson.loads(key),
                "rows": own["rows"],
                "importances": Totals(sums=own["sums"]).importances(signed=True),
            }
            for key, own in self.cohorts.items()
        ]
        return sorted(
            entries, key=lambda e: (e["value"] is None, isinstance(e["value"], str), e["value"])
        )

    def _vocabulary(self) -> OutOfVocabulary:
        found = OutOfVocabulary()
        for position, name, code, text in self.out_of_vocabulary:
            found.examples.setdefault((position, name), {})[code] = text
        return found

    def _features(self) -> list[tuple[str, str, dict[str, Any]]]:
        return [
            (output, feature, sums)
            for output, features in sorted(self.sums.items())
            for feature, sums in sorted(features.items())
        ]

    def _which_rows(self, text: str) -> str:
        count, named = self.warned_counts[text], self.warned_rows[text]
        if count == self.rows:
            return ""
        more = f" and {count - len(named):,} more" if count > len(named) else ""
        return f"Instance{'s' * (count > 1)} {', '.join(map(str, named))}{more}: "
