"""The HTML report: one file with no script, and nothing to fetch."""

import itertools
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

import jinja2
from markupsafe import Markup

from whyserve.core.wording import Json, counted, drawable, number, said
from whyserve.presentation.charts import has_overview, horizon_charts, row_chart
from whyserve.presentation.charts.media import with_words_as_features
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.highlights import highlights
from whyserve.presentation.kinds import PRESENTERS, presenter_of
from whyserve.presentation.kinds.base import Listing
from whyserve.presentation.reports.images import svg_of
from whyserve.presentation.rounding import without_rounding
from whyserve.presentation.wording import (
    compared_with,
    entry_label,
    provenance,
    quantity,
    rival_of,
    rival_value,
    row_name,
    rule,
    units_name,
    with_error,
)

LIMITS = {"charts": 10, "explanations": 100, "features": 50, "listings": 100, "rows": 200}
_NAMED_IN_A_LINE = 3
# Only a tag can match, since the text of an SVG has its quotes or angle brackets escaped.
_GRADIENT = re.compile(r'(<[^<>]* (?:id="|fill="url\(#))(gradient_)')


class Figures:
    """Draws the charts of one page, whose SVGs share their ids."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def __call__(self, spec: Spec) -> dict[str, Any]:
        svg = svg_of({key: part for key, part in spec.items() if key != "title"})
        return {
            "title": spec["title"]["text"],
            "note": " ".join(spec["title"]["subtitle"]),
            "svg": Markup(_GRADIENT.sub(rf"\1chart{next(self._numbers)}_\2", svg)),
        }


def as_html(result: Json) -> bytes:
    figure, result = Figures(), without_rounding(result)
    explanations = result["explanations"]
    can_draw = find_spec("vl_convert") is not None  # without it, the tables still make a report
    presenter = presenter_of(result)
    draw = presenter.charts if not explanations or has_overview(result) else horizon_charts
    overview = draw(result) if can_draw else []
    listed = PRESENTERS["importances"] if result["importances"] and explanations else presenter
    listings = list(itertools.islice(listed.listings(result), LIMITS["listings"] + 1))
    charted = explanations[: LIMITS["charts"]] if can_draw else []
    rows = [row_chart(result, explanation) for explanation in charted]
    text = template("report.html").render(
        result=result,
        can_draw=can_draw,
        overview=[figure(spec) for spec in overview],
        row_figures=[figure(spec) for spec in rows],
        listings=listings,
        every_row=_every_row(result) if len(explanations) > LIMITS["charts"] else None,
        left_out=" ".join(_left_out(result, len(listings))),
        checks=_checks(explanations),
        limits=LIMITS,
    )
    return text.encode(errors="replace")


def _every_row(result: Json) -> Listing:
    """A line for each explanation, with its reasons or else its largest attributions."""

    def summary(explanation: Json) -> str:
        if "reasons" in explanation:
            return "; ".join(reason["text"] for reason in explanation["reasons"])
        entries = explanation["attributions"]
        if "picture" not in entries[0]:
            entries = with_words_as_features(explanation)["attributions"]
        return "; ".join(
            f"{drawable(entry_label(e))}: {with_error(e['attribution'], e['stderr'])}"
            for e in entries[:_NAMED_IN_A_LINE]
        )

    explanations, has_decision = result["explanations"], "decision" in result["explanations"][0]
    rows = [
        (
            row_name(e),
            *[e.get("decision", "")] * has_decision,
            e["output"],
            number(e["prediction"]),
            summary(e),
        )
        for e in explanations
    ]
    last = "Reasons" if "reasons" in explanations[0] else "Largest attributions"
    return Listing("", ("Row", *["Decision"] * has_decision, "Output", "#Prediction", last), rows)


def _left_out(result: Json, listings: int) -> Iterator[str]:
    """What the reader must know before the first table, of a report that doesn't hold it all."""
    presenter, page = presenter_of(result), result.get("page")
    entries = counted(count := len(result[presenter.section]), presenter.noun)
    if page and (page["offset"] or page["next"]):
        last = min(page["offset"] + page["limit"], page["total"]) - 1
        whole = counted(page["total"], "row")
        yield f"This report has rows {page['offset']} to {last} of a job of {whole}."
    if result["explanations"] and count > LIMITS["explanations"]:
        yield f"Each of the {entries} has a line in this report."
        yield f"The first {LIMITS['explanations']} are also given in full."
    elif listings > LIMITS["listings"]:
        yield f"This report has tables for the first {LIMITS['listings']} of {entries}."


def _checks(explanations: list[Json]) -> dict[str, Any]:
    residuals = [abs(e["residual"]) for e in explanations if e["residual"] is not None]
    return {
        "rows": len({explanation["instance"] for explanation in explanations}),
        "exact": sum(explanation["exact"] for explanation in explanations),
        "unconverged": sum(e["diagnostics"].get("converged") is False for e in explanations),
        "residual": max(residuals, default=None),
    }


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("whyserve.presentation.reports", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    filters = (number, said, counted, highlights, with_error, provenance, units_name, quantity)
    others = (row_name, rule, compared_with, rival_of, rival_value)
    environment.filters |= {f.__name__: f for f in (*filters, *others)}
    return environment.get_template(name)
