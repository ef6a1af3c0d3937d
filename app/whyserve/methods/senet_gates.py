"""The weight that a SENet gives each field of a row."""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, of_outputs
from whyserve.core.batch import Batch
from whyserve.model.method import Attribution, Context, Options, RowMethod, Scope

_NOT_CONTRIBUTIONS = (
    "These are gate weights: they show how much of each field the network passes on, and are "
    "not contributions to the prediction. For those, use deep_shap."
)
_OTHER_ACTIVATION = (
    "The gate module doesn't end in a sigmoid, twice a sigmoid or a ReLU. Check that its output "
    "is what multiplies the fields."
)
_RANGES = {"sigmoid": [0, 1], "2sigmoid": [0, 2], "relu": [0, None]}


class SenetGates(RowMethod[Options]):
    name = "senet_gates"
    summary = "The weight by which a SENet layer scales each field. These are not contributions."
    options = Options
    needs = "gates"
    needs_additive_units = False

    def reference(self, scope: Scope, options: Options) -> str:
        return "nothing"

    def cost(self, scope: Scope, options: Options) -> float:
        return 2.0

    def explain(
        self, context: Context, options: Options, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        gates = context.model.gates
        assert gates is not None
        predictions = context.model.score_rows(rows, context.units)
        known = gates.activation in _RANGES
        return Attribution(
            values=gates.weights(rows)[:, None].repeat(outputs.shape[1], axis=1),
            prediction=of_outputs(predictions, outputs),
            base_value=None,
            exact=np.zeros(len(rows), dtype=bool),
            warnings=[[_NOT_CONTRIBUTIONS, *([] if known else [_OTHER_ACTIVATION])]] * len(rows),
            details={
                "module": gates.module,
                "activation": gates.activation,
                "range": _RANGES.get(gates.activation),
            },
            features=gates.fields,
        )

    def shares(self, values: Floats) -> dict[str, Bools]:
        return {
            "dropped": values == 0,
            "suppressed": (values != 0) & (values < 1),
            "boosted": values > 1,
        }
