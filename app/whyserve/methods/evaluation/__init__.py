"""The methods that judge a model on many rows. `monitoring` runs the same sums over the log."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictInt, StrictStr

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.periods import PERIOD_HELP, PERIOD_PATTERN
from whyserve.methods.evaluation.fairness import Fairness
from whyserve.methods.evaluation.groups import Grouping
from whyserve.methods.evaluation.observed import observe
from whyserve.methods.evaluation.performance import Performance
from whyserve.methods.importance.metrics import no_labels
from whyserve.methods.named import needs_features
from whyserve.methods.usual import USUAL_METHODS, explained, row_cost
from whyserve.model.method import Context, Measured, Method, Options, Scope
from whyserve.model.profile import Profile
from whyserve.model.ranking import NO_QUERY_COLUMN
from whyserve.model.target import Target
from whyserve.results.totals import MAX_COHORTS

_Value = StrictStr | bool | int | float
_Names = StrictStr | Annotated[list[StrictStr], Field(max_length=20)]
_TRAINING_ROWS = (
    "These are the stored rows, which may be training rows. A model scores too well on those, so "
    "post held-out rows with their labels, or record traffic and its outcomes."
)


class GroupedOptions(Options):
    by: _Names | None = Field(
        None, description="A column or attribute, or several. Default: each of `attributes`."
    )
    bins: (
        Annotated[StrictInt, Field(ge=2, le=MAX_COHORTS)]
        | Annotated[list[float], Field(min_length=1, max_length=MAX_COHORTS - 2)]
        | None
    ) = Field(
        None,
        description="For a number: how many bins of equal size, or where each bin after the first "
        "starts. Default: four, if it has more than ten values.",
    )

    def names(self, profile: Profile) -> list[str]:
        by = profile.attributes if self.by is None else self.by
        return [by] if isinstance(by, str) else list(dict.fromkeys(by))

    def groupings(self, profile: Profile) -> list[Grouping]:
        return [Grouping(profile.schema, name, self.bins) for name in self.names(profile)]


class FairnessOptions(GroupedOptions):
    reference: _Value | dict[str, _Value] | None = Field(
        None,
        description="The group that the others are compared with, or one for each attribute. "
        "Default: the largest.",
    )
    favorable: Literal["above", "below"] | None = Field(
        None, description="The side of the threshold that people want. Default: not `adverse`."
    )


class PerformanceOptions(GroupedOptions):
    by: _Names | None = Field(
        [], description="A column or attribute, or several, to give each cohort's metrics too."
    )
    every: str | None = Field(
        None,
        pattern=PERIOD_PATTERN,
        description=f"For rows with times. {PERIOD_HELP} Default: one that suits their span.",
    )


class FairnessMethod(Method[FairnessOptions]):
    name = "fairness"
    summary = (
        "How groups fare beside each other, which features make the gap, and which are proxies."
    )
    result_kind = "disparities"
    options = FairnessOptions
    delegates = USUAL_METHODS
    checks_probes = True

    def unsupported_reason(self, scope: Scope, options: FairnessOptions) -> str | None:
        if options.names(scope.profile):
            return None
        return "it needs groups: register `attributes`, or name a column in the option `by`"

    def resolve(self, scope: Scope, options: FairnessOptions, has_labels: bool) -> FairnessOptions:
        return options.model_copy(update={"by": options.by or options.names(scope.profile)})

    def attributes(self, profile: Profile, options: FairnessOptions) -> list[str]:
        return options.names(profile)

    def cost(self, scope: Scope, options: FairnessOptions) -> float:
        return 2 + (0 if needs_features(scope) else row_cost(scope))

    def measure(
        self,
        context: Context,
        options: FairnessOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Measured:
        context, rows = context.unpack(instances)
        target = fairness_target(_target(context, outputs))
        sums = Fairness(target, context, options.groupings(context.profile))
        for block in observe(context, target, rows, labels):
            if needs_features(context):  # whose parts differ from row to row, and can't be averaged
                sums.add(block)
                continue
            pieces = explained(context, block.values, np.array([target.output]))
            sums.add(replace(block, explained=np.concatenate([each for _, each in pieces])))
        return _on_stored_rows(sums.result(options.reference, options.favorable), context, rows)


class PerformanceMethod(Method[PerformanceOptions]):
    name = "performance"
    summary = (
        "How well the model matches the labels, with intervals: overall, by period and cohort."
    )
    result_kind = "performance"
    options = PerformanceOptions
    needs_labels = True

    def unsupported_reason(self, scope: Scope, options: PerformanceOptions) -> str | None:
        if scope.profile.ranking and not scope.profile.query_column:
            return NO_QUERY_COLUMN
        return super().unsupported_reason(scope, options)

    def resolve(
        self, scope: Scope, options: PerformanceOptions, has_labels: bool
    ) -> PerformanceOptions:
        if not has_labels:
            raise no_labels(self.name, "or send outcomes for the recorded rows")
        return options

    def attributes(self, profile: Profile, options: PerformanceOptions) -> list[str]:
        return options.names(profile)

    def needs_queries(self, options: PerformanceOptions) -> bool:
        return True

    def cost(self, scope: Scope, options: PerformanceOptions) -> float:
        return 2

    def measure(
        self,
        context: Context,
        options: PerformanceOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Measured:
        context, rows = context.unpack(instances)
        if options.every and not (context.metadata and "time" in context.metadata[0]):
            raise InvalidInput.at(["options", "every"], "give the rows' `times`, or `time_column`")
        target = _target(context, outputs)
        sums = Performance(target, options.groupings(context.profile), options.every)
        for block in observe(context, target, rows, labels):
            sums.add(block)
        return _on_stored_rows(sums.result(), context, rows)


def fairness_target(target: Target) -> Target:
    if target.output is None:
        raise InvalidInput.at(
            ["outputs"], "name the class that groups are compared on, or register a decision"
        )
    return target


def _target(context: Context, outputs: Any) -> Target:
    if outputs is not None and len(outputs) > 1:
        raise InvalidInput.at(["outputs"], "this method takes one output at a time")
    return Target.of(context.profile, None if outputs is None else int(outputs[0]))


def _on_stored_rows(found: Measured, context: Context, rows: Floats) -> Measured:
    has_labels = found.details.get("rows_with_outcomes", True)
    is_stored = has_labels and np.array_equal(rows, context.sample, equal_nan=True)
    return replace(found, warnings=[*found.warnings, *[_TRAINING_ROWS] * bool(is_stored)])
