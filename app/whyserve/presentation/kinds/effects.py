"""Effects as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

from whyserve.core.wording import Json, number, said
from whyserve.presentation.charts.effects import effect_chart
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import Listing, Presenter
from whyserve.results.effects import Effects, flattened

_COLUMNS = {
    "feature": str,
    "value": object,
    "other_feature": str,
    "other_value": object,
    "output": str,
    "effect": float,
    "rows": int,
    "ice_row": int,
}
_CHARTED = {True: 300, False: 8}  # by whether the reader can choose among them


class EffectsPresenter(Presenter):
    section = "effects"
    noun = "effect"

    def columns(self, result: Json) -> Columns:
        lines = []
        for entry in result[self.section]:
            names = dict(zip(("feature", "other_feature"), entry["features"], strict=False))
            for row, values in [(None, entry["values"]), *enumerate(entry.get("ice", ()))]:
                for point, effect, rows in _points(entry, values):
                    at = dict(zip(("value", "other_value"), point, strict=False))
                    lines.append(
                        names
                        | at
                        | {
                            "output": entry["output"],
                            "effect": effect,
                            "rows": rows,
                            "ice_row": row,
                        }
                    )
        return columns_of(lines, _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        widest = Effects().top(result[self.section], _CHARTED[dependences])
        return self.noting_the_rest(result, [effect_chart(result, entry) for entry in widest])

    def listings(self, result: Json) -> Iterator[Listing]:
        entries = result[self.section]
        for entry in Effects().top(entries, len(entries)):
            rows = [
                (*map(said, at), number(value), f"{count:,}")
                for at, value, count in _points(entry, entry["values"])
            ]
            title = f"{' and '.join(entry['features'])}, for {entry['output']}"
            yield Listing(title, (*entry["features"], "#Effect", "#Rows"), rows)


def _points(entry: Json, values: list[Any]) -> Iterator[tuple[tuple[Any, ...], float, int]]:
    grids = entry["grid"] if len(entry["features"]) > 1 else [entry["grid"]]
    return zip(
        product(*grids), flattened(entry, values), flattened(entry, entry["counts"]), strict=True
    )
