"""Importances as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator

from whyserve.core.wording import Json, counted, number, said
from whyserve.presentation.charts import charts_of
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import Listing, Presenter
from whyserve.presentation.wording import reference_said, with_error

_COLUMNS = {"feature": str, "output": str, "importance": float, "stderr": float}
_INDICES = {"psi": "#PSI", "psi_chance": "#By chance", "psi_chance_high": "#Up to"}


class ImportancesPresenter(Presenter):
    section = "importances"
    noun = "importance"

    def columns(self, result: Json) -> Columns:
        entries = result[self.section]
        if "drifted" in (details := result["details"]):
            notes = [
                {key: details[key][e["feature"]] for key in _INDICES if key in details}
                | {"drifted": e["feature"] in details["drifted"]}
                for e in entries
            ]
            types = {"psi": float, "drifted": bool} | dict.fromkeys(_INDICES, float)
            return columns_of(entries, _COLUMNS) | columns_of(notes, types)
        if "selected" not in result["details"]:
            return columns_of(entries, _COLUMNS)
        selected = set(result["details"]["selected"])
        marked = [entry | {"selected": entry["feature"] in selected} for entry in entries]
        return columns_of(marked, _COLUMNS | {"selected": bool})

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        return charts_of(result)

    def listings(self, result: Json) -> Iterator[Listing]:
        if "drifted" in result["details"]:
            yield _drift_listing(result)
            return
        rows = [
            (e["feature"], e["output"] or "all", with_error(e["importance"], e["stderr"], ""))
            for e in result[self.section]
        ]
        headers = ("Feature", "Output", "#Importance")
        if "selected" not in result["details"]:
            yield Listing("Importances", headers, rows)
            return
        known = {row[0]: row for row in rows}  # `top_k` leaves some out
        for fate in ("selected", "dropped"):
            own = [known.get(name, (name, "", "")) for name in result["details"][fate]]
            yield Listing(f"{counted(len(own), 'feature')} {fate}", headers, own)


def _drift_listing(result: Json) -> Listing:
    details = result["details"]
    indices = {key: header for key, header in _INDICES.items() if key in details}
    rows = [
        (
            entry["feature"],
            entry["output"],
            with_error(entry["importance"], entry["stderr"]),
            said(entry["feature"] in details["drifted"]),
            *(number(details[key][entry["feature"]], 2) for key in indices),
        )
        for entry in result["importances"]
    ]
    facts = {
        "Shift in the mean score": said(details["prediction_shift"]),
        "Rows": f"{details['rows']:,}",
        "Compared with": reference_said(result),
    }
    headers = ("Feature", "Output", "#Shift", "Drifted", *indices.values())
    note = "Unchanged data has the PSI “by chance” on average, and stays “up to” 19 times in 20."
    return Listing("Drift", headers, rows, facts, note * (len(indices) > 1))
