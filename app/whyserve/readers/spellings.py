"""The ways to write numbers, booleans and dates. What a parser can't read is missing."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from whyserve.core.heavy import pa, pc, pd

Parser = Callable[["pd.Series[str]"], "pd.Series[Any]"]

_SPACES = " \u00a0\u202f'’"  # between thousands
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－", "0123456789.,+-")
_BOOLEANS = {"true": True, "false": False}
_FLAGS = {"1": True, "0": False, "1.0": True, "0.0": False, "1,0": True, "0,0": False}
_FLAGS |= {"yes": True, "no": False, "y": True, "n": False, "t": True, "f": False}

_ISO_TIME = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_DATE_PART = r"(?:\d{1,4}|[A-Za-z]{3,9})"
_DATE_AND_TIME = rf"^({_DATE_PART}(?:[-./, ]{{1,2}}{_DATE_PART}){{2}})(?:[T, ]+(\d.*))?$"
_TIMES = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p", "%I:%M%p")
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_ORDERED_DATES = {"dmy": ["%d %m %Y"], "mdy": ["%m %d %Y"], "ymd": []}
_SHORT_DATES = {
    "dmy": ["%d %m %y", "%d %b %y"],
    "mdy": ["%m %d %y", "%d %b %y"],
    "ymd": ["%y %m %d", "%y %b %d"],
}


def booleans(texts: pd.Series[str], *, expected: bool) -> pd.Series:
    """Parse true and false, and also 0, 1, yes and no where booleans are `expected`."""
    words = _BOOLEANS | _FLAGS if expected else _BOOLEANS
    lowered = texts.str.lower()
    return lowered[lowered.isin(words)].astype(object).map(words).reindex(texts.index)


def numbers(texts: pd.Series[str], *, decimal: str) -> pd.Series:
    thousands = f"[{_SPACES}{',' if decimal == '.' else '.'}]"
    mark = re.escape(decimal)
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+)(?:{mark}\d*)?|{mark}\d+"
    pattern = rf"^[-+−]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"
    cells = pa.array(texts)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pa.array(texts.str.translate(_FULL_WIDTH))
    cells = pc.if_else(pc.match_substring_regex(cells, pattern), cells, None)
    if pc.any(pc.match_substring_regex(cells, f"{thousands}|[,+−]")).as_py():
        cells = pc.replace_substring_regex(cells, rf"{thousands}|\+", "")
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")
    whole = pc.all(pc.match_substring_regex(cells, r"^-?\d{1,18}$"), skip_nulls=False).as_py()
    values = cells.cast(pa.int64() if whole else pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), index=texts.index)


def dates(texts: pd.Series[str], *, order: str, expected: bool) -> pd.Series:
    """Parse dates. Two-digit years count only if `expected`, since 1.2.10 may be a version."""
    moments = pd.Series(pd.NaT, index=texts.index, dtype="datetime64[us]")
    iso = texts.str.fullmatch(rf"\d{{4}}-\d\d-\d\d(?:{_ISO_TIME})?")
    moments[iso] = _parse(texts[iso], ["ISO8601"])
    others = texts[~iso & texts.str.match(_DATE_AND_TIME)]
    if len(others):
        parts = others.str.extract(_DATE_AND_TIME)
        formats = [*_PLAIN_DATES, *_ORDERED_DATES[order], *(_SHORT_DATES[order] * expected)]
        days = _parse(parts[0].str.replace(r"[-./, ]+", " ", regex=True), formats)
        times = _parse(parts[1].fillna("0:00"), _TIMES)
        moments[others.index] = days + (times - times.dt.normalize())
    return moments


def zoned_dates(texts: pd.Series[str]) -> pd.Series:
    """Parse ISO 8601 with an offset. Mixed offsets, as around daylight saving, become UTC."""
    offset = r" ?(?:Z|[-+]\d\d(?::?\d\d)?)"
    zoned = texts[texts.str.fullmatch(rf"\d{{4}}-\d\d-\d\d{_ISO_TIME}{offset}")]
    mixed = zoned.str.replace(f"^.*{_ISO_TIME}", "", regex=True).nunique() > 1
    return pd.to_datetime(zoned, format="ISO8601", errors="coerce", utc=mixed).reindex(texts.index)


def _parse(texts: pd.Series[str], formats: Sequence[str]) -> pd.Series:
    """Each text by the first format that fits it."""
    moments = pd.Series(pd.NaT, index=texts.index, dtype="datetime64[us]")
    for spelling in formats:
        if (left := moments.isna()).any():
            parsed = pd.to_datetime(texts[left], format=spelling, errors="coerce")
            moments[left] = parsed.dt.as_unit("us")
    return moments
