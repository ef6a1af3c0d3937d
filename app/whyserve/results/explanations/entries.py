"""Answers as the `explanations` of a result."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.wording import quoted
from whyserve.model.method import Attribution
from whyserve.results.answers import EXACT, FIELDS, PREDICTION, Answers, as_json, read_note
from whyserve.results.kind import Presentation
from whyserve.results.reasons import GROUNDS, Grounds, Reasoner

Json = dict[str, Any]

_UNCERTAIN_REASONS = (
    "The order of some reasons is within sampling error (see uncertain). "
    "Lower the tolerance, or use an exact method."
)
_WITHHELD = "{} would have been a reason, and is excluded. The model still used it."
_NO_REASON = "No feature that may be a reason counts towards this decision, so it has none."


def explanations(
    answers: Answers, shown: list[Json], asked: Presentation
) -> Iterator[tuple[list[Json], list[str]]]:
    """For each row, its explanations and its warnings.

    `shown` holds the rows as JSON instances.
    """
    notes, table = [*map(read_note, answers.notes)], answers.table
    found = Attribution(
        answers.values,
        table[..., PREDICTION],
        None,
        table[:, 0, EXACT] > 0,
        answers.stderr,
        annotations=[note.get("annotations") or [{}] * table.shape[1] for note in notes],
        features=read_note(answers.shared).get("features"),
    )
    for at, (note, row) in enumerate(zip(notes, table[..., :FIELDS].tolist(), strict=True)):
        entries, warnings = [], dict.fromkeys(note.get("warnings", ()))
        for k, numbers in enumerate(row):
            attributions = asked.modality.attributions(asked.players, shown[at], found, at, k)
            for each in attributions if found.stderr is not None else ():
                each["stderr"] = each["stderr"] and _or_null(each["stderr"])
            diagnostics = note["diagnostics"][k] if "diagnostics" in note else {}
            diagnostics["outside"] = note.get("outside", [])
            whole = _explanation(numbers, attributions, diagnostics, asked)
            for entry in asked.modality.explanations(whole, shown[at]):
                entries.append(entry)
                if asked.reasoner:
                    grounds = note.get(GROUNDS, {})
                    others = _from_others(grounds, found, shown[at], k, asked)
                    warnings |= dict.fromkeys(_add_reasons(entry, grounds, others, asked.reasoner))
                if asked.top_k:
                    keep_top(entry, asked.top_k)
        yield entries, list(warnings)


def _add_reasons(
    entry: Json, grounds: Grounds, others: list[Json] | None, reasoner: Reasoner
) -> list[str]:
    """Give an explanation its reasons, and return the warnings about them."""
    entry["reasons"], withheld = reasoner.reasons(entry, grounds, others)
    warnings = [_NO_REASON] if others and not entry["reasons"] else []
    warnings += [_WITHHELD.format(quoted(name)) for name in withheld]
    return warnings + [_UNCERTAIN_REASONS] * any(each["uncertain"] for each in entry["reasons"])


def _from_others(
    grounds: Grounds, own: Attribution, instance: Json, k: int, asked: Presentation
) -> list[Json] | None:
    """The attributions in a row's grounds, for its `k`th output, in the form of its `own`."""
    if "values" not in grounds:
        return None
    stderr = np.array([grounds["stderr"]], dtype=float) if "stderr" in grounds else None
    found = replace(own, values=np.array([grounds["values"]]), stderr=stderr, annotations=[])
    entries = asked.modality.attributions(asked.players, instance, found, 0, k)
    return [each | {"stderr": each["stderr"] and _or_null(each["stderr"])} for each in entries]


def reason_warnings(answers: Answers, batch: Batch, asked: Presentation) -> Iterator[list[str]]:
    """Each row's warnings about its reasons; only the first row's, where none can have any."""
    assert asked.reasoner
    needed = [
        _for_reasons(note, has_parts=asked.modality.masker.has_parts) for note in answers.notes
    ]
    answers = replace(answers, notes=needed)
    # One row is enough to find out that the method gives no reasons at all.
    if answers.stderr is None and not asked.reasoner.excludes and not any(needed):
        answers, batch = answers.take(np.arange(1)), batch.take(slice(1))
    for _, warnings in explanations(answers, asked.modality.show(batch), asked):
        yield warnings


def _for_reasons(note: bytes, *, has_parts: bool) -> bytes:
    """A row's note with only what decides its reasons. Most have none of that, and aren't read."""
    if not (has_parts or b'"values":[[' in note):
        return b""
    return as_json({k: v for k, v in read_note(note).items() if k in (GROUNDS, "annotations")})


def keep_top(explanation: Json, count: int) -> None:
    entries = explanation["attributions"]
    explanation["attributions"] = entries[:count]
    explanation["rest"] = math.fsum(entry["attribution"] for entry in entries[count:])


def _explanation(
    numbers: list[float], attributions: list[Json], diagnostics: Json, asked: Presentation
) -> Json:
    output, prediction, base_value, residual, exact, score = numbers
    entry = {
        "instance": None,
        "output": asked.terms.outputs[int(output)],
        "prediction": prediction,
        "base_value": _or_null(base_value),
        "attributions": attributions,
        "rest": 0.0,
        "residual": _or_null(residual),
        "exact": bool(exact),
        "cached": False,
        "diagnostics": diagnostics,
    }
    if decision := asked.terms.decision:
        is_above = score >= decision.threshold_of(asked.terms.outputs[int(output)])
        entry["decision"] = decision.above if is_above else decision.below
        entry["decision_score"] = score
    return entry


def _or_null(number: float) -> float | None:
    return None if math.isnan(number) else float(number)
