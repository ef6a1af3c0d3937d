"""Exact Shapley values of a weighted sum: each weight times the distance from the mean."""

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.methods.additive import (
    explain_additive,
    explain_additive_pairs,
    mixing_cost,
    prepare_additive,
)
from whyserve.model.method import Attribution, Context, Options, RowMethod, Scope


class LinearShap(RowMethod[Options]):
    name = "linear_shap"
    delegates = ("kernel_shap",)  # for a row that fails the model's probes
    summary = "Exact Shapley values of a linear or generalised linear model, in closed form."
    options = Options
    needs = "linear"

    def unsupported_reason(self, scope: Scope, options: Options) -> str | None:
        return super().unsupported_reason(scope, options) or scope.route.reason

    def cost(self, scope: Scope, options: Options) -> float:
        return mixing_cost(scope) if scope.route.kind == "mixed" else 2.0

    def prepare(self, context: Context) -> None:
        prepare_additive(context)

    def explain_pairs(
        self, context: Context, instances: Batch, rivals: Batch, outputs: Ints
    ) -> Attribution | None:
        return explain_additive_pairs(context, instances, rivals, outputs)

    def explain(
        self, context: Context, options: Options, instances: Batch, outputs: Ints
    ) -> Attribution:
        return explain_additive(*context.unpack(instances), outputs)
