"""Measure each monitor's periods as they end, and export the newest as gauges."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

import orjson
from prometheus_client.core import GaugeMetricFamily

from whyserve.core.periods import SECOND, moment_of
from whyserve.core.wording import Json
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Selection
from whyserve.decisions.sql import events, monitors, scanning
from whyserve.monitoring.measures import measure
from whyserve.service.service import Service

MEASURES = ("drift", "performance", "fairness")

_OF_A_VERSION = ["model", "version"]
_GAUGES = {
    "period_end_seconds": ("When the newest measured period ended.", _OF_A_VERSION),
    "rows": ("Records in that period.", _OF_A_VERSION),
    "outcomes": ("Those of them that have an outcome.", _OF_A_VERSION),
    "score_mismatches": ("Those whose served score differs from ours.", _OF_A_VERSION),
    "drifted_features": ("Features that moved the score by more than chance.", _OF_A_VERSION),
    "prediction_shift": ("The shift in the mean score.", [*_OF_A_VERSION, "output"]),
    "feature_shift": ("The shift in a mean attribution.", [*_OF_A_VERSION, "output", "feature"]),
    "feature_psi": ("A feature's population stability index.", [*_OF_A_VERSION, "feature"]),
    "performance": (
        "A metric of the newest period that has outcomes, or a bound of its 95% interval.",
        [*_OF_A_VERSION, "metric", "bound"],
    ),
    "fairness": (
        "A metric of a group that isn't small, or a bound of its 95% interval.",
        [*_OF_A_VERSION, "attribute", "group", "metric", "bound"],
    ),
}
_FEATURES_EXPORTED = 50


async def measure_due(service: Service) -> bool:
    """Measure one period that is due. False if there was none."""
    log = service.log
    if not await asyncio.to_thread(log.read, monitors.has_work):
        return False
    if period := await asyncio.to_thread(log.write, monitors.claim):
        selection = Selection(model_id=period.model_id, since=period.since, until=period.until)
        numbers = await asyncio.to_thread(log.read, scanning.versions, selection)
        entries = [await _report(service, selection.of_version(number)) for number in numbers]
        report = orjson.dumps(entries).decode() if entries else None
        # Outcomes come late, so the gauges of performance are of the newest period with enough.
        has_outcomes = any(map(_has_enough_outcomes, entries))
        await asyncio.to_thread(log.write, monitors.keep, period, report, has_outcomes)
    return True


async def _report(service: Service, selection: Selection) -> dict[str, Any]:
    found = await measure(service, selection, {name: {} for name in MEASURES}, by_version=False)
    return {
        "since": moment_of(selection.since or 0),
        "until": moment_of(selection.until or 0),
        "version": selection.version,
        "rows": found.traffic.rows,
        "rows_with_outcomes": found.traffic.with_outcomes,
        "score_mismatches": found.traffic.served_differs,
        **{name: found.results.get(name) for name in MEASURES},
        "not_measured": {name: error.detail for name, error in found.errors.items()},
    }


class Gauges:
    """A Prometheus collector. Every replica reads the same figures from the log."""

    def __init__(self) -> None:
        self._families: list[GaugeMetricFamily] = []

    def collect(self) -> list[GaugeMetricFamily]:
        return self._families

    def refresh(self, log: DecisionLog) -> None:
        families = {
            name: GaugeMetricFamily(f"whyserve_monitor_{name}", text, labels=labels)
            for name, (text, labels) in _GAUGES.items()
        }
        for newest, with_outcomes in log.read(monitors.newest_reports):
            for period, samples in (newest, _samples), (with_outcomes, _of_outcomes):
                for entry in orjson.loads(period.report) if period else ():
                    for name, labels, value in samples(entry, period.until / SECOND):
                        if value is not None:
                            own = [period.model_id, entry["version"], *labels]
                            families[name].add_metric([*map(str, own)], value)
        waiting = GaugeMetricFamily(
            "whyserve_event_rows", "Rows of events that aren't recorded.", labels=["model", "state"]
        )
        for model_id, pending, failed, _ in log.read(events.counts):
            waiting.add_metric([model_id, "pending"], pending)
            waiting.add_metric([model_id, "failed"], failed)
        self._families = [*families.values(), waiting]


Sample = tuple[str, list[Any], float | None]  # a gauge's name, its further labels, and its value


def _samples(entry: Json, ended_at: float) -> Iterator[Sample]:
    yield "period_end_seconds", [], ended_at
    yield "rows", [], entry["rows"]
    yield "outcomes", [], entry["rows_with_outcomes"]
    yield "score_mismatches", [], entry["score_mismatches"]
    if drift := entry["drift"]:
        details, shifts = drift["details"], drift["importances"][:_FEATURES_EXPORTED]
        yield "drifted_features", [], len(details["drifted"])
        moved = details["prediction_shift"]
        for output, shift in (
            moved if isinstance(moved, dict) else {shifts[0]["output"]: moved}
        ).items():
            yield "prediction_shift", [output], shift
        for each in shifts:
            yield "feature_shift", [each["output"], each["feature"]], each["importance"]
        for feature in dict.fromkeys(each["feature"] for each in shifts):
            yield "feature_psi", [feature], details["psi"][feature]
    for group in entry["fairness"]["disparities"] if entry["fairness"] else ():
        if not group["is_small"]:  # /metrics needs no key, and a small group may be one person
            yield from _bounds("fairness", [group["attribute"], group["value"]], group["metrics"])


def _has_enough_outcomes(entry: Json) -> bool:
    return bool(entry["performance"]) and not entry["performance"]["performance"][0]["is_small"]


def _of_outcomes(entry: Json, _: float) -> Iterator[Sample]:
    if _has_enough_outcomes(entry):
        yield from _bounds("performance", [], entry["performance"]["details"]["metrics"])


def _bounds(gauge: str, labels: list[Any], metrics: Json) -> Iterator[Sample]:
    for name, interval in metrics.items():
        yield from ((gauge, [*labels, name, bound], value) for bound, value in interval.items())
