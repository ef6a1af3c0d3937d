"""Disparities and performance as tables, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from whyserve.core.wording import Json, counted, number, quoted, said
from whyserve.presentation.charts.intervals import interval_rows, interval_series
from whyserve.presentation.charts.style import Spec, bar, bar_layers, heading
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import CHARTED_ENTRIES, Listing, Presenter
from whyserve.presentation.wording import (
    metric_name,
    quantity,
    ranking_facts,
    with_error,
    with_interval,
)

_SHOWN = 12
_INTERVAL = {"metric": str, "estimate": float, "low": float, "high": float}
_RATES = ("favorable_rate", "impact_ratio", "parity_difference", "mean_prediction")
_BARS = "Lines are 95% intervals."
_GREY = "Grey points rest on few rows."


class DisparitiesPresenter(Presenter):
    section = "disparities"
    noun = "group"

    def columns(self, result: Json) -> Columns:
        lines: list[Json] = []
        for entry in result[self.section]:
            lines += _metric_lines(entry)
            lines.append({**entry, "metric": "prediction_gap", "estimate": entry["prediction_gap"]})
            lines += [
                {**entry, **driver, "metric": "driver", "estimate": driver["shift"]}
                for driver in entry["drivers"]
            ]
        group = {"attribute": str, "value": object, "rows": int, "is_reference": bool}
        return columns_of(
            lines, group | {"is_small": bool, **_INTERVAL, "feature": str, "stderr": float}
        )

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        charts = []
        for attribute, groups in _by(result[self.section], "attribute")[:CHARTED_ENTRIES]:
            shown = sorted(groups, key=lambda group: -group["rows"])[: 2 * _SHOWN]
            name, favorable = next(iter(groups[0]["metrics"])), result["details"]["favorable"]
            points = [(_label(g), g["metrics"][name], g["is_small"]) for g in groups if g in shown]
            measure = (
                f"How often the outcome is {quoted(favorable)}"
                if favorable
                else "The mean prediction"
            )
            charts.append(
                interval_rows(points, metric_name(name))
                | heading(
                    "rates",
                    f"{measure}, by {quoted(attribute)}",
                    _BARS,
                    _GREY * any(small for *_, small in points),
                    f"The largest {len(shown)} of {len(groups)} groups."
                    * (len(shown) < len(groups)),
                )
            )
            if gaps := [group for group in groups if group["drivers"]]:
                widest = max(gaps, key=lambda g: (not g["is_small"], abs(g["prediction_gap"])))
                charts.append(_driver_bars(result, widest, _reference(groups)))
        return charts

    def listings(self, result: Json) -> Iterator[Listing]:
        details, attributes = result["details"], _by(result[self.section], "attribute")
        for attribute, groups in attributes:
            names = list(groups[0]["metrics"])
            yield _table(
                f"Outcomes by {attribute}",
                groups,
                [name for name in names if name in _RATES],
                "The impact ratio is a group's favourable rate over the reference's, and the "
                "parity difference is the one less the other. In brackets are 95% intervals."
                * bool(details["favorable"]),
            )
            if errors := [name for name in names if name not in _RATES]:
                title, note = "Errors", f"Positive means {quoted(details['output'])}."
                if "ranking" in details:
                    title, note = "Ranking", "A group's rows are ranked among themselves."
                note = f"Of the rows with an outcome. {note}"
                yield _table(f"{title} by {attribute}", groups, errors, note, details)
            for group in groups:
                if group["drivers"] and not group["is_small"]:
                    yield _drivers(result, group, _reference(groups))
            if proxies := details["proxies"][attribute] if attributes[1:] else details["proxies"]:
                yield Listing(
                    f"Proxies for {attribute}",
                    ("Feature", "#AUC"),
                    [(feature, f"{auc:.2f}") for feature, auc in list(proxies.items())[:_SHOWN]],
                    note="How well each feature alone tells a group from the others, on rows that "
                    "it wasn't fitted to. At 0.5 it tells nothing, and at 1 it gives the group "
                    "away.",
                )


class PerformancePresenter(Presenter):
    section = "performance"
    noun = "slice"

    def columns(self, result: Json) -> Columns:
        lines = [line for entry in result[self.section] for line in _metric_lines(entry)]
        sizes = {"rows": int} | ({"queries": int} if "queries" in result["details"] else {})
        return columns_of(
            lines, {"by": str, "value": object, **sizes, "is_small": bool, **_INTERVAL}
        )

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        name, charts = next(iter(result["details"]["metrics"])), []
        whole, *slices = _by(result[self.section], "by")
        title = metric_name(name, result["details"])
        for by, entries in [each for each in slices if each[1][1:]][:CHARTED_ENTRIES] or [whole]:
            shown = entries[-400:] if by == "period" else entries[: 2 * _SHOWN]
            points = [
                (
                    said(e["value"]) if by == "period" else _label(e),
                    e["metrics"][name],
                    e["is_small"],
                )
                for e in shown
                if name in e["metrics"]
            ]
            chart = (interval_series if by == "period" else interval_rows)(points, title)
            charts.append(
                chart
                | heading(
                    "performance",
                    title + f", by {by}" * bool(by),
                    _BARS,
                    _GREY * any(small for *_, small in points),
                    f"{len(shown)} of {len(entries)} are drawn." * (len(shown) < len(entries)),
                )
            )
        return charts

    def listings(self, result: Json) -> Iterator[Listing]:
        details = result["details"]
        yield Listing(
            "Performance",
            ("Metric", "#Estimate (95% interval)"),
            [
                (metric_name(n, details), with_interval(own))
                for n, own in details["metrics"].items()
            ],
            {"Rows with an outcome": f"{details['rows']:,}", "Output": details["output"] or "all"}
            | ranking_facts(details),
        )
        for by, entries in _by(result[self.section], "by")[1:]:
            first, *others = details["metrics"]
            names = [first, *(name for name in others if name not in ("log_loss", "brier", "f1"))]
            yield _table(f"Performance by {by}", entries, names[:4], details=details)


def _by(entries: Sequence[Json], field: str) -> list[tuple[str, list[Json]]]:
    return [(name, list(own)) for name, own in groupby(entries, itemgetter(field))]


def _reference(groups: Sequence[Json]) -> Json:
    return next(group for group in groups if group["is_reference"])


def _name(entry: Json) -> str:
    name = "all" if entry.get("by", "") is None else said(entry["value"])
    return name + " (reference)" * entry.get("is_reference", False)


def _label(entry: Json) -> str:
    if "queries" in entry:
        return f"{_name(entry)}, {counted(entry['queries'], 'query', 'queries')}"
    return f"{_name(entry)}, {counted(entry['rows'], 'row')}"


def _metric_lines(entry: Json) -> list[Json]:
    return [
        {**entry, "metric": name, "estimate": own["value"], "low": own["low"], "high": own["high"]}
        for name, own in entry["metrics"].items()
    ]


def _table(
    title: str,
    entries: Sequence[Json],
    names: Sequence[str],
    note: str = "",
    details: Json | None = None,
) -> Listing:
    size = "queries" if all("queries" in entry for entry in entries) else "rows"
    rows = [
        (
            _name(entry),
            f"{entry[size]:,}" + " (few)" * entry["is_small"],
            *(with_interval(entry["metrics"].get(name)) for name in names),
        )
        for entry in entries
    ]
    headers = ("", f"#{size.capitalize()}", *(f"#{metric_name(n, details)}" for n in names))
    return Listing(title, headers, rows, note=note)


def _gap_said(result: Json, group: Json, reference: Json) -> str:
    gap, score = group["prediction_gap"], f"mean score for {quoted(result['details']['output'])}"
    return (
        f"This group's {score} is {number(abs(gap), 3)} {'higher' if gap > 0 else 'lower'} than "
        f"that of {reference['attribute']} = {said(reference['value'])}."
    )


def _drivers(result: Json, group: Json, reference: Json) -> Listing:
    shown, others = group["drivers"][:_SHOWN], group["drivers"][_SHOWN:]
    rows = [(each["feature"], with_error(each["shift"], each["stderr"])) for each in shown]
    if rest := (group.get("rest") or 0) + sum(each["shift"] for each in others):
        rows.append(("Other features", with_error(rest, None)))
    return Listing(
        f"What makes the gap for {group['attribute']} = {said(group['value'])}",
        ("Feature", f"#Gap in mean {quantity(result)}"),
        rows,
        note=f"{_gap_said(result, group, reference)} The features' gaps add up to that.",
    )


def _driver_bars(result: Json, group: Json, reference: Json) -> Spec:
    drivers = group["drivers"]
    bars = [
        bar(d["feature"], 0.0, d["shift"], d["stderr"], with_error(d["shift"], d["stderr"]))
        for d in drivers[:_SHOWN]
    ]
    names = [driver["feature"] for driver in drivers]
    return bar_layers(bars, f"Gap in mean {quantity(result)}", among=names) | heading(
        "drivers",
        f"What makes the gap for {group['attribute']} = {said(group['value'])}",
        _gap_said(result, group, reference),
        f"The largest {_SHOWN} of {len(drivers)} features." * (len(drivers) > _SHOWN),
        "Whiskers are 95% intervals.",
    )
