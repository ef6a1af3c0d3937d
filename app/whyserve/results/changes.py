"""Changes: what another version does with the same rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, number, row_name, with_error
from whyserve.results.differences import ByName, rounding_of, with_verbatim
from whyserve.results.kind import Listing, ResultKind

if TYPE_CHECKING:
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.columns import Columns

_COLUMNS = {
    "instance": int,
    "output": str,
    "changed": bool,
    "decision_before": str,
    "decision_after": str,
    "prediction_before": float,
    "prediction_after": float,
    "base_shift": float,
    "feature": str,
    "value": object,
    "shift": float,
    "stderr": float,
}
_SHIFTS_NAMED = 3


class Shift(BaseModel):
    feature: str
    value: Any
    shift: float = Field(description="The second version's attribution, less the first's.")
    stderr: float | None


class VersionChange(BaseModel):
    instance: int
    id: int | str | None = None
    output: str
    predictions: tuple[float, float]
    decisions: tuple[str, str] | None = Field(description="Without a decision, the classes.")
    changed: bool
    base_shift: float = Field(description="With `shifts` and `rest`, the change in prediction.")
    shifts: list[Shift]
    rest: float


class Changes(ResultKind):
    section = "changes"
    noun = "row"
    entry = VersionChange

    def columns(self, result: Json) -> Columns:
        from whyserve.results.columns import columns_of

        lines = []
        for entry in result[self.section]:
            shared = dict(entry)
            for name in ("decision", "prediction"):
                shared[f"{name}_before"], shared[f"{name}_after"] = entry[f"{name}s"] or (
                    None,
                    None,
                )
            lines += [shared | shift for shift in entry["shifts"]]
        return columns_of(lines, _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        from whyserve.presentation.charts.contrasts import change_bars

        return [change_bars(result)]

    def listings(self, result: Json) -> Iterator[Listing]:
        def order(entry: Json) -> tuple[bool, float]:
            return not entry["changed"], -abs(entry["predictions"][1] - entry["predictions"][0])

        rows = [
            (
                row_name(entry),
                " → ".join(
                    entry["decisions"] if entry["changed"] else (entry["decisions"] or ())[:1]
                ),
                " → ".join(map(number, entry["predictions"])),
                ", ".join(
                    f"{s['feature']} {with_error(s['shift'], s['stderr'])}"
                    for s in entry["shifts"][:_SHIFTS_NAMED]
                ),
            )
            for entry in sorted(result[self.section], key=order)
        ]
        details, (old, new) = result["details"], (each["version"] for each in result["versions"])
        facts = {"Rows": f"{details['rows']:,}", "With another answer": f"{details['changed']:,}"}
        yield Listing(
            f"From version {old} to {new}",
            ("Row", "Answer", "#Prediction", "Largest shifts"),
            rows,
            facts,
        )

    def comparable(self, entry: Json) -> Json:
        return {
            **entry,
            "shifts": ByName({s["feature"]: with_verbatim(s, "value") for s in entry["shifts"]}),
        }

    def rounding(self, entry: Json) -> float:
        return 2 * rounding_of(
            [entry["predictions"], [shift["shift"] for shift in entry["shifts"]]]
        )
