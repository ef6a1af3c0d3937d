"""The Vega-Lite charts that fit a result. The explorer, the report and the images all draw these.

However large the result, each chart has a bounded number of marks, and says what it leaves out.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from whyserve.core.wording import Json, quoted
from whyserve.presentation.charts.axes import mean_grid, outputs_grid, row_grid
from whyserve.presentation.charts.bars import importance_bars, row_bars
from whyserve.presentation.charts.heatmap import mean_heat_map, row_heat_map
from whyserve.presentation.charts.media import overlay, with_words_as_features
from whyserve.presentation.charts.selection import selection_curve
from whyserve.presentation.charts.spread import Spread
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.charts.waterfall import waterfall
from whyserve.presentation.features import features_in_order

_OUTPUTS_SHOWN = 4
_ROWS_SHOWN_SINGLY = 4


def charts_of(result: Json, *, dependences: bool = False) -> list[Spec]:
    specs = list(_charts(result, dependences=dependences))
    count = len(_by_output([*result["importances"], *result["explanations"]]))
    if specs and not has_overview(result) and len(specs) < (total := len(result["explanations"])):
        specs[0]["title"]["subtitle"].append(f"{len(specs)} of {total:,} explanations are drawn.")
    elif count > _OUTPUTS_SHOWN:
        left_out = f"Only {_OUTPUTS_SHOWN} of {count:,} outputs are drawn; ask for others by name."
        specs[0]["title"]["subtitle"].append(left_out)
    return [*horizon_charts(result), *specs]


def horizon_charts(result: Json) -> list[Spec]:
    """A grid of features by outputs, for one row of a model that has axes."""
    explanations = result["explanations"]
    is_one_row = len(explanations) > 1 and len({each["instance"] for each in explanations}) == 1
    if not (is_one_row and "axes" in result) or "elements" in explanations[0]["attributions"][0]:
        return []
    return [outputs_grid(result, explanations, features_in_order(result))]


def row_chart(result: Json, explanation: Json, *, name_row: bool = False) -> Spec:
    subject = quoted(explanation.get("answer") or explanation["output"])
    subject += f" in row {explanation['instance']}" * name_row
    if "picture" in explanation["attributions"][0]:
        return overlay(result, explanation, subject)
    if any("parts" in entry for entry in explanation["attributions"]):
        return waterfall(result, with_words_as_features(explanation), subject)
    if "elements" in explanation["attributions"][0]:
        return (row_grid if "axes" in result else row_heat_map)(result, explanation, subject)
    if explanation["base_value"] is None:
        return row_bars(result, explanation, subject)
    return waterfall(result, explanation, subject)


def has_overview(result: Json) -> bool:
    """Whether a result's main charts show its rows together, and not one by one."""
    explanations = result["explanations"]
    if explanations and any(
        e.keys() & {"picture", "parts"} for e in explanations[0]["attributions"]
    ):
        return False  # the totals of whole texts or images say next to nothing
    several_rows = len({explanation["instance"] for explanation in explanations}) > 1
    return bool(result["importances"]) or (several_rows and len(explanations) > _ROWS_SHOWN_SINGLY)


def _charts(result: Json, *, dependences: bool) -> Iterator[Spec]:
    explanations = result["explanations"]
    if not has_overview(result):
        name_row = len({explanation["instance"] for explanation in explanations}) > 1
        for explanation in explanations[:_ROWS_SHOWN_SINGLY]:
            yield row_chart(result, explanation, name_row=name_row)
        return
    if "curve" in result["details"]:
        yield selection_curve(result["details"])
    importances, explained = _by_output(result["importances"]), _by_output(explanations)
    # A job's importances are of all its rows, so they may have outputs that this page lacks.
    for output in list(explained | importances)[:_OUTPUTS_SHOWN]:
        rows = explained.get(output)
        if rows and "elements" in rows[0]["attributions"][0]:
            yield (mean_grid if "axes" in result else mean_heat_map)(result, rows)
            continue
        if output in importances:
            yield importance_bars(result, output, importances[output])
        if rows:
            spread = Spread(result, rows)
            yield spread.beeswarm()
            if dependences:
                yield from spread.dependences()


def _by_output(records: Sequence[Json]) -> dict[str | None, list[Json]]:
    grouped = defaultdict(list)
    for record in records:
        grouped[record["output"]].append(record)
    return grouped
