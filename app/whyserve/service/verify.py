"""Replay a saved result, and say where it no longer holds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.service.compare.changes import replayed_changes

Json = Mapping[str, Any]

_HEADER = ("model", "method", "options", "units", "seed", "background")
# Not compared: the request itself, how the result came about, and how it is drawn.
_INCIDENTAL = (
    "request",
    "page",
    "cached",
    "warnings",
    "charts",
    "listings",
    "recorded",
    "attributes",
    "revision",
)
_OF_WHOLE_JOB = ("importances", "details")
_REWORDED = (
    "Reasons were corrected after this was saved: a text could contradict the decision or the "
    "value, and a decision could lack a reason. The saved wording differs, and wasn't compared."
)


@dataclass(frozen=True)
class Verdict:
    """True if the result holds. Each of `differences` names a value, as saved and as it is now.

    `notes` say how a method has changed since the result was saved, where that matters to it.
    """

    differences: list[str]
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return not self.differences


def verify(saved: Any, explain: Callable[[dict[str, Any]], Json]) -> Verdict:
    """Compare a saved result with `explain(its request)`, which must not use the cache."""
    from pydantic import ValidationError

    from whyserve.results.explanations import predictions_of
    from whyserve.results.schema import ExplainResult

    try:
        ExplainResult.model_validate(saved)
    except ValidationError as error:
        fault = InvalidInput.from_pydantic(error.errors()[:1]).detail
        raise _not_replayable(f"This is not a whyserve result ({fault}).") from None
    if "model_id" not in saved["request"]:
        raise _not_replayable("This result doesn't hold its request.")
    page = saved.get("page") or {}
    is_part = bool(page.get("offset") or page.get("next"))
    instances = saved["request"].get("instances")
    if instances == [] or (is_part and instances is None):
        raise _not_replayable(
            "This result of a job, or of the log, doesn't hold its rows. Ask again to compare."
        )
    if "requests" in saved["request"]:
        replayed = replayed_changes(saved["request"], explain)
    else:
        replayed = dict(explain(replay_request(saved)))
    if "predictions" in saved:
        replayed = {**replayed, "predictions": predictions_of(replayed["explanations"])}
    if "score_mismatches" in saved["details"]:  # a replay isn't given the served scores
        replayed["details"] = replayed["details"] | {
            "score_mismatches": saved["details"]["score_mismatches"]
        }
    skipped = _INCIDENTAL + _OF_WHOLE_JOB * is_part
    return _verdict(saved, replayed, skipped, page.get("offset", 0))


def replay_request(saved: Json) -> dict[str, Any]:
    """The /explain body that computes a saved result again, without recording it."""
    from whyserve.results.reasons import migrated_request

    background, against, instances = map(
        saved["request"].get, ("background", "against", "instances")
    )
    pairs = zip(instances or (), against, strict=False) if isinstance(against, list) else ()
    lost_rival = any(row is not None and rival is None for row, rival in pairs)
    if lost_rival or (isinstance(background, list) and None in background):
        raise _not_replayable(
            "A row of this result's background has been erased, so its numbers can't be computed "
            "again."
        )
    return migrated_request(saved["request"]) | {"record": False}


def _not_replayable(detail: str) -> InvalidInput:
    return InvalidInput(detail, code="not_replayable")


def _verdict(saved: Json, replayed: Json, skipped: tuple[str, ...], offset: int) -> Verdict:
    from whyserve.results import KINDS, revisions
    from whyserve.results.reasons import with_present_wording

    changed, reworded = revisions.changed_methods(saved, replayed), []
    if "revision" not in saved:
        entries = with_present_wording(saved["explanations"], replayed["explanations"])
        reworded = [_REWORDED] * (entries != saved["explanations"])
        saved = {**saved, "explanations": entries}
    resampled = bool(changed) and any(revisions.is_sampled(saved.get(key)) for key in KINDS)
    found = list(
        _differences(saved, replayed, skipped + ("details",) * resampled, offset, resampled)
    )
    notes = [
        f"{name} has changed from revision {before} to {now}"
        + (", so sampled values were held to both error bars." if resampled else ".")
        for name, (before, now) in changed.items()
    ]
    notes = notes if found or resampled else []
    return Verdict(found, notes + revisions.corrections(changed) + reworded)


def _differences(
    saved: Json, replayed: Json, skipped: tuple[str, ...], offset: int, resampled: bool
) -> Iterator[str]:
    """Every field that was saved is compared, so that one we don't know can't pass unchecked."""
    from whyserve.results import KINDS
    from whyserve.results.differences import ABSENT, differences, rounding_of
    from whyserve.results.kind import RowKind
    from whyserve.results.revisions import beyond_error_bars

    tolerance = rounding_of(
        [entry["importance"] for entry in replayed["importances"]]
        + [entry["predictions"] for entry in replayed.get("changes", ())]
        + [list(scores.values()) for scores in replayed.get("predictions", ())]
    )
    for key in dict.fromkeys([*_HEADER, *KINDS, *saved]):
        if key in skipped:
            continue
        if key == "skipped":  # their values aren't kept, so a replay skips them for that
            then = [entry["instance"] for entry in saved[key] or ()]
            now = [entry["instance"] + offset for entry in replayed.get(key) or ()]
            yield from differences(key, then, now, 0)
            continue
        if key not in KINDS:
            allowed = 0 if key in _HEADER else tolerance
            yield from differences(key, saved[key], replayed.get(key, ABSENT), allowed)
            continue
        entries = replayed.get(key) or []
        if isinstance(KINDS[key], RowKind):
            entries = [entry | {"instance": entry["instance"] + offset} for entry in entries]
        if resampled:
            yield from beyond_error_bars(key, saved.get(key) or [], entries)
        else:
            yield from KINDS[key].differences(saved.get(key) or [], entries)
