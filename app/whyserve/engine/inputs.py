"""The rows and labels that a request is about, within the limits of one reply."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.core.inputs import Inputs, Metadata
from whyserve.engine.metadata import grouping_columns, needs_queries
from whyserve.engine.plan import Plan
from whyserve.engine.reading import InputReader, with_cohorts
from whyserve.engine.request import ExplainRequest

MAX_ROWS = 100_000
MAX_ATTRIBUTIONS = 1_000_000
MAX_EVALUATIONS = 2 * 10**9
# A summary of the stored sample takes as many of its rows as this many model rows pay for.
_SUMMARY_EVALUATIONS = 10**7
_FEWEST_SUMMARY_ROWS = 20


def parse_inputs(plan: Plan, request: ExplainRequest, instances: Any) -> tuple[Inputs, list[str]]:
    """The rows, and any warnings about their shape.

    `instances` are the request's own, or a table that stands in for them.
    """
    check_fields_suit_method(plan, request)
    if instances is None:
        return _stored_inputs(plan, request)
    inputs = (reader := InputReader(plan, request)).read(instances, request.labels)
    reader.check_id_count(inputs.count)
    return inputs, list(reader.warnings)


def check_fields_suit_method(plan: Plan, request: ExplainRequest) -> None:
    if request.reasons and not plan.kind.ranks_features:
        message = f"{plan.method.name} gives {plan.kind.section}, and no row's reasons"
        raise InvalidInput.at(["reasons"], message)
    if request.group_by is not None and not (request.summarize and plan.kind.ranks_features):
        raise InvalidInput.at(["group_by"], "set summarize too, with a method that explains rows")
    if request.score_column and not plan.kind.ranks_features:
        raise InvalidInput.at(["score_column"], "it is checked only by a method that explains rows")
    if request.on_error == "skip" and plan.method.counts_instances(plan.options):
        raise InvalidInput.at(["on_error"], "the options count instances, so none can be skipped")
    for at, name in enumerate(request.reasons.exclude if request.reasons else ()):
        if name not in plan.features.names:
            groups = [group for group, members in plan.resolved.groups.items() if name in members]
            message = "the model has no such feature or group"
            if groups:
                message = f"it is explained as a part of {groups[0]!r}; exclude that, or regroup"
            raise InvalidInput.at(["reasons", "exclude", at], message)


def _stored_inputs(plan: Plan, request: ExplainRequest) -> tuple[Inputs, list[str]]:
    if not (plan.is_dataset or (request.summarize and plan.kind.ranks_features)):
        raise InvalidInput.at(
            ["instances"], "give rows to explain, or set summarize to use the stored sample"
        )
    for name in ("labels", "ids", "times", "time_column", "score_column"):
        if getattr(request, name) is not None:
            raise InvalidInput.at([name], f"give the instances that `{name}` is about")
    rows, warnings = _stored_rows(plan)
    labels = plan.version.rows.labels if plan.is_dataset else None
    inputs, stored = Inputs(rows, np.arange(len(rows)), labels=labels), plan.version.rows.attributes
    if names := grouping_columns(plan):
        if absent := set(names).difference(stored[0] if stored else ()):
            message = f"the stored rows have no {min(absent)[:100]!r}; post rows that do"
            raise InvalidInput.at(["options", "by"], message)
        inputs = replace(inputs, metadata=[Metadata(attributes=row) for row in stored or ()])
    if (queries := plan.version.rows.queries) is not None and plan.is_dataset:
        pairs = zip(inputs.metadata or [Metadata()] * len(rows), queries.tolist(), strict=True)
        inputs = replace(inputs, metadata=[known | Metadata(query=at) for known, at in pairs])
    elif needs_queries(plan):
        message = "the queries are too large to be stored whole, so post rows with their labels"
        raise InvalidInput.at(["instances"], message)
    if stored and request.group_by in stored[0]:
        inputs = replace(
            inputs, cohorts=[row[str(request.group_by)] for row in stored[: len(rows)]]
        )
    return with_cohorts(inputs, plan.scope.profile.schema, request.group_by), warnings


def check_size(plan: Plan, row_count: int, *, summary_only: bool) -> None:
    """Refuse at once what one reply can't hold, or could hardly finish."""
    way_out = "Send fewer rows, or use POST /jobs."
    if row_count > MAX_ROWS:
        raise TooLarge(f"A request is limited to {MAX_ROWS:,} rows. {way_out}")
    attributions = row_count * plan.values_per_row
    if attributions > MAX_ATTRIBUTIONS and not summary_only:
        raise TooLarge(
            f"This asks for {attributions:,} attributions (rows × features × outputs), and a "
            f"reply is limited to {MAX_ATTRIBUTIONS:,}. {way_out}"
        )
    if (evaluations := row_count * plan.cost) > MAX_EVALUATIONS:
        raise TooLarge(
            f"This may take {evaluations:,.0f} model predictions, and a request is limited to "
            f"{MAX_EVALUATIONS:,}. Lower the method's budget. {way_out}",
            code="too_much_work",
        )


def _stored_rows(plan: Plan) -> tuple[Batch, list[str]]:
    sample, unseen = plan.version.rows.sample, plan.version.manifest.unseen
    if plan.is_dataset:
        return Batch(sample, unseen), []
    affordable = max(_FEWEST_SUMMARY_ROWS, int(_SUMMARY_EVALUATIONS / max(plan.cost, 1)))
    count = max(1, min(affordable, MAX_ATTRIBUTIONS // plan.values_per_row))
    if count >= len(sample):
        return Batch(sample, unseen), []
    warning = (
        f"The summary is of {count} of the {len(sample):,} stored rows, to bound its cost. "
        "Post instances to choose the rows."
    )
    return Batch(sample[:count], unseen), [warning]
