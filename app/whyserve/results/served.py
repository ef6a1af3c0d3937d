"""Whether the score that was really served is the one that we work out."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.wording import Json
from whyserve.model.labels import meaning_of
from whyserve.model.target import natural
from whyserve.results.answers import DECISION_SCORE, FIELDS, OUTPUT, PREDICTION
from whyserve.results.terms import ModelTerms

SERVED_DIFFERS = (
    "The score that was served differs from this version's, so this explains another score. Check "
    "that it is the version that served, and that the rows are as it got them."
)
SERVED_UNCHECKED = (
    "The served score can't be compared with this version's. Give it as a probability or a value, "
    "and ask for those `units`."
)
_OF_FLOAT32 = 2e-5
_FEWEST_DECIMALS = 2  # of a probability, since 0.5 is seldom a rounded 0.46


def scored_entries(numbers: Floats, terms: ModelTerms) -> list[Json]:
    """What `served_differs` needs of a row's explanations, from its row of `Answers.table`."""
    entries: list[Json] = []
    for own in numbers[:, :FIELDS].tolist():
        entry = {"output": terms.outputs[int(own[OUTPUT])], "prediction": own[PREDICTION]}
        if rule := terms.decision:
            entry["decision_score"] = score = own[DECISION_SCORE]
            is_above = score >= rule.threshold_of(str(entry["output"]))
            entry["decision"] = rule.above if is_above else rule.below
        entries.append(entry)
    return entries


def served_differs(
    served: Any, entries: Sequence[Json], units: str, outputs: Sequence[str], task: str
) -> bool | None:
    """Compare a row's explanations with what was served. None if they can't be compared.

    That is a score, a list or object of scores by output, or the class or decision.
    """
    has_classes, entry = task == "classification", entries[0]
    ours = natural(entry["prediction"], units, has_classes and len(outputs) > 2)
    if isinstance(served, list) and len(served) in (1, len(outputs)):
        served = served[outputs.index(entry["output"]) * (len(served) > 1)]
    elif isinstance(served, Mapping):
        served = served.get(entry["output"])
    if not isinstance(served, str | int | float):
        return None
    meaning, scores = meaning_of(str(served)), [ours, entry.get("decision_score", math.nan)]
    names = [entry["decision"]] if "decision" in entry else []
    if has_classes and len(outputs) == 2 and not math.isnan(ours):
        is_likelier = ours >= 0.5
        names.append(outputs[outputs.index(entry["output"]) ^ (not is_likelier)])
        scores.append(ours if entry["output"] == outputs[1] else 1 - ours)
    elif has_classes and len(entries) == 1:
        names.append(entry["output"])
    if meaning in map(meaning_of, names):
        return False
    if isinstance(meaning, str) or (has_classes and isinstance(served, int)):
        is_named = meaning in map(meaning_of, outputs) or isinstance(meaning, str)
        if is_named and names:
            return True
        if isinstance(meaning, str) or meaning > 1:  # a class's position, or a label of its own
            return None
    if any(_is_rounded(meaning, each, task) for each in (*scores, entry["prediction"])):
        return False
    return None if all(map(math.isnan, scores)) else True


def _is_rounded(served: float, ours: float, task: str) -> bool:
    decimals = -int(Decimal(repr(served)).normalize().as_tuple().exponent)
    last_place = 10.0 ** -max(
        decimals, _FEWEST_DECIMALS * (task != "regression" or abs(served) < 10)
    )
    return abs(served - ours) <= last_place / 2 + _OF_FLOAT32 * max(abs(served), 0.05)
