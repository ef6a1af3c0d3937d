"""Bars from zero: importances, and a row's values where they don't add up to its prediction."""

from collections.abc import Sequence

from whyserve.core.wording import Json, counted, number, quoted
from whyserve.presentation.charts.style import LOWERS, NEUTRAL, Spec, bar, bar_layers, heading
from whyserve.presentation.wording import (
    GATES,
    cut_off,
    entry_label,
    feature_names,
    quantity,
    reference_said,
    with_error,
)

_FEATURES_SHOWN = 20


def row_bars(result: Json, explanation: Json, subject: str) -> Spec:
    entries, gates = explanation["attributions"], result["method"] == GATES
    bars = [
        _bar(entry_label(entry), entry["attribution"], entry["stderr"], signed=not gates)
        for entry in entries[:_FEATURES_SHOWN]
    ]
    if gates:
        kind, title = "gates", "SENet gates"
        note = "The weight that the network gives each field. Weights are not contributions."
    else:
        kind, title = "slopes", f"Slopes of the prediction for {subject}"
        note = "How the prediction changes close to this row. Slopes don't add up to it."
    notes = heading(kind, title, note, *_notes(entries))
    return bar_layers(bars, quantity(result).capitalize(), among=feature_names(result)) | notes


def importance_bars(result: Json, output: str | None, entries: Sequence[Json]) -> Spec:
    if "drifted" in result["details"]:
        return _drift_bars(result, str(output), entries)
    dropped = set(result["details"].get("dropped", ()))
    bars = []
    for entry in entries[:_FEATURES_SHOWN]:
        record = _bar(entry["feature"], entry["importance"], entry["stderr"], signed=False)
        bars.append(record | {"color": NEUTRAL} if entry["feature"] in dropped else record)
    title = "Importance" if output is None else f"Importance for {quoted(output)}"
    return bar_layers(bars, _measure(result), among=feature_names(result)) | heading(
        "importance",
        "Average SENet gates" if result["method"] == GATES else title,
        _rows_averaged(result, output),
        *_notes(entries),
        "Grey features are not selected." * bool(dropped),
    )


def _drift_bars(result: Json, output: str, entries: Sequence[Json]) -> Spec:
    details, bars = result["details"], []
    for entry in entries[:_FEATURES_SHOWN]:
        record = _bar(entry["feature"], entry["importance"], entry["stderr"], signed=True)
        bars.append(
            record if entry["feature"] in details["drifted"] else record | {"color": NEUTRAL}
        )
    shift = details["prediction_shift"]
    shift = shift[output] if isinstance(shift, dict) else shift
    return bar_layers(
        bars, f"Shift in the mean {quantity(result)}", among=feature_names(result)
    ) | heading(
        "drift",
        f"The mean score for {quoted(output)} has moved by {number(shift, 3, '+')}",
        f"{counted(details['rows'], 'row')} against {reference_said(result)}.",
        "Grey features have not drifted past chance.",
        *_notes(entries),
    )


def _bar(label: str, value: float, stderr: float | None, *, signed: bool) -> Spec:
    record = bar(label, 0.0, value, stderr, with_error(value, stderr, "+" * signed))
    return record if signed else record | {"color": LOWERS}


def _notes(entries: Sequence[Json]) -> list[str]:
    cut = f"The largest {_FEATURES_SHOWN} of {counted(len(entries), 'feature')}."
    return [
        cut * (len(entries) > _FEATURES_SHOWN),
        "Whiskers are 95% intervals." * any(entry["stderr"] for entry in entries),
    ]


def _rows_averaged(result: Json, output: str | None) -> str:
    """How many rows an output's mean covers: only some, if each has its predicted class."""
    counts = [e["rows"] for e in result["details"].get("summary", ()) if e["output"] == output]
    if not counts:
        return ""
    which = " predicted as this class" * (result["request"]["outputs"] is None)
    return f"The mean over {counted(counts[0], 'row')}{which}."


def _measure(result: Json) -> str:
    if result["explanations"] or result["request"].get("summarize"):
        return f"Mean {'absolute ' * (result['method'] != GATES)}{quantity(result)}"
    options = result["options"]
    method = options.get("rank_by", result["method"])
    metric = f"{options.get('metric')}{cut_off(result['details'])}"
    measures = {
        "permutation": f"Permutation importance ({metric})",
        "single_feature_auc": "AUC of the feature alone",
        "tree_importance": f"Tree importance ({options.get('kind', 'total_gain')})",
    }
    return measures.get(method, "Importance")
