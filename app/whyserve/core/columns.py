"""One raw column: how its values become floats, and how they come back."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import orjson

from whyserve.core import cells
from whyserve.core.arrays import Floats
from whyserve.core.batch import NO_TEXTS, Texts, text_code
from whyserve.core.cached import cached_property
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd

Kind = Literal["number", "integer", "boolean", "text", "texts", "datetime", "tensor", "image"]

LARGEST_EXACT_INTEGER = 2**53
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
MAX_TEXT_LENGTH = 100_000
MAX_TEXTS_LENGTH = 1_000_000  # of a list of texts, together


@dataclass(frozen=True)
class Column:
    """A value's canonical form is one float, with NaN for missing.

    Numbers are themselves (rounded, in a float32 column), booleans are 0 and 1, datetimes
    are microseconds since 1970, and a text is its place in `categories`, or else its `text_code`.
    A duration is a number of seconds, and an interval is a text. A tensor column takes one
    float per element. An image is the `text_code` of its file in base64, and a list of `texts`
    that of its JSON.
    """

    name: str
    kind: Kind
    dtype: str  # as pandas spells it; the model gets the column back in this type
    categories: tuple[Any, ...] | None = None  # texts, or the numbers of a number-coded column
    ordered: bool = False
    open_ended: bool = False  # free text or ids: `categories` holds only the commonest
    timezone: str | None = None
    shape: tuple[int, ...] = ()
    free_text: bool = False
    # The model doesn't read it, so any value is parsed to 0 and shown as null. The model is given
    # a constant ("blank"), or a column that raises an error if it is read after all ("sealed").
    unread: Literal["blank", "sealed"] | None = None

    def as_unread(self, how: Literal["blank", "sealed"]) -> Column:
        """The column without any of its values."""
        is_text = self.kind == "text"
        return replace(
            self,
            dtype="object" if self.is_interval else self.dtype,
            categories=("",) if is_text else None,
            open_ended=is_text,
            unread=how,
        )

    @property
    def discrete(self) -> bool:
        """Whether the floats are labels, with no order or distance."""
        return self.kind in ("boolean", "image", "texts") or self.categories is not None

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The canonical float of each category."""
        categories = self.categories or ()
        if self.kind == "text":
            return {text: float(code) for code, text in enumerate(categories)}
        return {number: float(number) for number in categories}

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "integer") and not self.unread

    @cached_property
    def is_float32(self) -> bool:
        return self.dtype.lower() == "float32"

    @cached_property
    def is_duration(self) -> bool:
        return self.dtype.startswith(("timedelta", "duration"))

    @cached_property
    def is_interval(self) -> bool:
        return self.dtype.startswith(("interval[", "category[interval["))

    @cached_property
    def _keeps_floats(self) -> bool:
        return self.kind == "number" and not (self.is_float32 or self.unread)

    def parse(self, value: Any, texts: dict[int, str]) -> float:
        """The canonical float of one value. A ValueError says what was expected.

        An out-of-vocabulary text is added to `texts`, under its code.
        """
        if type(value) is float and self._keeps_floats and value - value == 0:  # the usual case
            return value + 0.0
        if self.unread:
            return 0.0
        if isinstance(value, np.generic):
            value = value.item()
        if value is None:
            return math.nan
        if self.kind == "text":
            return self._parse_text(value, texts)
        if self.kind == "texts":
            return _parse_texts(value, texts)
        if self.kind == "datetime":
            return self._parse_datetime(value)
        if self.kind == "boolean":
            if isinstance(value, bool | int | float) and value in (0, 1):
                return float(value) + 0.0
            raise ValueError(f"expected true, false or null, got {_shown(value)}")
        return self._parse_number(value)

    def canonical(self, numbers: Floats) -> Floats:
        """Equal rows must have equal bytes: one NaN, one zero, and the column's precision."""
        if self.is_float32:
            numbers = numbers.astype(np.float32).astype(np.float64)
        return np.where(np.isnan(numbers), np.nan, numbers + 0.0)

    def _parse_number(self, value: Any) -> float:
        if isinstance(value, float):
            if not math.isfinite(value):
                raise ValueError(f"expected a finite number, got {value}; null means missing")
        elif isinstance(value, Decimal):
            return self._parse_number(float(value))
        elif self.is_duration and isinstance(value, str | timedelta):
            return cells.seconds_in(value)
        elif not isinstance(value, int) or isinstance(value, bool):
            raise ValueError(f"expected a number or null, got {_shown(value)}")
        elif self.kind == "integer" and abs(value) > LARGEST_EXACT_INTEGER:
            raise ValueError("whole numbers past 2^53 lose digits; make this column text")
        if self.is_float32:
            if abs(value) > LARGEST_FLOAT32:
                raise ValueError("the number is too large for this float32 column")
            value = np.float32(value)
        return float(value) + 0.0  # adding zero turns -0.0 into 0.0

    def _parse_text(self, value: Any, texts: dict[int, str]) -> float:
        if self.is_interval and isinstance(value, str | pd.Interval) and value not in self.codes:
            value = str(cells.interval_of(str(value), self.dtype))
        if not isinstance(value, str):
            if type(value) is int and str(value) in self.codes:
                return self.codes[str(value)]
            raise ValueError(f"expected text or null, got {_shown(value)}")
        if (known := self.codes.get(value)) is not None:
            return known
        if len(value) > MAX_TEXT_LENGTH:
            raise ValueError(f"text is limited to {MAX_TEXT_LENGTH:,} characters")
        code = text_code(value)
        texts[code] = value
        return float(code)

    def _parse_datetime(self, value: Any) -> float:
        expected = f"expected an ISO 8601 date such as 2024-03-31, got {_shown(value)}"
        if not isinstance(value, str | date) or value in ("", "now", "today"):
            raise ValueError(expected)
        moment = pd.to_datetime(value, format="ISO8601", errors="coerce")
        if pd.isna(moment):
            raise ValueError(expected)
        if moment.tzinfo is None and self.timezone:
            moment = moment.tz_localize(self.timezone)
        elif moment.tzinfo is not None and not self.timezone:
            raise ValueError("this column has no time zone, so leave the offset out")
        return float(moment.as_unit("us").asm8.astype(np.int64))

    def display(self, value: float, texts: Texts = NO_TEXTS) -> Any:
        """The JSON value that parses back to a canonical float. `texts` has any negative code."""
        if self.unread or math.isnan(value):
            return None
        if self.kind == "image":
            return {"b64": texts[int(value)]}
        if self.kind == "texts":
            return orjson.loads(texts[int(value)])
        if self.kind == "text":
            code = int(value)
            return (self.categories or ())[code] if code >= 0 else texts[code]
        if self.kind == "boolean":
            return bool(value)
        if self.kind == "datetime":
            moment = pd.Timestamp(int(value), unit="us", tz=self.timezone)
            return moment.isoformat().removesuffix("T00:00:00")
        if self.kind == "integer" and value.is_integer() and abs(value) <= LARGEST_EXACT_INTEGER:
            return int(value)
        return _shortest(np.float32(value)) if self.is_float32 else value

    def display_all(self, values: Floats, texts: Texts) -> list[Any]:
        """`display` for a vector, working out each distinct value once."""
        if self.is_float32 and not self.unread:
            return list(_shortest(values.astype(np.float32)))
        if self._keeps_floats:
            shown: Any = values.astype(object)
            shown[np.isnan(values)] = None
        else:
            distinct, positions = np.unique(values, return_inverse=True)
            each = (self.display(value, texts) for value in distinct.tolist())
            shown = np.fromiter(each, object, len(distinct))[positions]
        cells: list[Any] = shown.tolist()
        return cells

    def to_series(self, values: Floats, texts: Texts = NO_TEXTS) -> pd.Series[Any]:
        """Canonical floats in the type that the model was trained on."""
        return pd.Series(self.to_cells(values, texts))

    def to_cells(self, values: Floats, texts: Texts) -> Any:
        """`to_series`, but as a bare array where that keeps the type. A Series is slow to make."""
        if self.dtype in ("float64", "float32") and self.kind == "number" and not self.unread:
            return values.astype(self.dtype)
        if self.unread:
            return self._withheld(len(values))
        missing = np.isnan(values)
        if self.kind == "datetime":
            return self._to_datetimes(values, missing)
        if self.dtype == "decimal":
            return cells.to_decimals(values)
        if self.is_duration:
            return cells.to_durations(values, self.dtype)
        if self.is_interval:
            return cells.to_intervals(
                pd.Series(self._to_labels(values, missing, texts)), self.dtype
            )
        if self.kind == "text" or self.dtype == "category":
            return self._to_labels(values, missing, texts)
        if self.kind == "boolean" and (self.dtype != "bool" or missing.any()):
            flags = values.astype(bool).astype(object)
            flags[missing] = np.nan
            return pd.Series(flags, dtype=object if self.dtype == "bool" else self.dtype)
        if self.kind == "integer" and not self._fits_dtype(values, missing):
            return values.copy()
        dtype: Any = pd.api.types.pandas_dtype(self.dtype)
        return (values if isinstance(dtype, np.dtype) else pd.Series(values)).astype(dtype)

    def _withheld(self, count: int) -> Any:
        from whyserve.core.sealed import SealedArray

        def refuse() -> None:
            raise InvalidInput(
                f"The model reads {self.name!r} for these rows. It never did at registration, so "
                "that column is withheld. Register it again with the column in `keep_columns`.",
                code="model_refused_input",
            )

        constant = replace(self, unread=None).to_series(np.zeros(count))
        return SealedArray(constant.array, refuse) if self.unread == "sealed" else constant

    def _fits_dtype(self, values: Floats, missing: Any) -> bool:
        """A cast must never truncate a fraction, wrap around or fill a missing value."""
        dtype = pd.api.types.pandas_dtype(self.dtype)
        if isinstance(dtype, np.dtype) and missing.any():
            return False
        present = values[~missing]
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))  # type: ignore[type-var]
        within = (present >= limits.min) & (present < limits.max + 1.0)
        return bool((within & (present == np.trunc(present))).all())

    def _to_labels(self, values: Floats, missing: Any, texts: Texts) -> Any:
        distinct, positions = np.unique(values, return_inverse=True)
        labels = np.array([self.display(v, texts) for v in distinct.tolist()], dtype=object)
        if self.dtype == "category" or self.is_interval:
            new = [label for label in labels if label is not None and label not in self.codes]
            categories = pd.Index([*(self.categories or ()), *new])
            codes = categories.get_indexer(pd.Index(labels))[positions]
            return pd.Categorical.from_codes(codes, categories, self.ordered)
        shown = labels[positions]
        shown[missing] = np.nan  # scikit-learn's imputers don't take None for missing
        container: Any = pd.Series if self.dtype == "object" else pd.array
        return container(shown, dtype=self.dtype)

    def _to_datetimes(self, values: Floats, missing: Any) -> pd.Series[Any]:
        stamps = np.where(missing, 0, values).astype(np.int64).view("datetime64[us]")
        stamps[missing] = np.datetime64("NaT")
        moments = pd.Series(stamps)
        if self.timezone:
            moments = moments.dt.tz_localize("UTC").dt.tz_convert(self.timezone)
        if self.dtype == "date":
            return moments.dt.date
        return moments.astype(pd.api.types.pandas_dtype(self.dtype))


def _parse_texts(value: Any, texts: dict[int, str]) -> float:
    if not isinstance(value, list | tuple | np.ndarray):
        raise ValueError(f"expected a list of texts, got {_shown(value)}")
    for each in value:
        if not isinstance(each, str):
            raise ValueError(f"expected a list of texts, but it holds {_shown(each)}")
    if sum(map(len, value)) + len(value) > MAX_TEXTS_LENGTH:
        raise ValueError(f"together they are limited to {MAX_TEXTS_LENGTH:,} characters")
    try:
        joined = orjson.dumps([*map(str, value)]).decode()
    except TypeError:
        raise ValueError("a text holds half of a surrogate pair") from None
    texts[code := text_code(joined)] = joined
    return float(code)


def _shortest(float32: Any) -> Any:
    """A number or a vector as Python's, in the fewest digits that float32 needs. NaN is None."""
    return orjson.loads(orjson.dumps(float32, option=orjson.OPT_SERIALIZE_NUMPY))


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return repr(value[:40]) if isinstance(value, str) else str(value)[:40]
