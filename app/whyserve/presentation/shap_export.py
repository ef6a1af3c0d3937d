"""A result as a `shap.Explanation`."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from whyserve.core.errors import InvalidInput
from whyserve.core.pixel_maps import by_pixel
from whyserve.core.wording import Json, said
from whyserve.model.labels import position_among
from whyserve.presentation.features import features_in_order
from whyserve.results.media import seen_image


def to_shap(result: Json, output: str | None, labels: list[Any] | None) -> Any:
    """`labels` name the instances of a result that has no ids."""
    rows = _rows(result, output)
    try:
        import shap
    except ModuleNotFoundError as error:
        raise InvalidInput("This needs shap: pip install shap", code="missing_extra") from error

    firsts = [row[0] for row in rows]
    named = [e["id"] for e in firsts if "id" in e] or (
        labels and [labels[e["instance"]] for e in firsts]
    )
    explanation = partial(shap.Explanation, instance_names=named)
    entries = [[{a["feature"]: a for a in e["attributions"]} for e in row] for row in rows]
    names = _in_column_order(result, list(entries[0][0]))
    first = entries[0][0][names[0]]
    if "answer" in rows[0][0]:
        return _of_sources(explanation, rows)
    if "parts" in first and "picture" not in first and len(names) == 1:
        return _of_texts(explanation, rows)
    if "picture" in first:
        maps = np.array([[by_pixel(found[names[0]]) for found in row] for row in entries])
        values = np.repeat(maps[..., None] / 3, 3, axis=-1)  # its plot sums the channels
        inputs: dict[str, Any] = {
            "data": np.array([np.asarray(seen_image(row[0][names[0]])) for row in entries]) / 255
        }
    elif "elements" in first:
        values = np.array([[found[names[0]]["elements"] for found in row] for row in entries])
        inputs = {"data": np.array([row[0][names[0]]["value"] for row in entries], dtype=float)}
    else:
        values = np.array(
            [[[found[name]["attribution"] for name in names] for found in row] for row in entries]
        )
        inputs = _inputs({name: [row[0][name]["value"] for row in entries] for name in names})
    values = np.moveaxis(values, 1, -1)
    base_values = np.array([[e["base_value"] for e in row] for row in rows])
    if len(rows[0]) == 1:
        return explanation(values[..., 0], base_values[:, 0], **inputs)
    outputs = [explanation["output"] for explanation in rows[0]]
    return explanation(values, base_values, output_names=outputs, **inputs)


def _of_sources(explanation: Any, rows: list[list[Json]]) -> Any:
    """One of shap's rows for each explanation, since answers differ in their sentences."""
    found = [each for row in rows for each in row]
    values, data = np.empty((2, len(found)), dtype=object)
    for at, each in enumerate(found):
        parts = each["attributions"][0]["parts"] or [{"text": "", "attribution": 0.0}]
        values[at] = np.array([part["attribution"] for part in parts])
        data[at] = np.array([f"{part['text']} " for part in parts], dtype=object)
    bases, names = (np.array([each[key] for each in found]) for key in ("base_value", "answer"))
    return explanation(values, bases, data=tuple(data), instance_names=names.tolist())


def _of_texts(explanation: Any, rows: list[list[Json]]) -> Any:
    """Its text plot joins the pieces, so each word takes along what follows it."""
    values, data = np.empty((2, len(rows)), dtype=object)
    for at, row in enumerate(rows):
        (entry,), text = row[0]["attributions"], row[0]["attributions"][0]["value"] or ""
        cuts = [0, *(part["start"] for part in entry["parts"][1:]), len(text)]
        data[at] = np.array([text[start:stop] for start, stop in pairwise(cuts)], dtype=object)
        own = np.array(
            [[p["attribution"] for p in e["attributions"][0]["parts"]] or [0.0] for e in row]
        ).T
        values[at] = own[:, 0] if len(row) == 1 else own
    bases = np.array([[e["base_value"] for e in row] for row in rows])
    if len(rows[0]) == 1:
        return explanation(values, bases[:, 0], data=tuple(data))
    return explanation(values, bases, data=tuple(data), output_names=[e["output"] for e in rows[0]])


def _rows(result: Json, output: str | None) -> list[list[Json]]:
    """The explanations of each instance."""
    explanations = result["explanations"]
    if not explanations or (
        explanations[0]["base_value"] is None and result["method"] != "grad_cam"
    ):
        raise InvalidInput(
            f"shap's plots draw contributions that add up, and {result['method']} gave none. "
            "Use plot() or to_frame()."
        )
    if any(explanation["rest"] for explanation in explanations) or (
        len({frozenset(a["feature"] for a in e["attributions"]) for e in explanations}) > 1
    ):
        raise InvalidInput("shap's plots need every feature. Explain again without top_k.")
    names = [*dict.fromkeys(e["output"] for e in explanations)]
    if output is not None:
        if (at := position_among(str(output), names)) is None:
            raise InvalidInput.at(["output"], f"this result explains {', '.join(names)}")
        names = [names[at]]
    chosen = [e for e in explanations if e["output"] in names]
    return [list(row) for _, row in groupby(chosen, itemgetter("instance"))]


def _in_column_order(result: Json, names: list[str]) -> list[str]:
    ordered = dict.fromkeys([*features_in_order(result), *sorted(names)])
    return [name for name in ordered if name in names]


def _inputs(columns: dict[str, list[Any]]) -> dict[str, Any]:
    """As in shap's own data sets, `data` holds category codes and `display_data` their labels."""
    numbers, shown = [], []
    for cells in columns.values():
        if any(isinstance(cell, str | Mapping) for cell in cells):
            labels = [None if cell is None else said(cell) for cell in cells]
            codes = pd.factorize(np.array(labels, dtype=object), sort=True)[0]
            numbers.append(np.where(codes < 0, np.nan, codes))
            shown.append([said(label) for label in labels])
        else:
            held = np.array(cells, dtype=float).reshape(len(cells), -1)
            numbers.append(held.mean(axis=1))  # of a series or a window
            shown.append(numbers[-1].tolist())
    return {
        "data": np.column_stack(numbers),
        "display_data": np.array(shown, dtype=object).T,
        "feature_names": list(columns),
    }
