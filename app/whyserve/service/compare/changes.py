"""The differences between two versions' explanations of the same rows.

The client and the command line use this too, so it works on JSON results, a page at a time.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from whyserve.core.wording import Json

_OF_THE_ROWS = ("instances", "ids", "id_column")
_HEADER = ("model", "method", "options", "units", "seed", "background")


def requests_of(request: Json) -> list[dict[str, Any]]:
    """The /explain body of each version, from the `request` of a comparison."""
    rows = {name: request.get(name) for name in _OF_THE_ROWS}
    return [each | rows | {"record": False} for each in request["requests"]]


def replayed_changes(request: Json, explain: Callable[[dict[str, Any]], Json]) -> dict[str, Any]:
    """The result of a comparison's `request`, given a function that answers an /explain body."""
    before, after = map(explain, requests_of(request))
    return changes_between(before, after, request)


def changes_between(before: Json, after: Json, request: Json) -> dict[str, Any]:
    """A result with `changes`, from each version's whole result."""
    return next(change_pages([before], [after], request))


def change_pages(
    before: Iterable[Json], after: Iterable[Json], request: Json
) -> Iterator[dict[str, Any]]:
    """A page of `changes` for each page of `before`. The last one's `details` cover them all."""
    second = next(after := iter(after))
    new_rows = chain.from_iterable(map(_by_row, chain([second], after)))
    summary, scores = _Summary(), None
    for first in before:
        if request.get("labels") and not scores:
            from whyserve.service.compare.scoring import Scores

            scores = Scores([first, second], request)
        entries, start = [], summary.rows
        rules = [first.get("decision"), second.get("decision")]
        for pair in zip(_by_row(first), new_rows, strict=False):
            if scores:
                scores.add(pair)
            own = [
                _change(
                    pair[0][name], pair[1][name], _answers(pair, name, rules, request["classes"])
                )
                for name in request["outputs"] or [_likeliest(pair[0])]
            ]
            summary.add(own)
            entries += [_keeping_top(entry, request["top_k"]) for entry in own]
        warnings = [
            f"Version {result['model']['version']}: {text}"
            for result in (first, second)
            for text in result["warnings"]
        ]
        span = slice(start, summary.rows)
        rows = {
            name: request[name][span]
            for name in ("instances", "ids", "labels")
            if request.get(name)
        }
        yield {name: second[name] for name in _HEADER} | {
            "versions": [first["model"], second["model"]],
            "explanations": [],
            "importances": [],
            "changes": entries,
            "details": summary.details() | (scores.details() if scores else {}),
            "warnings": [*request["notes"], *warnings],
            "request": {**request, **rows},
        }


class _Summary:
    """How many rows changed their answer, and the mean size of each feature's shift."""

    def __init__(self) -> None:
        self.rows = self._changed = 0
        self._entries: Counter[str] = Counter()  # by output
        self._sizes: Counter[tuple[str, str]] = Counter()  # sums, by feature and output

    def add(self, entries_of_row: list[dict[str, Any]]) -> None:
        self.rows += 1
        self._changed += any(entry["changed"] for entry in entries_of_row)
        for entry in entries_of_row:
            self._entries[entry["output"]] += 1
            for shift in entry["shifts"]:
                self._sizes[shift["feature"], entry["output"]] += abs(shift["shift"])

    def details(self) -> dict[str, Any]:
        means: list[dict[str, Any]] = [
            {"feature": feature, "output": output, "mean_size": size / self._entries[output]}
            for (feature, output), size in self._sizes.items()
        ]
        means.sort(key=lambda each: (-round(each["mean_size"], 9), each["feature"]))
        return {"rows": self.rows, "changed": self._changed, "shifts": means}


def _keeping_top(entry: dict[str, Any], count: int | None) -> dict[str, Any]:
    shifts, count = entry["shifts"], count or len(entry["shifts"])
    return entry | {"shifts": shifts[:count], "rest": math.fsum(s["shift"] for s in shifts[count:])}


def _by_row(result: Json) -> Iterator[dict[str, Json]]:
    """Each row's explanations by output. A classifier's hold all its classes."""
    for _, entries in groupby(result["explanations"], itemgetter("instance")):
        yield {entry["output"]: entry for entry in entries}


def _likeliest(row: dict[str, Json]) -> str:
    return max(row, key=lambda output: row[output]["prediction"])


def _answers(
    pair: Sequence[dict[str, Json]], output: str, rules: list[Any], has_classes: bool
) -> Json:
    """A row's `decisions`, each by its version's own rule, and whether they differ in substance.

    A classifier with no rule answers with its likeliest class.
    """
    if not (has_classes or all(rules)):
        return {"decisions": None, "changed": False}
    names = [
        row[output]["decision"] if rule else _likeliest(row)
        for row, rule in zip(pair, rules, strict=True)
    ]
    outcomes = [{rule["above"], rule["below"]} if rule else {*pair[0]} for rule in rules]
    scored = {rule["output"] or output for rule in rules if rule}
    is_comparable = len(scored) == 1 or (has_classes and len(pair[0]) == 2)
    if not scored or not is_comparable or outcomes[0] == outcomes[1] != {"above", "below"}:
        return {"decisions": names, "changed": names[0] != names[1]}
    shared = min(scored)  # the outcomes have other names, so compare which way they go for this
    is_up = [
        (name == rule["above"]) == (rule["output"] in (shared, None)) if rule else name == shared
        for name, rule in zip(names, rules, strict=True)
    ]
    return {"decisions": names, "changed": is_up[0] != is_up[1]}


def _change(old: Json, new: Json, answers: Json) -> dict[str, Any]:
    """The change from one explanation to another. A feature that one lacks counts as 0 there."""
    before, after = ({each["feature"]: each for each in e["attributions"]} for e in (old, new))
    absent = {"attribution": 0.0, "stderr": None}
    shifts = []
    for name, entry in (before | after).items():
        first, second = before.get(name, absent), after.get(name, absent)
        errors = [each["stderr"] for each in (first, second) if each["stderr"] is not None]
        shift = second["attribution"] - first["attribution"]
        # Both may have sampled the same coalitions, so their errors needn't be independent.
        shifts.append(
            {
                "feature": name,
                "value": entry["value"],
                "shift": shift,
                "stderr": sum(errors) if errors else None,
            }
        )
    warnings = [*dict.fromkeys([*old.get("warnings", ()), *new.get("warnings", ())])]
    return {
        **{name: old[name] for name in ("instance", "id", "output") if name in old},
        **({"warnings": warnings} if warnings else {}),
        "predictions": [old["prediction"], new["prediction"]],
        **answers,
        "base_shift": new["base_value"] - old["base_value"],
        "shifts": sorted(shifts, key=lambda each: -abs(each["shift"])),
    }
