"""The HTML report: one file with no script, and nothing to fetch."""

import itertools
import re
from functools import cache
from importlib.util import find_spec
from typing import Any

import jinja2
from markupsafe import Markup

from whyserve.core.wording import Json, counted, number, said
from whyserve.presentation.charts import has_overview, row_chart
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.highlights import highlights
from whyserve.presentation.kinds import PRESENTERS, presenter_of
from whyserve.presentation.reports.images import svg_of
from whyserve.presentation.wording import (
    compared_with,
    provenance,
    quantity,
    row_name,
    rule,
    units_name,
    with_error,
)

LIMITS = {"charts": 10, "explanations": 100, "features": 50, "listings": 100, "rows": 200}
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
    figure = Figures()
    explanations = result["explanations"]
    can_draw = find_spec("vl_convert") is not None  # without it, the tables still make a report
    presenter = presenter_of(result)
    overview = (
        presenter.charts(result) if can_draw and (not explanations or has_overview(result)) else []
    )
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
        checks=_checks(explanations),
        limits=LIMITS,
    )
    return text.encode(errors="replace")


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
    environment.filters |= {f.__name__: f for f in (*filters, row_name, rule, compared_with)}
    return environment.get_template(name)
