"""The rows and labels that a request is about, within the limits of one reply."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.core.labels import parse_labels
from whyserve.core.rows import Rows
from whyserve.inputs import parse_rows
from whyserve.pipeline.plan import Plan
from whyserve.pipeline.request import ExplainRequest

MAX_ROWS = 100_000
MAX_ATTRIBUTIONS = 1_000_000
MAX_EVALUATIONS = 2 * 10**9
# A summary of the stored sample takes as many of its rows as this many model rows pay for.
_SUMMARY_EVALUATIONS = 10**7
_FEWEST_SUMMARY_ROWS = 20


@dataclass(frozen=True, eq=False)
class Inputs:
    rows: Rows
    labels: Floats | None = None
    stored: bool = False  # whether these are the model's stored sample
    first_instance: int = 0  # where they start, when they are a piece of a file


def parse_inputs(plan: Plan, request: ExplainRequest, instances: Any) -> Inputs:
    """`instances` are the request's own, or a table that stands in for them."""
    check_fields_suit_method(plan, request)
    if instances is not None:
        rows = parse_rows(plan.version.profile.schema, instances)
    elif plan.is_dataset or (request.summarize and plan.kind.ranks_features):
        rows = _stored_rows(plan)
    else:
        raise InvalidInput.at(
            ["instances"], "give rows to explain, or set summarize to use the stored sample"
        )
    labels = plan.version.rows.labels if instances is None else None
    if request.labels is not None:
        if instances is None:
            raise InvalidInput.at(["labels"], "give the instances that these labels belong to")
        labels = parse_labels(plan.version.profile, request.labels, len(rows))
    return Inputs(rows, labels, stored=instances is None)


def check_fields_suit_method(plan: Plan, request: ExplainRequest) -> None:
    if request.reasons and not plan.kind.ranks_features:
        message = f"{plan.method.name} gives {plan.kind.section}, and no row's reasons"
        raise InvalidInput.at(["reasons"], message)


def check_size(plan: Plan, row_count: int) -> None:
    """Refuse at once what one reply can't hold, or could hardly finish."""
    way_out = "Send fewer rows, or use POST /jobs."
    if row_count > MAX_ROWS:
        raise TooLarge(f"A request is limited to {MAX_ROWS:,} rows. {way_out}")
    attributions = row_count * plan.values_per_row
    if attributions > MAX_ATTRIBUTIONS and not plan.is_dataset:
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


def _stored_rows(plan: Plan) -> Rows:
    sample, unseen = plan.version.rows.sample, plan.version.manifest.unseen
    if plan.is_dataset:
        return Rows(sample, unseen)
    affordable = max(_FEWEST_SUMMARY_ROWS, int(_SUMMARY_EVALUATIONS / max(plan.cost, 1)))
    count = max(1, min(affordable, MAX_ATTRIBUTIONS // plan.values_per_row))
    if count >= len(sample):
        return Rows(sample, unseen)
    warning = (
        f"The summary is of {count} of the {len(sample):,} stored rows, to bound its cost. "
        "Post instances to choose the rows."
    )
    return Rows(sample[:count], unseen, (warning,))
