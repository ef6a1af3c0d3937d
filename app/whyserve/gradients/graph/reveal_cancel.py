"""The RevealCancel rule, which keeps apart the terms that raise and lower an activation's input.

A node's change Δ is Δ⁺ + Δ⁻, and its mass is Δ⁺ − Δ⁻. Linear steps carry the mass by their
absolute weights, and it has multipliers of its own beside those of Δ. Any other step, and each
input of a layer of weights, starts afresh with the mass |Δ|, as in Shrikumar et al. (2017).
"""

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.gradients.graph.backward import Multipliers, pairs_of, seeded
from whyserve.gradients.graph.network import INPUT, Activations, Graph
from whyserve.gradients.graph.step import Array, Elementwise, LinearStep, StepValues


class RevealCancel:
    """Called like `backward.rescale`, on the graph that it was made for."""

    def __init__(self, graph: Graph) -> None:
        linear = ((n, step) for n, step in graph.steps.items() if isinstance(step, LinearStep))
        self._absolute = {node: step.absolute() for node, step in linear}

    def __call__(
        self, graph: Graph, at_input: Activations, at_baseline: Activations, outputs: Ints
    ) -> Array | None:
        changes = {
            node: value - at_baseline.values[node] for node, value in at_input.values.items()
        }
        masses = self._masses(graph, changes)
        of_change, of_mass = (
            seeded(graph, at_input, at_baseline, outputs),
            Multipliers(at_input, pairs_of(at_input, at_baseline)),
        )

        def settle(node: int) -> None:
            if (multipliers := of_mass.pop(node)) is not None:
                of_change.add(node, multipliers * np.sign(changes[node]))

        for node, step in reversed(graph.steps.items()):
            if not isinstance(step, LinearStep):
                settle(node)
            elif (heavy := of_mass.pop(node)) is not None:
                pulled = self._absolute[node].transpose(heavy)
                if step.has_weights:
                    of_change.add(step.sources[0], pulled[0] * np.sign(changes[step.sources[0]]))
                else:
                    of_mass.add_sources(step, pulled)
            if (multipliers := of_change.pop(node)) is None:
                continue
            ends = at_input.of_step(node, step), at_baseline.of_step(node, step)
            if isinstance(step, Elementwise) and step.is_activation:
                (source,) = step.sources
                up, down = _split_secants(step, *ends, (changes[source] + masses[source]) / 2)
                of_change.add(source, multipliers * (up + down) / 2)
                of_mass.add(source, multipliers * (up - down) / 2)
            else:
                of_change.add_sources(step, step.backward(multipliers, *ends))
        settle(INPUT)
        return of_change.pop(INPUT)

    def _masses(self, graph: Graph, changes: dict[int, Array]) -> dict[int, Array]:
        masses = {INPUT: np.abs(changes[INPUT])}
        for node, step in graph.steps.items():
            if not isinstance(step, LinearStep) or not step.sources:
                masses[node] = np.abs(changes[node])
            elif step.has_weights:
                masses[node] = self._absolute[node].forward(np.abs(changes[step.sources[0]]))
            else:
                masses[node] = self._absolute[node].forward(*(masses[s] for s in step.sources))
        return masses


def _split_secants(
    curve: Elementwise, at_input: StepValues, at_baseline: StepValues, rise: Array
) -> tuple[Array, Array]:
    """The multipliers of Δ⁺ and Δ⁻: each one's mean effect, before and after the other."""
    raised, lowered = (
        curve.values_at(at_baseline.inputs[0] + rise),
        curve.values_at(at_input.inputs[0] - rise),
    )
    up = 0.5 * curve.secant(raised, at_baseline) + 0.5 * curve.secant(at_input, lowered)
    down = 0.5 * curve.secant(lowered, at_baseline) + 0.5 * curve.secant(at_input, raised)
    return up, down


def rescaled_operations(graph: Graph) -> list[str]:
    """The model's non-linear operations that are not activations."""
    return sorted(
        {
            step.operation.partition(" (in ")[0]
            for step in graph.steps.values()
            if not (isinstance(step, LinearStep) or step.discrete)
            and not (isinstance(step, Elementwise) and step.is_activation)
        }
        - {""}
    )
