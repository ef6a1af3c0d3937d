from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from whyserve.core.periods import Period, parse_time, short_moment

NOON = pd.Timestamp("2026-10-03T12:00:00Z")


@pytest.mark.parametrize(
    "given",
    [
        "2026-10-03T12:00:00Z",
        "2026-10-03 12:00",
        "2026-10-03 12:00:00 UTC",
        "2026-10-03T14:00:00+02:00",
        "2026-10-03T14:00:00 02:00",
        "2026-10-03T12:00:00.000000001Z",
        datetime(2026, 10, 3, 12),
        NOON.tz_convert("Asia/Tokyo"),
        *(NOON.value // 10**digits for digits in (0, 3, 6, 9)),
        str(NOON.value // 10**9),
    ],
)
def test_every_spelling_of_a_time(given):
    assert parse_time(given) == NOON.value // 1000


@pytest.mark.parametrize("given", ["03/10/2026", "", None, 20261003, True, pd.NaT, float("nan")])
def test_what_is_no_time_is_refused(given):
    with pytest.raises(ValueError, match="ISO 8601"):
        parse_time(given)


@pytest.mark.parametrize(
    ("text", "pandas"), [("1h", "h"), ("1d", "D"), ("1w", "W"), ("1mo", "M"), ("3mo", "Q")]
)
def test_periods_are_the_calendars(text, pandas):
    times = np.random.default_rng(0).integers(-(10**14), 2 * 10**15, 200)
    theirs = pd.to_datetime(times, unit="us").to_period(pandas)
    for ours, expected in (Period(text).start_of, theirs), (Period(text).end_of, theirs + 1):
        assert ours(times).tolist() == expected.start_time.as_unit("us").asi8.tolist()
        assert ours(int(times[0])) == ours(times)[0]
    assert short_moment(parse_time(date(2026, 10, 3))) == "2026-10-03"
