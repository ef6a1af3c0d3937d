"""A comparison of two versions as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from whyserve.core.wording import Json, number
from whyserve.presentation.charts.contrasts import change_bars
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import Listing, Presenter
from whyserve.presentation.wording import (
    metric_name,
    ranking_facts,
    row_name,
    units_name,
    with_error,
    with_interval,
)

_COLUMNS = {
    "instance": int,
    "output": str,
    "changed": bool,
    "decision_before": str,
    "decision_after": str,
    "prediction_before": float,
    "prediction_after": float,
    "base_shift": float,
    "feature": str,
    "value": object,
    "shift": float,
    "stderr": float,
}
_SHIFTS_NAMED = 3
_FEATURES_LISTED = 10


class ChangesPresenter(Presenter):
    section = "changes"
    noun = "row"

    def columns(self, result: Json) -> Columns:
        lines = []
        for entry in result[self.section]:
            shared = dict(entry)
            for name in ("decision", "prediction"):
                shared[f"{name}_before"], shared[f"{name}_after"] = entry[f"{name}s"] or (
                    None,
                    None,
                )
            lines += [shared | shift for shift in entry["shifts"]]
        return columns_of(lines, _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        return [change_bars(result)]

    def listings(self, result: Json) -> Iterator[Listing]:
        def order(entry: Json) -> tuple[bool, float]:
            return not entry["changed"], -abs(entry["predictions"][1] - entry["predictions"][0])

        if "performance" in result["details"]:
            yield _performance(result)
        entries = sorted(result[self.section], key=order)
        rows = [
            (
                row_name(entry),
                " → ".join(
                    entry["decisions"] if entry["changed"] else (entry["decisions"] or ())[:1]
                ),
                " → ".join(map(number, entry["predictions"])),
                ", ".join(
                    f"{s['feature']} {with_error(s['shift'], s['stderr'])}"
                    for s in entry["shifts"][:_SHIFTS_NAMED]
                ),
            )
            for entry in entries
        ]
        listing = _summary(result, ("Row", "Answer", "#Prediction", "Largest shifts"), rows)
        guide = (
            "Rows whose answer changed come first, and then those whose prediction moved furthest.",
            "A shift is a feature's attribution in the second version, less that in the first. "
            f"Shifts and predictions are in {units_name(result)}.",
        )
        yield replace(listing, guide=guide, instances=[entry["instance"] for entry in entries])


def versions_listings(result: Json) -> Iterator[Listing]:
    """A comparison's summary, with none of its rows."""
    if "performance" in result["details"]:
        yield _performance(result)
    shifts = result["details"]["shifts"][:_FEATURES_LISTED]
    rows = [(each["feature"], each["output"], number(each["mean_size"], 3)) for each in shifts]
    yield _summary(result, ("Feature", "Output", "#Mean absolute shift in attribution"), rows)


def _summary(result: Json, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Listing:
    details, (old, new) = result["details"], (each["version"] for each in result["versions"])
    facts = {"Rows": f"{details['rows']:,}", "With another answer": f"{details['changed']:,}"}
    return Listing(f"From version {old} to {new}", headers, rows, facts)


def _performance(result: Json) -> Listing:
    details, (old, new) = result["details"], result["details"]["performance"]
    rows = [
        (
            metric_name(name, details),
            *(
                with_interval(own[name])
                for own in (old["metrics"], new["metrics"], details["differences"])
            ),
        )
        for name in details["differences"]
    ]
    verdict = (
        f"version {details['better']} is better"
        if details["better"]
        else "the difference is within chance"
    )
    return Listing(
        "Which does better",
        ("Metric", f"#Version {old['version']}", f"#Version {new['version']}", "#Difference"),
        rows,
        {"Rows with an outcome": f"{details['rows_with_outcomes']:,}"} | ranking_facts(details),
        f"By {rows[0][0]}, {verdict}. In brackets are 95% intervals; a difference's is of the same "
        "rows, in pairs.",
    )
