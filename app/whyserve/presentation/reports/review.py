"""The review as one HTML document that prints."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import orjson

from whyserve.core.wording import Json, counted, said
from whyserve.presentation.kinds import presenter_of
from whyserve.presentation.kinds.base import Listing
from whyserve.presentation.kinds.changes import versions_listings
from whyserve.presentation.reports.page import LIMITS, Figures, template
from whyserve.presentation.rounding import without_rounding
from whyserve.presentation.wording import rule

_TITLES = {
    "performance": "Performance",
    "importances": "What the model relies on",
    "effects": "Effects of the strongest features",
    "drift": "Drift",
    "fairness": "Fairness",
    "reasons": "The reasons given",
    "challenger": "The challenger",
}
_CHARTED_ONLY = ("importances", "effects")


@dataclass
class _Section:
    title: str
    listings: list[Listing]
    source: str = ""
    warnings: list[str] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)


def as_html(content: bytes) -> bytes:
    """From the review's JSON."""
    review, can_draw = orjson.loads(content), find_spec("vl_convert") is not None
    gaps = [
        (_TITLES.get(each["what"], each["what"]), each["why"]) for each in review["not_measured"]
    ]
    sections = [
        _Section("The model", [_model(review["model"])]),
        _Section("Its data and checks", [*_data(review["data"]), _checks(review["checks"])]),
        _Section("The traffic reviewed", [_traffic(review)]),
        *_measured(review, Figures() if can_draw else None),
        _Section("What wasn't measured", [Listing("", ("What", "Why"), gaps)]),
    ]
    page = template("review.html").render(review=review, sections=sections, limits=LIMITS)
    return page.encode(errors="replace")


def _measured(review: Json, figure: Figures | None) -> Iterator[_Section]:
    for name, title in _TITLES.items():
        if not (result := review[name]):
            continue
        if name == "reasons":
            yield _Section(title, [*map(_reasons, result["outcomes"])])
        elif name == "challenger":
            yield _Section(title, [*versions_listings(result)], warnings=result["warnings"])
        else:
            result = without_rounding(result)
            presenter, records = presenter_of(result), result["details"].get("records")
            figures = [*map(figure, presenter.charts(result))] if figure else []
            listings = [] if figures and name in _CHARTED_ONLY else [*presenter.listings(result)]
            is_stored = result["request"]["instances"] is None
            source = (
                "the stored sample"
                if is_stored
                else counted(records, "record")
                if records
                else "records"
            )
            yield _Section(title, listings, f"From {source}.", result["warnings"], figures)


def _model(model: Json) -> Listing:
    facts = {
        "Version": str(model["version"]),
        "Registered": model["registered_at"],
        "Format": model["format"],
        "Task": model["task"],
        "Query column": model["ranking"] and model["ranking"]["query_column"],
        "Outputs": said(model["outputs"][:20]),
        "Decision": rule(model["decision"]) if model["decision"] else "none",
        "Adverse outcome": (d := model["decision"]) and d.get("adverse") and d[d["adverse"]],
        "Inherited from the version before": said(model["inherited"]),
        "Libraries": ", ".join(f"{name} {at}" for name, at in model["libraries"].items()),
        "Tags": said(model["tags"]),
        "Fingerprint": model["fingerprint"],
    }
    return Listing("", facts={name: text for name, text in facts.items() if text})


def _data(data: Json) -> Iterator[Listing]:
    def values(column: Json) -> str:
        if "min" in column:
            return (
                f"{said(column['min'])} to {said(column['max'])}; median {said(column['median'])}"
            )
        if "distinct" in column:
            return counted(column["distinct"], "distinct value")
        return "" if column["is_read"] else "not read by the model"

    columns = {column["name"]: column for column in data["columns"]}
    queries = (count := data["sample_queries"]) and f" of {counted(count, 'query', 'queries')}"
    sample = counted(data["sample_rows"], "row") + (queries or "")
    facts = {
        "Stored sample": sample + ", with labels" * data["has_labels"],
        "Backgrounds": said({name: counted(n, "row") for name, n in data["backgrounds"].items()}),
    }
    for name in data["attributes"]:
        is_read = name in columns and columns[name]["is_read"]
        facts[f"Attribute {name}"] = "an input of the model" if is_read else "not seen by the model"
    rows = [
        (
            name,
            own["kind"],
            values(own),
            f"{own['missing_share']:.1%}" if "missing_share" in own else "",
        )
        for name, own in columns.items()
    ]
    yield Listing("", ("Column", "Kind", "In the stored sample", "#Missing"), rows, facts)


def _checks(checks: list[Json]) -> Listing:
    rows = [(each["check"], said(each["passed"]), each["note"] or "") for each in checks]
    return Listing("Checks at registration", ("Check", "Holds", "Note"), rows)


def _traffic(review: Json) -> Listing:
    traffic = review["traffic"]
    if not traffic["rows"]:
        return Listing("", note="This version has no record in the period.")
    facts = {
        "Records": f"{traffic['rows']:,}",
        "Decided (UTC)": f"{traffic['first'][:10]} to {traffic['last'][:10]}",
        "With an outcome": f"{traffic['rows_with_outcomes']:,}",
        **{
            f"Decided as {name}": f"{count:,}"
            for name, count in (traffic["decisions"] or {}).items()
        },
    }
    if served := traffic["served_scores"]:
        facts["Served scores that differ from ours"] = (
            f"{traffic['score_mismatches']:,} of {served:,}"
        )
    return Listing("", facts=facts)


def _reasons(outcome: Json) -> Listing:
    def share(count: int) -> str:
        return f"{count:,} ({count / outcome['rows']:.0%})"

    return Listing(
        f"For the decision {outcome['decision']}",
        ("Code", "Feature", "#Given", "#Given first"),
        [
            (e["code"], e["feature"], share(e["rows"]), share(e["first"]))
            for e in outcome["reasons"]
        ],
        {
            "Decisions": f"{outcome['rows']:,}",
            "With no reason recorded": f"{outcome['without_reasons']:,}",
        },
    )
