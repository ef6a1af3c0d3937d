"""Compare a saved part of a result with its replay."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

# Float32 models round differently from batch to batch, and from processor to processor.
_OF_LARGEST_VALUE = 1e-5
_OF_PREDICTION = 1e-6

ABSENT = object()


class ByName(dict[str, Any]):
    """Entries under their names. Unlike a new field, a name that only the replay has differs."""


@dataclass(frozen=True)
class Verbatim:
    """An input, which isn't computed, so that no rounding excuses a change."""

    value: Any


def differences(where: str, saved: Any, now: Any, tolerance: float) -> Iterator[str]:
    if isinstance(saved, Verbatim) or isinstance(now, Verbatim):
        saved, now, tolerance = _plain(saved), _plain(now), 0
    if isinstance(saved, list) and isinstance(now, list) and len(saved) == len(now):
        saved, now = dict(enumerate(saved)), dict(enumerate(now))
    if isinstance(saved, Mapping) and isinstance(now, Mapping):
        # A field that only the replay has was added by a later release.
        for key in {**saved, **now} if isinstance(saved, ByName) else saved:
            pair = saved.get(key, ABSENT), now.get(key, ABSENT)
            yield from differences(f"{where}, {key}", *pair, tolerance)
    elif saved != now and not _is_close(saved, now, tolerance):
        yield f"{where}: saved {_shown(saved)}, now {_shown(now)}"


def with_verbatim(entry: Mapping[str, Any], *inputs: str) -> dict[str, Any]:
    return {key: Verbatim(value) if key in inputs else value for key, value in entry.items()}


def rounding_of(values: Any, predictions: Any = None) -> float:
    """How far rounding may move computed values, beside predictions of this size."""
    return _OF_LARGEST_VALUE * _largest(values) + _OF_PREDICTION * _largest(predictions)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    return value.value if isinstance(value, Verbatim) else value


def _is_close(saved: Any, now: Any, tolerance: float) -> bool:
    return type(saved) in (int, float) and type(now) is float and abs(saved - now) <= tolerance


def _largest(numbers: Any) -> float:
    if isinstance(numbers, list):
        return max(map(_largest, numbers), default=0.0)
    return abs(numbers or 0.0)


def _shown(value: Any) -> str:
    return "absent" if value is ABSENT else repr(_plain(value))[:120]
