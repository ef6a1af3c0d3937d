"""Many rows at once, a dot for each: the beeswarm and dependence plots."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from whyserve.core.wording import Json, counted, drawable, number, quoted, said
from whyserve.presentation.charts.style import (
    LOWERS,
    NEUTRAL,
    OWN_COLOR,
    RAISES,
    ROWS,
    TIP,
    WIDTH,
    Spec,
    heading,
    row_keys,
    value_axis,
)
from whyserve.presentation.wording import entry_label, feature_names, quantity, rows_drawn

_ROWS_DRAWN = 400
_SWARMS_SHOWN = 15
_DEPENDENCES_OFFERED = 30
_CATEGORIES_SHOWN = 12
_SWARM_BINS = 90
_SWARM_HEIGHT = 36
_DOT = {"type": "circle", "size": 22, "opacity": 0.8, "aria": False}
_ZERO_LINE = {"data": {"values": [{}]}, "mark": {"type": "rule", "color": NEUTRAL, "aria": False}}
_SWARM_OFFSET = {"field": "offset", "type": "quantitative", "scale": {"domain": [-1.25, 1.25]}}


class Spread:
    """One output's attributions by feature, largest first, for evenly spaced rows."""

    def __init__(self, result: Json, explanations: Sequence[Json]) -> None:
        self._output = explanations[0]["output"]
        self._names = feature_names(result)
        self._axis_title = quantity(result).capitalize()
        step = -(-len(explanations) // _ROWS_DRAWN)
        drawn = explanations[::step]
        self._note = f"A dot for each of {rows_drawn(result, len(drawn), len(explanations))}."
        if top_k := result["request"].get("top_k"):
            self._note += f" Each row gives only its top {top_k} features."
        entries = defaultdict(list)
        for explanation in drawn:
            for entry in explanation["attributions"]:
                entries[entry["feature"]].append(entry)
        sizes = {name: sum(abs(e["attribution"]) for e in some) for name, some in entries.items()}
        self._entries = {name: entries[name] for name in sorted(sizes, key=lambda n: -sizes[n])}

    def beeswarm(self) -> Spec:
        shown = dict(islice(self._entries.items(), _SWARMS_SHOWN))
        dots = [
            _dot(entry) | {"row": key, "rank": rank}
            for key, entries in zip(row_keys(list(shown), self._names), shown.values(), strict=True)
            for entry, rank in zip(entries, _ranks(entries), strict=True)
        ]
        color = {
            "field": "rank",
            "type": "quantitative",
            "scale": {"domain": [0, 1], "range": [LOWERS, RAISES], "interpolate": "lab"},
            "legend": {
                "title": "Feature value",
                "values": [0, 1],
                "labelExpr": "datum.value ? 'high' : 'low'",
            },
        }
        spec = self._swarms(dots, color)
        spec["layer"][-1]["mark"] = _DOT | {"invalid": "show"}
        spec["layer"][-1]["encoding"]["color"] = color | {
            "condition": {"test": "datum.rank === null", "value": NEUTRAL}
        }
        return spec | heading(
            "beeswarm",
            f"Row by row, for {quoted(self._output)}",
            self._note,
            "Grey dots are categories, groups or missing." * any(d["rank"] is None for d in dots),
            f"The largest {len(shown)} features." * (len(shown) < len(self._entries)),
        )

    def dependences(self) -> Iterator[Spec]:
        """A plot for each leading feature, but not for groups, which have no one value."""
        for feature, entries in islice(self._entries.items(), _DEPENDENCES_OFFERED):
            if any(isinstance(entry["value"], dict | list) for entry in entries):
                continue
            numeric = any(map(_is_number, entries))
            spec, note = self._scatter(feature, entries) if numeric else self._by_category(entries)
            title = f"Dependence on {quoted(feature)}, for {quoted(self._output)}"
            about = {"feature": feature, "output": self._output}
            yield spec | heading("dependence", title, self._note, note, **about)

    def _scatter(self, feature: str, entries: Sequence[Json]) -> tuple[Spec, str]:
        dots = [_dot(entry) | {"value": entry["value"]} for entry in entries if _is_number(entry)]
        x = {"field": "value", "type": "quantitative", "scale": {"zero": False, "padding": 8}}
        x["axis"] = value_axis(dot["value"] for dot in dots)
        y = {"field": "attribution", "type": "quantitative", "title": self._axis_title}
        spec = {
            "width": WIDTH,
            "height": 260,
            "data": {"values": dots},
            "layer": [
                _ZERO_LINE | {"encoding": {"y": {"datum": 0}}},
                {
                    "mark": _DOT | {"color": LOWERS},
                    "encoding": {"x": x | {"title": drawable(feature, 90)}, "y": y, **TIP},
                },
            ],
        }
        missing = len(entries) - len(dots)
        return spec, f"Not drawn: {counted(missing, 'row')} where it is missing." * bool(missing)

    def _by_category(self, entries: Sequence[Json]) -> tuple[Spec, str]:
        commonest = Counter(entry["value"] for entry in entries).most_common(_CATEGORIES_SHOWN)
        *keys, others = row_keys([*(said(value) for value, _ in commonest), "(others)"])
        rows = dict(zip(dict(commonest), keys, strict=True))
        dots = [_dot(e) | {"row": rows.get(e["value"], others), "color": LOWERS} for e in entries]
        return self._swarms(dots, OWN_COLOR), ""

    def _swarms(self, dots: list[Spec], color: Spec) -> Spec:
        _pile_up(dots)
        x = {"field": "attribution", "type": "quantitative", "title": self._axis_title}
        encoding = {"x": x, "y": ROWS, "yOffset": _SWARM_OFFSET, "color": color, **TIP}
        return {
            "width": WIDTH,
            "height": _SWARM_HEIGHT * len({dot["row"] for dot in dots}),
            "data": {"values": dots},
            "layer": [
                _ZERO_LINE | {"encoding": {"x": {"datum": 0}}},
                {"mark": _DOT, "encoding": encoding},
            ],
        }


def _dot(entry: Json) -> Spec:
    value = entry["attribution"]
    return {"attribution": value, "tip": f"{drawable(entry_label(entry))}: {number(value, 3, '+')}"}


def _is_number(entry: Json) -> bool:
    return type(entry["value"]) in (int, float)


def _ranks(entries: Sequence[Json]) -> list[float | None]:
    """Each value's place among the distinct ones, from 0 to 1, so outliers take no colours."""
    values = [e["value"] if isinstance(e["value"], int | float) else None for e in entries]
    distinct = sorted({value for value in values if value is not None})
    ranks = np.linspace(0, 1, len(distinct)).tolist() if len(distinct) > 1 else [0.5]
    rank_of = dict[float | None, float](zip(distinct, ranks, strict=False))
    return [rank_of.get(value) for value in values]


def _pile_up(dots: list[Spec]) -> None:
    """Set each dot's `offset`, from −1 to 1, so that dots which would overlap fan out."""
    values = [dot["attribution"] for dot in dots]
    low = min(*values, 0)
    span = max(*values, 0) - low or 1.0
    piles, tallest = Counter[tuple[str, int]](), defaultdict[str, int](lambda: 4)
    for dot, value in zip(dots, values, strict=True):
        pile = dot["row"], int((value - low) / span * _SWARM_BINS)
        piles[pile] += 1
        dot["offset"] = piles[pile] // 2 * (-1) ** piles[pile]
        tallest[dot["row"]] = max(tallest[dot["row"]], piles[pile] // 2)
    for dot in dots:
        dot["offset"] = round(dot["offset"] / tallest[dot["row"]], 2)
