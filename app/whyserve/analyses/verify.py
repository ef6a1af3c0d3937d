"""Replay a saved result, and say where it no longer holds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from whyserve.core.errors import InvalidInput

Json = Mapping[str, Any]

# Float32 models round differently from batch to batch, and from processor to processor.
_OF_LARGEST_VALUE = 1e-5
_OF_PREDICTION = 1e-6
_HEADER = ("model", "method", "options", "units", "seed", "background")
# These tell how a result came about, and may differ while it holds.
_INCIDENTAL = ("cached", "diagnostics")
_ABSENT = object()


@dataclass(frozen=True)
class Verdict:
    """True if the result holds. Each of `differences` names a value, as saved and as it is now."""

    differences: list[str]

    def __bool__(self) -> bool:
        return not self.differences


def verify(saved: Any, explain: Callable[[dict[str, Any]], Json]) -> Verdict:
    """`explain` computes a request's result, without the cache."""
    from pydantic import ValidationError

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
            "This result of a job doesn't hold its rows. Explain the same rows again to compare."
        )
    replayed = explain(dict(saved["request"]))
    found = [text for key in _HEADER for text in _differences(key, saved[key], replayed[key], 0)]
    found += _in_explanations(
        saved["explanations"], replayed["explanations"], page.get("offset", 0)
    )
    if not is_part:  # a page's importances are those of its whole job
        found += _in_summary(saved, replayed)
    return Verdict(found)


def _not_replayable(detail: str) -> InvalidInput:
    return InvalidInput(detail, code="not_replayable")


def _in_explanations(saved: list[Json], replayed: list[Json], offset: int) -> Iterator[str]:
    if len(saved) != len(replayed):
        yield f"explanations: saved {len(saved)}, now {len(replayed)}"
        return
    for before, now in zip(saved, replayed, strict=True):
        where = f"instance {before['instance']}, output {before['output']}"
        entries = now["attributions"]
        largest = max(_largest(entry.get("elements", entry["attribution"])) for entry in entries)
        level = _largest([now["prediction"], now["base_value"]])
        tolerance = _OF_LARGEST_VALUE * largest + _OF_PREDICTION * level
        now = {**now, "instance": now["instance"] + offset}
        yield from _differences(where, _by_name(before), _by_name(now), tolerance)


def _in_summary(saved: Json, replayed: Json) -> Iterator[str]:
    def named(result: Json) -> dict[str, Json]:
        return {
            entry["feature"] + (f" for {entry['output']}" if entry["output"] else ""): entry
            for entry in result["importances"]
        }

    tolerance = _OF_LARGEST_VALUE * _largest([e["importance"] for e in replayed["importances"]])
    yield from _differences("importances", named(saved), named(replayed), tolerance)
    yield from _differences("details", saved["details"], replayed["details"], tolerance)


def _by_name(explanation: Json) -> Json:
    """Rounding may swap attributions that are all but equal. The order of reasons must hold."""
    reasons = enumerate(explanation.get("reasons") or (), start=1)
    entries = explanation["attributions"]
    return {
        **{key: value for key, value in explanation.items() if key not in _INCIDENTAL},
        "attributions": {entry["feature"]: entry for entry in entries},
        "number of attributions": len(entries),
        "reasons": {str(rank): reason for rank, reason in reasons},
    }


def _differences(where: str, saved: Any, now: Any, tolerance: float) -> Iterator[str]:
    if isinstance(saved, list) and isinstance(now, list) and len(saved) == len(now):
        saved, now = dict(enumerate(saved)), dict(enumerate(now))
    if isinstance(saved, Mapping) and isinstance(now, Mapping):
        # A field that only the replay has was added by a later release.
        is_record = not where.endswith(("attributions", "reasons", "importances"))
        for key in saved if is_record else {**saved, **now}:
            allowed = 0 if key == "value" else tolerance  # an input isn't computed
            pair = saved.get(key, _ABSENT), now.get(key, _ABSENT)
            yield from _differences(f"{where}, {key}", *pair, allowed)
    elif saved != now and not _is_close(saved, now, tolerance):
        yield f"{where}: saved {_shown(saved)}, now {_shown(now)}"


def _is_close(saved: Any, now: Any, tolerance: float) -> bool:
    return type(saved) in (int, float) and type(now) is float and abs(saved - now) <= tolerance


def _largest(numbers: Any) -> float:
    if isinstance(numbers, list):
        return max(map(_largest, numbers), default=0.0)
    return abs(numbers or 0.0)


def _shown(value: Any) -> str:
    return "absent" if value is _ABSENT else repr(value)[:120]
