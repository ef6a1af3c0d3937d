"""Times as microseconds since 1970, and the calendar periods that they fall in."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints

SECOND = 10**6
DAY = 86_400 * SECOND
PERIOD_PATTERN = r"^([1-9]\d{0,3})(s|min|m|h|d|w|mo)$"
PERIOD_HELP = "A length such as `15min`, `6h`, `1d`, `1w` or `1mo`. Periods start in UTC."

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"s": SECOND, "m": 60 * SECOND, "min": 60 * SECOND, "h": DAY // 24, "d": DAY, "w": 7 * DAY}
_MONDAY = 4 * DAY  # 1970 began on a Thursday
_EXPECTED = "expected an ISO 8601 date or time, such as 2026-03-31 or 2026-03-31T09:00:00Z"
# A count since 1970 shows its unit by its size, for any time from 1973 to 2286.
_EPOCH_COUNTS = {1e8: SECOND, 1e11: 1_000, 1e14: 1, 1e17: 0.001}


def now() -> int:
    return time.time_ns() // 1000


def moment_of(microseconds: int) -> str:
    return (_EPOCH + microseconds * _MICROSECOND).isoformat(timespec="microseconds")


def short_moment(microseconds: int) -> str:
    """ISO 8601, as a date alone at midnight."""
    text = (_EPOCH + microseconds * _MICROSECOND).isoformat().replace("+00:00", "Z")
    return text.removesuffix("T00:00:00Z")


def parse_time(value: Any) -> int:
    """From a date or time, its ISO 8601 text, or a Unix time. With no zone it is in UTC.

    A ValueError says what was expected.
    """
    if isinstance(value, str) and not re.fullmatch(r"\d{9,19}(\.\d+)?", value.strip()):
        day, mark, clock = value.strip().removesuffix(" UTC").partition("T")
        try:  # in an address, a + that wasn't escaped arrives as a space
            value = datetime.fromisoformat(day + mark + clock.replace(" ", "+"))
        except ValueError:
            raise ValueError(_EXPECTED) from None
    if isinstance(value, date) and value == value:  # pandas' NaT is a date too
        moment = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
    for least, unit in _EPOCH_COUNTS.items() if isinstance(value, str | int | float) else ():
        if least <= float(value) < 100 * least:
            return round(float(value) * unit)
    raise ValueError(_EXPECTED)


@dataclass(frozen=True)
class Period:
    """A length of time, as `PERIOD_PATTERN` has it. Weeks start on Monday."""

    text: str

    def start_of(self, times: Ints | int) -> Any:
        """The start of the period that each time is in."""
        return self._edge(times, 0)

    def end_of(self, times: Ints | int) -> Any:
        return self._edge(times, 1)

    def _edge(self, times: Any, later: int) -> Any:
        found = re.fullmatch(PERIOD_PATTERN, self.text)
        assert found
        count, unit = int(found[1]), found[2]
        if unit != "mo":
            length, origin = count * _UNITS[unit], _MONDAY * (unit == "w")
            return ((times - origin) // length + later) * length + origin
        months = np.asarray(times).astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
        edges = ((months // count + later) * count).astype("datetime64[M]")
        edges = edges.astype("datetime64[us]").astype(np.int64)
        return edges if np.ndim(times) else int(edges)

    @classmethod
    def for_span(cls, microseconds: int) -> Period:
        """One that cuts this much time into a readable number of pieces."""
        days = microseconds / DAY
        return cls("1h" if days < 2 else "1d" if days < 32 else "1w" if days < 120 else "1mo")
