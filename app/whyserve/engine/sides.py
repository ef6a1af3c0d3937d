"""Which of a feature's texts is true of a value: that depends on its side of the median."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.model.deciding import adverse_side, decision_scores
from whyserve.model.method import Context
from whyserve.model.ranges import TrainingRanges
from whyserve.model.spec import ReasonSpec
from whyserve.results.reasons import TextName

_ROWS, _SLOW_ROWS, _POINTS = 32, 2, 16  # of a curve of partial dependence; points on each side
_BOTH = frozenset({"low", "high"})


@dataclass(frozen=True)
class _Split:
    position: int
    middle: float
    low: TextName  # the text for a value below `middle`
    high: TextName


@dataclass(frozen=True)
class Sides:
    """For each column whose wording depends on the side: where it splits, and each side's text."""

    splits: dict[str, _Split]
    is_label: list[bool]  # by position: whether a negative value is an out-of-vocabulary text

    @property
    def nbytes(self) -> int:
        return 200 * len(self.splits) + 8 * len(self.is_label)

    @classmethod
    def of(cls, context: Context, wording: dict[str, ReasonSpec]) -> Sides:
        def build() -> Sides:
            columns = context.profile.schema.columns
            found = {
                column.name: _split(context, at, wording[column.name])
                for at, column in enumerate(columns)
                if column.name in wording and column.kind not in ("tensor", "image")
            }
            splits = {name: split for name, split in found.items() if split}
            return cls(splits, [column.kind == "text" for column in columns])

        return context.model.prepared(("sides", context.key), build)

    def texts(self, row: Floats) -> dict[str, TextName]:
        """The text of each of those columns, for a canonical row."""
        found: dict[str, TextName] = {}
        for name, split in self.splits.items():
            value = row[split.position]
            is_known = value >= 0 or not self.is_label[split.position]
            found[name] = "neutral"
            if is_known and value != split.middle:
                found[name] = split.low if value < split.middle else split.high
        return found


def _split(context: Context, position: int, spec: ReasonSpec) -> _Split | None:
    """None where `text` can't be untrue of a value, as for a category that it quotes."""
    profile, column = context.profile, context.profile.schema.columns[position]
    seen = profile.seen or TrainingRanges.of(profile.schema, context.sample)
    ends = np.array([seen.low[position], seen.high[position]], dtype=float)
    values = _present(np.concatenate([context.sample[:, position], ends]))
    if not (len(values) and (spec.text or spec.high or spec.low)):
        return None
    is_yes_or_no = bool(np.isin(values, ends).all())
    if column.discrete:
        is_yes_or_no &= len(column.categories or ()) <= 2 and not column.open_ended
        if not is_yes_or_no or "{value" in (spec.text or ""):
            return None
    if is_yes_or_no and (column.discrete or ends[1] - ends[0] == 1):
        middle = float(ends.mean())  # the median would be one of the two values
    else:
        background = _present(context.background[:, position])
        middle = float(np.median(background if len(background) else values))

    said = None if column.discrete else spec.side_said
    sides = frozenset({said}) if said else _BOTH
    if profile.decision and spec.text:
        usual = _adverse_sides(context, position, values, middle)
        # Where risk is U-shaped, only the text's own words can tell which side it is about.
        sides = sides & usual if said or usual != _BOTH else frozenset()
    low: TextName = "low" if spec.low else "text" if "low" in sides else "neutral"
    high: TextName = "high" if spec.high else "text" if "high" in sides else "neutral"
    return _Split(position, middle, low, high)


def _adverse_sides(
    context: Context, position: int, values: Floats, middle: float
) -> frozenset[str]:
    """The side of `middle` on which the score is more adverse, or both if it is U-shaped."""
    parts = [values[values < middle], values[values > middle], values[values == middle]]
    shares = np.array([len(part) for part in parts]) / len(values)
    ranks = (np.arange(_POINTS) + 0.5) / _POINTS
    # With no value on one side, as against a background of one extreme row, the rest stand in.
    points = [
        np.quantile(part if len(part) else values, ranks, method="inverted_cdf")
        for part in parts[:2]
    ]
    if not context.profile.schema.columns[position].discrete:
        points = [np.minimum(points[0], middle), np.maximum(points[1], middle)]
    nearest = values[np.abs(values - middle).argmin()]
    rows = context.sample[: _SLOW_ROWS if context.is_slow else _ROWS]
    moved = np.tile(rows, (2 * _POINTS + 1, 1))
    moved[:, position] = np.concatenate([*points, [nearest]]).repeat(len(rows))
    try:
        scores = np.reshape(decision_scores(context, Batch(moved)), (-1, len(rows)))
    except InvalidInput:  # the model refuses such mixes
        return _BOTH
    curve = scores.mean(axis=1) * (1 if adverse_side(context) == "above" else -1)
    by_side = curve[:-1].reshape(2, _POINTS)
    means = by_side.mean(axis=1)
    level = max(shares @ [*means, curve[-1]], curve[-1])
    harms = shares[:2] * np.maximum(by_side - level, 0).mean(axis=1)
    if means[0] == means[1] or harms.min() > harms.max() / 2:
        return _BOTH
    return frozenset({"low" if means[0] > means[1] else "high"})


def _present(values: Floats) -> Floats:
    return values[~np.isnan(values)]
