"""Charts that set cohorts, or two versions, side by side."""

from collections import Counter, defaultdict

from whyserve.core.wording import Json, counted, drawable, number, quoted, said
from whyserve.presentation.charts.labels import shortened
from whyserve.presentation.charts.style import (
    INK,
    LOWERS,
    ROWS,
    TIP,
    WIDTH,
    Spec,
    bar,
    bar_layers,
    heading,
    row_keys,
    rows_height,
)
from whyserve.presentation.wording import quantity, units_name
from whyserve.results.cohorts import with_rows

_FEATURES_SHOWN = 15
_COHORTS_SHOWN = 8


def cohort_map(result: Json, output: str) -> Spec:
    having = [
        (said(cohort["value"]), own)
        for cohort in result["cohorts"]
        if (own := [entry for entry in with_rows(cohort) if entry["output"] == output])
    ]
    cohorts = sorted(having, key=lambda cohort: -cohort[1][0]["rows"])[:_COHORTS_SHOWN]
    ranked = [e["feature"] for e in result["importances"] if e["output"] == output]
    rows = dict(zip(ranked, row_keys(ranked[:_FEATURES_SHOWN], ranked), strict=False))
    names = shortened([drawable(name, 400) for name, _ in cohorts], 12)
    cells = [
        {
            "row": rows[entry["feature"]],
            "cohort": f"{at} {name}\t{counted(own[0]['rows'], 'row')}",
            "value": entry["importance"],
            "text": number(entry["importance"], 2),
            "tip": f"{drawable(entry['feature'], 400)}, over {counted(entry['rows'], 'row')} "
            f"of {name}: {number(entry['importance'])}",
        }
        for at, ((_, own), name) in enumerate(zip(cohorts, names, strict=True))
        for entry in own
        if entry["feature"] in rows
    ]
    lines = "split(slice(datum.value, 2), '\\t')"
    axis = {
        "labelExpr": lines,
        "labelAngle": 0,
        "labelPadding": 18,
        "orient": "top",
        "ticks": False,
    }
    scale = {"domainMin": 0, "range": ["#fafafa", "#56b4e9"], "interpolate": "lab"}
    return {
        "width": WIDTH,
        "height": rows_height(rows.values()),
        "data": {"values": cells},
        "encoding": {
            "y": ROWS,
            "x": {"field": "cohort", "type": "ordinal", "title": None, "axis": axis},
        },
        "layer": [
            {
                "mark": "rect",
                "encoding": {
                    "fill": {
                        "field": "value",
                        "type": "quantitative",
                        "scale": scale,
                        "legend": None,
                    },
                    **TIP,
                },
            },
            {
                "mark": {"type": "text", "color": INK, "aria": False},
                "encoding": {"text": {"field": "text"}},
            },
        ],
    } | heading(
        "cohorts",
        f"What matters for {quoted(output)}, by {quoted(result['request']['group_by'])}",
        f"The mean absolute {quantity(result)} in each cohort.",
        "Only rows that are predicted as this class count."
        * (result["request"]["outputs"] is None),
        f"The largest {len(cohorts)} of {len(having)} cohorts." * (len(cohorts) < len(having)),
        f"The largest {len(rows)} of {len(ranked)} features." * (len(rows) < len(ranked)),
    )


def change_bars(result: Json) -> Spec:
    entries, (old, new) = result["changes"], (each["version"] for each in result["versions"])
    sizes: dict[str, float] = defaultdict(float)
    for entry in entries:
        for each in entry["shifts"]:
            sizes[each["feature"]] += (
                each["shift"] if len(entries) == 1 else abs(each["shift"])
            ) / len(entries)
    ranked = sorted(sizes, key=lambda name: -abs(sizes[name]))[:_FEATURES_SHOWN]
    color = {"color": LOWERS} if len(entries) > 1 else {}
    bars = [bar(name, 0.0, sizes[name], None, number(sizes[name], 3)) | color for name in ranked]
    details = result["details"]
    turns = Counter(" → ".join(entry["decisions"]) for entry in entries if entry["changed"])
    has_answers = any(entry["decisions"] for entry in entries)
    measure = "Mean absolute shift" if len(entries) > 1 else "Shift"
    return bar_layers(
        bars, f"{measure} in attribution ({units_name(result)})", among=sizes
    ) | heading(
        "changes",
        f"What moved the score from version {old} to version {new}",
        f"Of {counted(details['rows'], 'row')}, {details['changed']:,} got another answer."
        * has_answers,
        "; ".join(f"{turn}: {count:,}" for turn, count in turns.most_common(4)),
        f"The largest {len(ranked)} of {len(sizes)} features." * (len(ranked) < len(sizes)),
    )
