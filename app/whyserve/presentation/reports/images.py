"""Charts as Vega-Lite, SVG and PNG."""

import itertools
import textwrap
from typing import Any

import orjson

from whyserve.core.errors import require
from whyserve.core.wording import Json, counted, drawable
from whyserve.presentation.charts.style import OWN_SCALES, Spec, standalone
from whyserve.presentation.kinds import presenter_of
from whyserve.presentation.rounding import without_rounding
from whyserve.presentation.wording import provenance

_LISTINGS_SENT = 300
_WARNINGS_SHOWN = 5
_WARNING_COLOR = "#8a4b00"


def with_charts(result: Json) -> bytes:
    """The result, with the Vega-Lite `charts` and the `listings` that fit it."""
    presenter, shown = presenter_of(result), without_rounding(result)
    charts = [standalone(spec) for spec in presenter.charts(shown, dependences=True)]
    listings = list(itertools.islice(presenter.listings(shown), _LISTINGS_SENT))
    return orjson.dumps({**result, "charts": charts, "listings": listings})


def as_svg(result: Json) -> bytes:
    return svg_of(_poster(result)).encode()


def as_png(result: Json) -> bytes:
    return _converter().vegalite_to_png(standalone(_poster(result)), scale=2, allowed_base_urls=[])


def svg_of(spec: Spec) -> str:
    return _converter().vegalite_to_svg(standalone(spec), allowed_base_urls=[])


def _converter() -> Any:
    return require("vl_convert", "charts")


def _poster(result: Json) -> Spec:
    """A result's charts in one spec, with the model's version and the warnings below them."""
    warnings = [
        line
        for warning in result["warnings"][:_WARNINGS_SHOWN]
        for line in textwrap.wrap(f"Warning: {drawable(warning, 500)}", 110)
    ]
    if (more := len(result["warnings"]) - _WARNINGS_SHOWN) > 0:
        warnings.append(f"The JSON result has {counted(more, 'more warning')}.")
    return {
        "vconcat": presenter_of(result).charts(without_rounding(result)),
        "spacing": 36,
        "resolve": OWN_SCALES,
        "title": {
            "text": provenance(result),
            "subtitle": warnings,
            "orient": "bottom",
            "offset": 18,
            "fontSize": 11,
            "fontWeight": "normal",
            "subtitleColor": _WARNING_COLOR,
        },
    }
