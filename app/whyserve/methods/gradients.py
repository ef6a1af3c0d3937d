"""Methods that walk a neural network backwards, through its modality's `GradientView`."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, create_model

from whyserve.core.arrays import Ints, of_outputs
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.gradients.backend import Backend, Contributions, Rule
from whyserve.modalities import modality_of, parse_rows
from whyserve.modalities.differentiable import GradientView
from whyserve.modalities.table.gradients import REFERENCE_LOC, ColumnView
from whyserve.model.method import Attribution, Context, Options, RowMethod, Scope

_VISIBLE_RESIDUAL = 0.01  # as a share of the attributions' total size
_NOT_CONVERGED = (
    "The attributions miss the change in the prediction by more than 1% (see residual). Raise "
    "steps; if that doesn't help, the model jumps along the path, which deeplift can explain."
)
_NOTABLE_DISTANCE = 0.1
_FAR_OFF = (
    "deep_shap was {:.0%} from this model's Shapley values at registration (see shapley_distance). "
    "For those, use kernel_shap."
)
_NOT_MEASURED = (
    "deep_shap only approximates Shapley values, and its distance from them wasn't measured when "
    "this version was registered. Compare with kernel_shap."
)
_RULE = Field(
    "rescale",
    description="`reveal_cancel` treats the terms that raise and lower each activation apart, "
    "which shows inputs that cancel out.",
)


class GradientMethod(RowMethod[Any]):
    """Without a `reference` among its options, its baselines are the background."""

    options = Options

    def __init__(self, view: type[GradientView] = ColumnView) -> None:
        self._view_class, self.needs = view, view.needs

    @abstractmethod
    def attribute(self, backend: Backend, options: Any, outputs: Ints) -> Contributions: ...

    def for_modality(self, modality: Any) -> Self:
        view = modality.gradient_view
        return self if view is self._view_class else type(self)(view)

    def unsupported_reason(self, scope: Scope, options: Any) -> str | None:
        reason = super().unsupported_reason(scope, options)
        return reason or self._view(scope, options).unsupported_reason()

    def resolve(self, scope: Scope, options: Any, has_labels: bool) -> Any:
        _given_row(scope, options)  # a bad row is refused before any work
        return options

    def reference(self, scope: Scope, options: Any) -> str | None:
        return self._view(scope, options).reference()

    def values_per_output(self, scope: Scope, options: Any) -> int:
        return self._view(scope, options).values_per_output()

    def cost(self, scope: Scope, options: Any) -> float:
        return self._view(scope, options).deeplift_cost()

    def explain(
        self, context: Context, options: Any, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        view, parts, start = self._view(context, options), [], 0
        for each in view.split(context, rows, outputs.shape[1], _given_row(context, options)):
            count = len(each.predictions)
            wanted, start = outputs[start : start + count], start + count
            values, base_value, warnings = self.attribute(each.backend, options, wanted)
            prediction, exact = of_outputs(each.predictions, wanted), np.zeros(count, dtype=bool)
            found = Attribution(
                values, prediction, base_value, exact, warnings=[[*warnings]] * count
            )
            if each.baseline:
                modality = modality_of(context.profile.schema)
                found.details["reference"] = modality.show(each.baseline)[0]
            parts.append(each.pool(found))
        return Attribution.concat(parts) if len(parts) > 1 else parts[0]

    def _view(self, scope: Scope, options: Any) -> GradientView:
        reference = vars(options).get("reference")
        return self._view_class(scope, "row" if isinstance(reference, list | dict) else reference)


def _given_row(scope: Scope, options: Any) -> Batch | None:
    """The `reference`, if it is written out as an instance."""
    if not isinstance(row := vars(options).get("reference"), list | dict):
        return None
    try:
        return parse_rows(scope.profile.schema, [row], REFERENCE_LOC)
    except InvalidInput as error:  # there is one row, so its number says nothing
        faults = [fault | {"loc": [*REFERENCE_LOC, *fault["loc"][3:]]} for fault in error.errors]
        raise InvalidInput.of(faults) from None


class DeepShap(GradientMethod):
    name = "deep_shap"
    summary = "DeepLIFT averaged over the background: a fast approximation of Shapley values."

    def prepare(self, context: Context) -> None:
        if self.needs:  # a graph keeps its background's activations
            row, output = Batch(context.background[:1]), np.zeros((1, 1), dtype=np.intp)
            self.explain(context, Options(), row, output)

    def attribute(self, backend: Backend, options: Any, outputs: Ints) -> Contributions:
        return backend.deeplift(outputs)

    def explain(
        self, context: Context, options: Any, instances: Batch, outputs: Ints
    ) -> Attribution:
        found = super().explain(context, options, instances, outputs)
        distance = context.profile.shapley_distance(context.units)
        doubts = [_NOT_MEASURED] * (distance is None)
        if distance and distance > _NOTABLE_DISTANCE:
            doubts = [_FAR_OFF.format(distance)]
        return replace(
            found,
            warnings=[own + doubts for own in found.warnings],
            diagnostics=[[{"shapley_distance": distance}] * outputs.shape[1]] * len(outputs),
        )


class DeepLift(GradientMethod):
    name = "deeplift"
    summary = "Shares out a network's change from one reference, by Rescale or RevealCancel."

    def __init__(self, view: type[GradientView] = ColumnView) -> None:
        super().__init__(view)
        self.options = view.options
        if view.has_reveal_cancel:
            self.options = create_model(
                "DeepLiftOptions", __base__=view.options, rule=(Rule, _RULE)
            )

    def attribute(self, backend: Backend, options: Any, outputs: Ints) -> Contributions:
        return backend.deeplift(outputs, vars(options).get("rule", "rescale"))


class IntegratedGradients(GradientMethod):
    name = "integrated_gradients"
    summary = "A network's gradient, integrated along the straight path from a reference."
    adds_up = False

    def __init__(self, view: type[GradientView] = ColumnView) -> None:
        super().__init__(view)
        steps = Field(view.default_steps, ge=1, le=10_000, description="Points on the path.")
        name = "IntegratedGradientsOptions"
        self.options = create_model(name, __base__=view.options, steps=(int, steps))

    def cost(self, scope: Scope, options: Any) -> float:
        return 3.0 * int(options.steps)

    def attribute(self, backend: Backend, options: Any, outputs: Ints) -> Contributions:
        return backend.integrated_gradients(outputs, options.steps)

    def explain(
        self, context: Context, options: Any, instances: Batch, outputs: Ints
    ) -> Attribution:
        found = super().explain(context, options, instances, outputs)
        assert found.base_value is not None
        residual = found.prediction - found.base_value - found.values.sum(axis=2)
        sizes = np.abs(found.values).sum(axis=2) if found.sizes is None else found.sizes
        rounding = 1e-5 * np.maximum(np.abs(found.prediction), np.abs(found.base_value))
        missed = (np.abs(residual) > _VISIBLE_RESIDUAL * sizes + rounding).tolist()
        rows = zip(found.warnings, missed, strict=True)
        return replace(
            found,
            warnings=[warnings + [_NOT_CONVERGED] * any(row) for warnings, row in rows],
            diagnostics=[[{"converged": not miss} for miss in row] for row in missed],
        )


class GradCam(GradientMethod):
    name = "grad_cam"
    summary = "A coarse map of where an image network's last features speak for an output."
    revision = 2

    def __init__(self, view: type[GradientView] = ColumnView) -> None:
        super().__init__(view)
        self.needs = None

    def unsupported_reason(self, scope: Scope, options: Any) -> str | None:
        if not self._view_class.has_grid:
            return "it needs an image"
        return super().unsupported_reason(scope, options)

    def reference(self, scope: Scope, options: Any) -> str:
        return "nothing"

    def cost(self, scope: Scope, options: Any) -> float:
        return 6.0

    def attribute(self, backend: Backend, options: Any, outputs: Ints) -> Contributions:
        return backend.grad_cam(outputs)
