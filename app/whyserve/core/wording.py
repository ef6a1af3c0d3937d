"""Numbers, values and names as short text for people."""

import math
import re
from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]


_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def number(value: float, digits: int = 4, sign: str = "") -> str:
    """At least `digits` significant digits, and an exponent only for extremes."""
    if not 1e-4 <= abs(value) < 1e15:
        text = f"{value + 0.0:{sign if value else ''}.{digits - 1}g}"
    else:
        decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
        text = f"{value:{sign},.{decimals}f}"
        text = text.rstrip("0").rstrip(".") if decimals else text
    return text.replace("-", "−")


def said(value: Any) -> str:
    """Any JSON value. Whole numbers keep every digit, since they are often years or ids."""
    if value is None:
        return "missing"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.15g}" if abs(value) >= 1e5 else f"{value:.6g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {said(member)}" for name, member in value.items())
    if isinstance(value, list):
        return ", ".join(map(said, value))
    return str(value)


def in_full(value: Any) -> str:
    """`said`, but a number has every digit that it takes to type it in again."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else said(value)


def drawable(text: str, limit: int = 120) -> str:
    """One bounded line that an SVG can hold."""
    text = _NOT_IN_XML.sub(" ", text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quoted(name: str) -> str:
    name = drawable(name, 400)
    return f"“{name if len(name) <= 80 else f'{name[:30]}…{name[-49:]}'}”"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"
