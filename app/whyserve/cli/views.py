"""Models and results as tables and bars for a terminal."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from whyserve.cli.messages import printable
from whyserve.core.wording import Json, counted, drawable, number, said
from whyserve.presentation.charts.media import with_words_as_features
from whyserve.presentation.highlights import highlights
from whyserve.presentation.kinds import presenter_of
from whyserve.presentation.kinds.base import Listing
from whyserve.presentation.rounding import without_rounding
from whyserve.presentation.wording import (
    Z_95,
    metric_name,
    provenance,
    quantity,
    row_name,
    rule,
    with_interval,
)

_ENTRIES_SHOWN = 5
_FEATURES_SHOWN = 15
_LINES_SHOWN = 30
_BAR_WIDTH = 24
_LONGEST_VALUE = 28


def show_models(models: Sequence[Json]) -> None:
    rows = [
        (m["id"], said(m["versions"]), said(m["aliases"]), m["error"] or m["format"], m["task"])
        for m in models
    ]
    _print(_table(["Model", "Versions", "Aliases", "Format", "Task"], rows))


def show_model(model: Json) -> None:
    facts = {
        "Fingerprint": model["fingerprint"],
        "Versions": said(model["versions"]),
        "Aliases": said(model["aliases"]),
        "Outputs": said(model["outputs"]),
        "Units": said(model["units"]),
        "Decision": model.get("decision") and rule(model["decision"]),
        "Id column": model.get("id_column"),
        "Query column": model.get("query_column"),
        "Backgrounds": said([f"{name} ({n} rows)" for name, n in model["backgrounds"].items()]),
        "Axes": said([f"{name} ({len(own)})" for name, own in model["schema"]["axes"].items()]),
        "Groups": said([f"{name} ({said(c)})" for name, c in model["schema"]["groups"].items()]),
    }
    _heading(f"{model['id']}, version {model['version']} · {model['format']} {model['task']}")
    _print(*(_text(f"{name}: {fact}") for name, fact in facts.items() if fact), "")
    columns = [(c["name"], c["kind"], _range(c)) for c in model["schema"]["columns"]]
    _print(_table(["Column", "Kind", "Values"], columns), "")
    notes = {name: m["reason"] or "yes" for name, m in model["methods"].items()}
    _print(_table(["Method", "Usable"], (notes | {"auto": f"yes, as {model['auto']}"}).items()))
    if advice := model.get("advice"):
        _print("", *map(_text, advice))


def show_decisions(records: Sequence[Json]) -> None:
    rows = [
        (
            record["record_id"],
            record.get("time", record["created_at"])[:19].replace("T", " "),
            "{id} v{version}".format(**record["model"]),
            "" if record["id"] is None else str(record["id"]),
            record["decision"],
        )
        for record in records
    ]
    table = _table(["Record", "When (UTC)", "Model", "Id", "Decision"], rows)
    table.columns[0].no_wrap = True  # so that it can be copied
    _print(table)


def show_periods(periods: Sequence[Json]) -> None:
    def cells(period: Json) -> tuple[Any, ...]:
        drift, performance, fairness = (
            period[name] for name in ("drift", "performance", "fairness")
        )
        main = [*performance["details"]["metrics"].items()][:1] if performance else []
        groups = (
            [group for group in fairness["disparities"] if not group["is_small"]]
            if fairness
            else []
        )
        ratios = [
            own
            for g in groups
            if (own := g["metrics"].get("impact_ratio")) and own["value"] is not None
        ]
        return (
            period["since"][:16].replace("T", " "),
            period["version"],
            f"{period['rows']:,}",
            said(drift["details"]["drifted"]) or "none" if drift else "",
            said(
                [
                    f"{metric_name(n, performance['details'])} {with_interval(own)}"
                    for n, own in main
                ]
            ),
            with_interval(min(ratios, key=lambda ratio: ratio["value"])) if ratios else "",
        )

    titles = ["From (UTC)", "Version", "Rows", "Drifted", "Performance", "Lowest impact ratio"]
    _print(_table(titles, map(cells, periods)))


class Preview:
    """Keeps the little that a terminal shows of a result, as its pages go by."""

    def __init__(self) -> None:
        self.first: list[Json] = []
        self.skipped: list[Json] = []
        self.count = 0
        self.last: Json = {}

    def add(self, page: Json) -> Json:
        entries = page[presenter_of(page).section]
        self.first += entries[: _ENTRIES_SHOWN - len(self.first)]
        self.skipped += page.get("skipped", [])[: _ENTRIES_SHOWN - len(self.skipped)]
        self.count += len(entries)
        self.last = page
        return page

    def contents(self) -> str:
        return counted(self.count, presenter_of(self.last).noun)

    def show(self, *, rows: bool) -> None:
        result, kind = self.last, presenter_of(self.last)
        explained = bool(result["explanations"])
        is_listed = kind.section not in ("explanations", "importances")
        measure = quantity(result) if explained else said(_settings(result))
        _heading(" · ".join(filter(None, [provenance(result), measure])))
        if rows and explained:
            for explanation in self.first:
                _show_explanation(explanation)
        elif is_listed:
            shown = result if kind.section == "changes" else {**result, kind.section: self.first}
            guide: Sequence[str] = ()
            for listing in kind.listings(without_rounding(shown)):
                _show_listing(listing)
                guide = listing.guide or guide
            if guide:
                _print("", *map(_text, guide))
        if ((rows and explained) or (is_listed and kind.section != "changes")) and self.count > len(
            self.first
        ):
            _print("", f"Showing {len(self.first)} of {self.contents()}. -o FILE saves them all.")
        if "drifted" in result["details"]:
            _show_listing(next(kind.listings(result)))
        elif result["importances"] and not is_listed:
            _show_importances(result, "Mean size" if explained else "Importance")
        for entry in self.skipped:
            line = f", on line {entry['line']} of the file," if "line" in entry else ""
            _print(_text(f"{row_name(entry)}{line} was skipped. {entry['message']}"))


def _show_listing(listing: Listing) -> None:
    _print("")
    _heading(listing.title)
    _print(*(_text(f"{name}: {fact}") for name, fact in listing.facts.items()))
    if shown := listing.rows[:_LINES_SHOWN]:
        table = _table([header.removeprefix("#") for header in listing.headers], shown)
        for column, header in zip(table.columns, listing.headers, strict=True):
            column.justify = "right" if header.startswith("#") else "left"
        _print(table)
    if len(listing.rows) > len(shown):
        _print(f"Showing {len(shown)} of {len(listing.rows):,}. -o FILE saves them all.")
    if listing.note:
        _print(_text(listing.note))


def _settings(result: Json) -> Json:
    return {name: value for name, value in result["options"].items() if value not in (None, {})}


def _show_explanation(explanation: Json) -> None:
    facts = [f"prediction {number(explanation['prediction'])}"]
    if explanation["base_value"] is not None:
        facts.append(f"base value {number(explanation['base_value'])}")
    facts += ["exact"] * explanation["exact"]
    _print("")
    _heading(f"{row_name(explanation)}, output {explanation['output']}: {', '.join(facts)}")
    if "answer" in explanation:
        flag = " (no source supports this)" * (not explanation["supported"])
        _print(_text(f"Answer{flag}: {explanation['answer']}"))
    if "decision" in explanation:
        _print(
            _text(
                f"Decision: {explanation['decision']}, at {number(explanation['decision_score'])}"
            )
        )
    if "record_id" in explanation:
        _print(f"Record {explanation['record_id']}, of {explanation['created_at']}")
    for entry in explanation["attributions"]:
        if "parts" in entry and "picture" not in entry:
            _print(Text.assemble(*(_highlighted(*piece) for piece in highlights(entry))))
    entries = explanation["attributions"]
    if "picture" not in entries[0]:
        entries = with_words_as_features(explanation)["attributions"]
    shown, others = entries[:_FEATURES_SHOWN], entries[_FEATURES_SHOWN:]
    lines = [(e["feature"], _value(e), e["attribution"], e["stderr"]) for e in shown]
    if explanation["base_value"] is not None and (others or explanation["rest"]):
        rest = explanation["rest"] + math.fsum(entry["attribution"] for entry in others)
        lines.append(("(the others)", "", rest, None))
    _print(_bar_table(["Feature", "Value", "Attribution"], lines, sign="+"))
    for rank, reason in enumerate(explanation.get("reasons") or (), start=1):
        doubt = " (its place is within sampling error)" * reason["uncertain"]
        _print(_text(f"Reason {rank} [{reason['code']}]: {reason['text']}{doubt}"))


def _highlighted(text: str, strength: float, figure: str) -> Text:
    tint = (213, 94, 0) if strength > 0 else (0, 114, 178)
    shade = ",".join(str(round(255 + 0.6 * abs(strength) * (level - 255))) for level in tint)
    return Text(printable(text), style=f"black on rgb({shade})" if abs(strength) > 0.05 else "")


def _show_importances(result: Json, measure: str) -> None:
    entries = result["importances"]
    shown = entries[:_LINES_SHOWN]
    lines = [(e["feature"], e["output"] or "all", e["importance"], e["stderr"]) for e in shown]
    _print("", _bar_table(["Feature", "Output", measure], lines, sign=""))
    if len(entries) > len(shown):
        _print(f"Showing {len(shown)} of {len(entries):,}. -o FILE saves them all.")
    for fate in ("selected", "dropped") if "selected" in result["details"] else ():
        _print("", _text(f"{fate.capitalize()}: {said(result['details'][fate]) or 'none'}"))


def _bar_table(
    titles: list[str], lines: Sequence[tuple[str, str, float, float | None]], sign: str
) -> Table:
    """A table of bars from one zero line: to the right in orange, to the left in blue."""
    low, high = min(0, *(line[2] for line in lines)), max(0, *(line[2] for line in lines))
    scale = _BAR_WIDTH / ((high - low) or 1)
    block, axis = "#|" if Console().options.ascii_only else "█│"

    def bar(value: float) -> Text:
        cells = block * round(abs(value) * scale)
        left, right = (cells, "") if value < 0 else ("", cells)
        left = left.rjust(round(-low * scale))
        return Text.assemble((left, "dodger_blue2"), (axis, "dim"), (right, "dark_orange"))

    # The same decimals in every line, with four digits for the largest.
    decimals = max(3 - math.floor(math.log10(max(high, -low) or 1)), 0)

    def figure(value: float, stderr: float | None) -> str:
        error = "" if stderr is None else f" ± {Z_95 * stderr:,.{decimals}f}"
        return f"{value:{sign},.{decimals}f}{error}"

    rows = [(name, note, figure(value, error), bar(value)) for name, note, value, error in lines]
    table = _table([*titles, ""], rows)
    table.columns[2].justify = "right"
    table.columns[2].no_wrap = table.columns[3].no_wrap = True
    return table


def _value(entry: Json) -> str:
    if "elements" in entry or "picture" in entry:
        return "(see -o FILE.html)"
    value = entry["value"]
    text = said(list(value.values()) if isinstance(value, Mapping) else value)
    return drawable(entry.get("condition") or text, _LONGEST_VALUE)


def _range(column: Json) -> str:
    if column["categories"]:
        return drawable(said(column["categories"]), 100)
    shape = f" in shape {column['shape']}" if column["shape"] else ""
    return "" if column["min"] is None else f"{said(column['min'])} to {said(column['max'])}{shape}"


def _table(titles: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in titles:
        table.add_column(_text(title), overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else _text(cell or "") for cell in row))
    return table


def _text(text: str) -> Text:
    """A text that rich prints as it is. In a str it would read markup."""
    return Text(printable(text))


def _heading(text: str) -> None:
    _print(Text(printable(text), style="bold"))


def _print(*parts: Any) -> None:
    console = Console(highlight=False)
    for part in parts:
        console.print(part, soft_wrap=not isinstance(part, Table))
