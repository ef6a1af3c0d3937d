"""The gradient methods for many rows and baselines of a graph, a bounded number at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from whyserve.core.arrays import Floats, Ints, chunks, of_outputs
from whyserve.gradients.backend import Backend, Contributions, Rule, integrate
from whyserve.gradients.graph.backward import credit, path_gradients, rescale
from whyserve.gradients.graph.network import INPUT, Activations, Graph
from whyserve.gradients.graph.reveal_cancel import RevealCancel, rescaled_operations

_KEPT_PASSES = 4  # baselines' activations are kept up to this many times what a pass holds
_NOT_REVEALED = "RevealCancel covers activations. These keep their usual rule: {}."

# For a chunk of rows and baselines, and an output of each row: the sum over those baselines.
_Summed = Callable[[Activations, Activations, Ints], Floats]


@dataclass(frozen=True, eq=False)
class GraphBackend(Backend):
    """Each row and each baseline is run forward once. Only the backward pass runs for each pair."""

    graph: Graph
    inputs: Floats  # (rows, width)
    baselines: Floats  # (1, baselines, width) if the rows share them, or else (rows, 1, width)
    base_values: Floats  # (1 or rows, outputs): the model's own mean prediction for the baselines
    # A cache for shared baselines' activations: `keep(first baseline, compute)`.
    keep: Callable[[int, Callable[[], Activations]], Activations] | None = None

    def deeplift(self, outputs: Ints, rule: Rule = "rescale") -> Contributions:
        graph = self.graph
        multipliers = rescale if rule == "rescale" else RevealCancel(graph)

        def summed(at_input: Activations, at_baseline: Activations, output: Ints) -> Floats:
            change = at_input.values[INPUT] - at_baseline.values[INPUT]
            return credit(multipliers(graph, at_input, at_baseline, output), change)

        found = self._over_pairs(outputs, summed, 1)
        if rule == "reveal_cancel" and (others := rescaled_operations(graph)):
            return found._replace(warnings=[_NOT_REVEALED.format(", ".join(others))])
        return found

    def integrated_gradients(self, outputs: Ints, steps: int) -> Contributions:
        graph = self.graph

        def summed(at_input: Activations, at_baseline: Activations, output: Ints) -> Floats:
            change = at_input.values[INPUT] - at_baseline.values[INPUT]

            def weighted_sum(points: Floats, weights: Floats) -> Floats:
                gradients = path_gradients(graph, at_input, at_baseline, output, points)
                return credit(gradients, change * weights[:, None])

            return integrate(weighted_sum, steps, max(1, graph.most_rows // len(output)))

        assert self.baselines.shape[1] == 1  # that axis holds the path's points
        return self._over_pairs(outputs, summed, steps)

    def _over_pairs(self, outputs: Ints, summed: _Summed, passes: int) -> Contributions:
        """`passes` is how many backward passes `summed` makes for each pair."""
        totals = np.zeros((*outputs.shape, self.graph.width))
        with np.errstate(all="ignore"):
            for block in chunks(len(outputs), self.graph.most_rows):
                at_inputs = self.graph.run(self.inputs[block, None])
                for at_baselines in self._at_baselines(block):
                    row_passes = passes * at_baselines.values[INPUT].shape[1]
                    step = max(1, self.graph.pairs_at_once // row_passes)
                    for part in chunks(block.stop - block.start, step):
                        ends = at_inputs.rows(part), at_baselines.rows(part)
                        for k, output in enumerate(outputs[block][part].T):
                            totals[block][part, k] += summed(*ends, output)
        base_value = of_outputs(self.base_values, outputs)
        return Contributions(totals / self.baselines.shape[1], base_value)

    def _at_baselines(self, rows: slice) -> Iterator[Activations]:
        baselines = self.baselines if len(self.baselines) == 1 else self.baselines[rows]
        for part in chunks(baselines.shape[1], self.graph.pairs_at_once):
            run = partial(self.graph.run, baselines[:, part])
            fits = part.stop <= _KEPT_PASSES * self.graph.most_rows
            yield self.keep(part.start, run) if self.keep and fits else run()
