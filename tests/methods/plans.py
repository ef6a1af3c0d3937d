"""Ask for plans as a user does, and read them back from the text that is printed."""

import pandas as pd

from whyserve.presentation.kinds.counterfactuals import CounterfactualsPresenter


def ask(explainer, rows, units=None, **options):
    """The entries, each with its listing's `note`, and each plan with its printed `text`."""
    result = explainer.explain(rows, method="counterfactual", units=units, options=options)
    entries = result["counterfactuals"]
    for entry, listing in zip(entries, CounterfactualsPresenter().listings(result), strict=True):
        entry["note"], entry["details"] = listing.note, result["details"]
        for plan, (text, *_) in zip(entry["plans"], listing.rows, strict=True):
            plan["text"] = text
    return entries


def typed(plan):
    """The new values, as the texts that a person reads."""
    changes = (change.split(": ", 1) for change in plan["text"].split("; "))
    return {name: move.split(" → ")[1] for name, move in changes}


def typed_in(row, plan):
    """A table of one row, after the plan is typed into it."""
    after = row.copy()
    for name, text in typed(plan).items():
        kind = row[name].dtype.kind
        value = {"yes": True, "no": False}[text] if kind == "b" else text
        value = {"f": float, "i": int, "u": int}.get(kind, lambda same: same)(value)
        after[name] = pd.Series([value], row.index).astype(row[name].dtype)
    return after


def best(entry):
    return {change["feature"]: change["to"] for change in entry["plans"][0]["changes"]}
