"""What two versions' explanations of the same rows say of the step between them."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from whyserve.core.wording import Json

_OF_THE_ROWS = ("instances", "ids", "id_column")


def requests_of(request: Json) -> list[dict[str, Any]]:
    """The /explain body of each version, from the `request` of a comparison."""
    rows = {name: request.get(name) for name in _OF_THE_ROWS}
    return [each | rows | {"record": False} for each in request["requests"]]


def replayed_changes(request: Json, explain: Callable[[dict[str, Any]], Json]) -> dict[str, Any]:
    before, after = map(explain, requests_of(request))
    return changes_between(before, after, request)


def changes_between(before: Json, after: Json, request: Json) -> dict[str, Any]:
    """A result with `changes`. A classifier's explanations hold all its classes."""
    entries, decide = [], "decision" in before and "decision" in after
    sizes: dict[tuple[str, str], list[float]] = {}
    for old, new in zip(_by_row(before), _by_row(after), strict=True):
        answers = (
            [_answer(row, decide) for row in (old, new)] if request["classes"] or decide else None
        )
        for output in request["outputs"] or [_likeliest(old)]:
            entry = _change(old[output], new[output], answers)
            for shift in entry["shifts"]:
                sizes.setdefault((shift["feature"], output), []).append(abs(shift["shift"]))
            kept = request["top_k"] or len(entry["shifts"])
            entry["rest"] = math.fsum(shift["shift"] for shift in entry["shifts"][kept:])
            entries.append(entry | {"shifts": entry["shifts"][:kept]})
    rows = {entry["instance"]: entry["changed"] for entry in entries}
    means: list[dict[str, Any]] = [
        {"feature": feature, "output": output, "mean_size": math.fsum(own) / len(own)}
        for (feature, output), own in sizes.items()
    ]
    versions = [before["model"], after["model"]]
    warnings = [
        f"Version {r['model']['version']}: {text}"
        for r in (before, after)
        for text in r["warnings"]
    ]
    return {
        name: after[name] for name in ("model", "method", "options", "units", "seed", "background")
    } | {
        "versions": versions,
        "explanations": [],
        "importances": [],
        "changes": entries,
        "details": {
            "rows": len(rows),
            "changed": sum(rows.values()),
            "shifts": sorted(
                means, key=lambda each: (-round(each["mean_size"], 9), each["feature"])
            ),
        },
        "warnings": [*request["notes"], *warnings],
        "request": dict(request),
    }


def _by_row(result: Json) -> Iterator[dict[str, Json]]:
    for _, entries in groupby(result["explanations"], itemgetter("instance")):
        yield {entry["output"]: entry for entry in entries}


def _likeliest(row: dict[str, Json]) -> str:
    return max(row, key=lambda output: row[output]["prediction"])


def _answer(row: dict[str, Json], decide: bool) -> str:
    return str(next(iter(row.values()))["decision"]) if decide else _likeliest(row)


def _change(old: Json, new: Json, answers: list[str] | None) -> dict[str, Any]:
    """A feature that only one version has counts as 0 in the other."""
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
    return {
        **{name: old[name] for name in ("instance", "id", "output") if name in old},
        "predictions": [old["prediction"], new["prediction"]],
        "decisions": answers,
        "changed": answers is not None and answers[0] != answers[1],
        "base_shift": new["base_value"] - old["base_value"],
        "shifts": sorted(shifts, key=lambda each: -abs(each["shift"])),
    }
