"""Partial dependence (Friedman, 2001), and rows' own curves (Goldstein and others, 2015)."""

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats
from whyserve.methods.effects.axis import Axis
from whyserve.methods.effects.base import Effect, EffectMethod, EffectOptions
from whyserve.methods.effects.curves import Curves, has_plain_trees
from whyserve.model.method import Context, Scope

_POINTS_PER_PREDICTION = 10  # from parsed trees


class DependenceOptions(EffectOptions):
    ice: int = Field(0, ge=0, le=1_000, description="Add the first so many rows' own curves.")


class PartialDependence(EffectMethod[DependenceOptions]):
    name = "partial_dependence"
    summary = "The mean prediction when every row is given each value of a column."
    options = DependenceOptions

    def cost(self, scope: Scope, options: DependenceOptions) -> float:
        return self.points(scope, options) / (
            _POINTS_PER_PREDICTION if has_plain_trees(scope) else 1
        )

    def effects(
        self, context: Context, options: DependenceOptions, rows: Floats, asked: list[list[Axis]]
    ) -> list[Effect]:
        curves = Curves(context)

        def along(some: Floats, axes: list[Axis]) -> list[tuple[Floats, Floats | None]]:
            own = (
                [part for _, part in curves.each(some[: options.ice], axes)] if options.ice else []
            )
            each = [
                np.concatenate([part[at] for part in own]) if own else None
                for at in range(len(axes))
            ]
            return list(zip(curves.means(some, axes), each, strict=True))

        def surface(first: Axis, second: Axis) -> Effect:
            lines, moved = [], rows.copy()
            for point in first.points:
                moved[:, first.position] = point
                lines += along(moved, [second])
            means, each = zip(*lines, strict=True)
            return Effect(
                [first, second], np.array(means), np.stack(each, axis=1) if options.ice else None
            )

        single = list(dict.fromkeys(axes[0] for axes in asked if len(axes) == 1))
        found = dict(zip(single, along(rows, single) if single else (), strict=True))
        return [
            Effect(axes, *found[axes[0]]) if len(axes) == 1 else surface(*axes) for axes in asked
        ]
