"""Charts of one row's plans, pairs and rule."""

from whyserve.core.wording import Json, counted, number, quoted
from whyserve.presentation.charts.labels import PAIRED
from whyserve.presentation.charts.style import LOWERS, NEUTRAL, Spec, bar, bar_layers, heading
from whyserve.presentation.wording import (
    changes_said,
    entry_label,
    feature_names,
    prediction_said,
    row_name,
    status_said,
    units_name,
    with_error,
)

_TERMS_SHOWN = 16
_LONGEST_PLAN = 24  # characters. The axis may cut a longer one short, in the midst of a number


def _which_row(result: Json, entry: Json) -> str:
    is_only = len(result["request"]["instances"] or ()) == 1 and entry.get("id") is None
    return "" if is_only and not entry["instance"] else f"{row_name(entry)}."


def plan_bars(result: Json, entry: Json) -> Spec:
    now = entry["prediction"]
    bars = [bar("As it is", now, now, None, number(now))]
    for rank, plan in enumerate(entry["plans"], 1):
        text = f"{prediction_said(result, plan['prediction'])} (cost {number(plan['cost'], 3)})"
        label = changes = changes_said(plan)
        if len(changes) > _LONGEST_PLAN:
            label = f"Plan {rank} ({counted(len(plan['changes']), 'change')})"
        bars.append(bar(label, now, plan["prediction"], None, text) | {"tip": f"{changes}: {text}"})
    return bar_layers(bars, f"Prediction ({units_name(result)})", zero=False) | heading(
        "plans",
        f"What would change {quoted(entry['output'])}",
        _which_row(result, entry),
        status_said(result, entry),
    )


def interaction_bars(result: Json, entry: Json) -> Spec:
    terms = [
        (PAIRED.join(pair["features"]), pair["interaction"], pair["stderr"])
        for pair in entry["pairs"]
    ]
    alone = {entry_label(each) for each in entry["main"]}
    terms += [
        (entry_label(each), each["attribution"], each.get("stderr")) for each in entry["main"]
    ]
    terms.sort(key=lambda term: -abs(term[1]))
    bars = [
        bar(label, 0.0, value, error, with_error(value, error))
        | ({"color": NEUTRAL} if label in alone else {})
        for label, value, error in terms[:_TERMS_SHOWN]
    ]
    return bar_layers(
        bars, f"Effect ({units_name(result)})", among=feature_names(result)
    ) | heading(
        "interactions",
        f"Which features act together on {quoted(entry['output'])}",
        _which_row(result, entry),
        "A grey bar is a feature alone. A pair's bar is orange where the two together raise the "
        "prediction further, and blue where they lower it.",
        f"The largest {_TERMS_SHOWN} of {counted(len(terms), 'term')}."
        * (len(terms) > _TERMS_SHOWN),
    )


def rule_bars(result: Json, entry: Json) -> Spec:
    shares = {
        "Precision": "precision",
        "Precision on perturbed rows": "perturbed_precision",
        "Precision, at least": "precision_low",
        "Coverage": "coverage",
    }
    bars = [
        bar(name, 0.0, entry[key], None, f"{entry[key]:.1%}") | {"color": LOWERS}
        for name, key in shares.items()
        if key in entry
    ]
    outcome = quoted(entry.get("decision") or entry["output"])
    return bar_layers(bars, "Share of rows") | heading(
        "rule",
        f"When the model answers {outcome}",
        _which_row(result, entry),
        f"If {entry['text']}.",
        "It doesn't reach the precision that was asked." * (not entry["reached"]),
    )
