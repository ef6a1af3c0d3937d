"""Count explained rows in the Prometheus metrics."""

import math

from whyserve.engine.plan import Plan
from whyserve.results.answers import DECISION_SCORE, FIELDS, RESIDUAL
from whyserve.results.part import Part
from whyserve.telemetry import metrics
from whyserve.telemetry.metrics import labelled


def count_part(plan: Plan, part: Part, distinct_rows: int, computed_rows: int) -> None:
    metrics.CACHE_MISSES.inc(computed_rows)
    metrics.CACHE_HITS.inc(distinct_rows - computed_rows)
    if not plan.kind.ranks_features:
        return
    model_id, decision = plan.version.model_id, plan.version.profile.decision
    residuals, above = labelled(metrics.RESIDUALS, plan.resolved.method), 0
    for row, cached in zip(part.answers.table[..., :FIELDS].tolist(), part.cached, strict=True):
        for numbers in () if cached else row:
            if not math.isnan(numbers[RESIDUAL]):
                residuals.observe(abs(numbers[RESIDUAL]))
        above += bool(decision and row[0][DECISION_SCORE] >= decision.threshold)
    labelled(metrics.ROWS, model_id).inc(len(part.cached))
    if outside := sum(note.startswith(b'{"outside"') for note in part.answers.notes):
        labelled(metrics.ROWS_OUTSIDE, model_id).inc(outside)
    if decision:
        labelled(metrics.DECISIONS, model_id, decision.above).inc(above)
        labelled(metrics.DECISIONS, model_id, decision.below).inc(len(part.cached) - above)
