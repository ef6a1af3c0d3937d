"""Compare a saved result with a replay by a later revision of its method.

A new revision may draw other samples, so sampled values can only be held to their error bars.
"""

import math
from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Any

from whyserve.core.wording import Json
from whyserve.results.differences import differences, rounding_of

# By method or modality, and revision: what the revisions before it got wrong. Verdicts quote it.
CORRECTIONS: dict[tuple[str, int], str] = {
    ("kernel_shap", 2): "the stderr of a text, an image or a tensor took its parts as independent, "
    "and a game of exactly 100 features was biased.",
    ("lime", 3): "the stderr of a text, an image or a tensor took its parts as independent.",
    ("counterfactual", 2): "a plan could be a row that can't exist: off its columns' resolution or "
    "levels, or with one-hot or computed columns that disagree.",
    ("grad_cam", 2): "it took an early layer where the features' proportions differed from the "
    "image's, where a network averages its patches, and where convolutions follow attention.",
    ("text", 2): "URLs, emoticons and special tokens were cut to pieces, text with no spaces was "
    "not cut into words, and a vectorizer's own code could be passed over.",
    ("partial_dependence", 2): "A column of mostly one value had too few points, and only the "
    "commonest categories were shown.",
    ("ale", 2): "A column of mostly one value had too few points, only the commonest categories "
    "were shown, empty intervals were flat, and a step between categories used the rows of one.",
    ("lime", 2): "The other values of a column of mostly one value shared too few bins.",
    ("anchors", 2): "Precision was measured on perturbed rows alone, which overstated it where "
    "columns are correlated.",
    ("drift", 2): "Unchanged data raised alarms where the stored rows were training rows, and the "
    "stability index had too few bins for a column of mostly one value.",
}

_ESTIMATES = ("attribution", "importance", "interaction", "shift")
_NEVER_SAMPLED = ("prediction", "decision", "decision_score")
_NAMES = ("instance", "output", "feature", "features", "value", "source", "start", "segment")
_FALSE_ALARMS = 0.05  # for all of a section's values together


def changed_methods(saved: Json, replayed: Json) -> dict[str, tuple[int, int]]:
    """Each one's revision as saved and now. A result that names none had the first of each."""
    before, after = saved.get("revision") or {}, replayed.get("revision") or {}
    return {
        name: (before.get(name, 1), now)
        for name, now in after.items()
        if before.get(name, 1) != now
    }


def corrections(changed: Mapping[str, tuple[int, int]]) -> list[str]:
    return [
        f"{name} was corrected in its revision {revision}: {what}"
        for (name, revision), what in CORRECTIONS.items()
        if name in changed and changed[name][0] < revision <= changed[name][1]
    ]


def is_sampled(entries: Any) -> bool:
    return any(own.get("stderr") is not None for _, own in _objects("", entries))


def beyond_error_bars(section: str, saved: Any, now: Any) -> Iterator[str]:
    """Where two results differ by more than their error bars, or in what was never sampled.

    The order of reasons and what `top_k` keeps follow from sampled values, and may differ.
    """
    if len(saved) != len(now):
        yield f"{section}: saved {len(saved)}, now {len(now)}"
    replayed = dict(_objects(section, now))
    pairs = [(at, own, replayed[at]) for at, own in _objects(section, saved) if at in replayed]
    z = NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / max(len(pairs), 1))
    for place, before, after in pairs:
        errors = [each.get("stderr") or 0.0 for each in (before, after)]
        bars = max(1.96 * sum(errors), z * math.hypot(*errors))
        for name in before.keys() & {*_ESTIMATES, *_NEVER_SAMPLED}:
            number = after.get(name) if isinstance(after.get(name), float) else None
            tolerance = rounding_of(number) + bars * (name in _ESTIMATES)
            yield from differences(f"{place}, {name}", before[name], after.get(name), tolerance)


def _objects(place: str, value: Any) -> Iterator[tuple[str, Json]]:
    """Each object in a list, at any depth, under a place that any order gives it."""
    for member in value if isinstance(value, list) else ():
        if isinstance(member, Mapping):
            names = [
                name for name in _NAMES if name in member and (name != "value" or "rows" in member)
            ]
            own = ", ".join([place, *(f"{name} {member[name]}" for name in names)])
            yield own, member
            for name, inner in member.items():
                yield from _objects(own, inner) if name != "reasons" else ()
