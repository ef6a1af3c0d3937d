"""Count explained rows in the Prometheus metrics."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from whyserve.engine.plan import Plan
from whyserve.model.deciding import thresholds_of
from whyserve.results.answers import DECISION_SCORE, OUTPUT, RESIDUAL
from whyserve.results.part import Part
from whyserve.telemetry import metrics
from whyserve.telemetry.metrics import labelled

_RESIDUALS_OBSERVED = 1_000  # of one part: the largest, since each takes microseconds


class Counts(NamedTuple):
    """What the metrics learn from a part. It can be counted in one process and sent to another."""

    rows: int = 0
    outside: int = 0
    above: int = 0
    residuals: tuple[float, ...] = ()

    @classmethod
    def of(cls, plan: Plan, part: Part) -> Counts:
        if not plan.kind.ranks_features:
            return cls()
        table, decision = part.answers.table, plan.version.profile.decision
        own = zip(table[..., RESIDUAL].tolist(), part.cached, strict=True)
        residuals = [abs(r) for row, cached in own if not cached for r in row if not math.isnan(r)]
        if len(residuals) > _RESIDUALS_OBSERVED:
            residuals = sorted(residuals)[-_RESIDUALS_OBSERVED:]
        outside = sum(note.startswith(b'{"outside"') for note in part.answers.notes)
        above = 0
        if decision:  # where each label has its own, a row is above if any of them is
            thresholds = thresholds_of(decision, plan.version.profile.outputs)
            is_above = table[..., DECISION_SCORE] >= thresholds[table[..., OUTPUT].astype(np.intp)]
            above = int(np.count_nonzero(is_above.any(axis=1)))
        return cls(len(part.cached), outside, above, tuple(residuals))

    def publish(self, plan: Plan) -> None:
        if not self.rows:
            return
        model_id, decision = plan.version.model_id, plan.version.profile.decision
        histogram = labelled(metrics.RESIDUALS, plan.resolved.method)
        for residual in self.residuals:
            histogram.observe(residual)
        labelled(metrics.ROWS, model_id).inc(self.rows)
        if self.outside:
            labelled(metrics.ROWS_OUTSIDE, model_id).inc(self.outside)
        if decision:
            labelled(metrics.DECISIONS, model_id, decision.above).inc(self.above)
            labelled(metrics.DECISIONS, model_id, decision.below).inc(self.rows - self.above)


def count_part(plan: Plan, part: Part) -> None:
    Counts.of(plan, part).publish(plan)


def count_look_ups(distinct_rows: int, computed_rows: int) -> None:
    metrics.CACHE_MISSES.inc(computed_rows)
    metrics.CACHE_HITS.inc(distinct_rows - computed_rows)
