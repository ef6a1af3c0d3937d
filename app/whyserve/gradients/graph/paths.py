"""Integrate the gradient along the straight path from a reference to a row."""

from functools import cache

import numpy as np

from whyserve.core.arrays import Floats, Ints, chunks
from whyserve.gradients.graph.network import INPUT, Array, Graph, LinearStep, Trace
from whyserve.gradients.graph.sweep import credit, seeded


def integrate(graph: Graph, now: Trace, then: Trace, outputs: Ints, steps: int) -> Floats:
    """Nothing lies between two ids, so the path runs straight between their embeddings."""
    straight = _straight_nodes(graph)
    points, weights = _quadrature(steps)
    change = now.values[INPUT] - then.values[INPUT]
    total = np.zeros((len(outputs), graph.width))
    for part in chunks(steps, max(1, graph.most_rows // len(outputs))):
        along = points[part, None]
        given = {node: _between(then.values[node], now.values[node], along) for node in straight}
        path = graph.run(given[INPUT], given=given)
        totals = seeded(graph, path, path, outputs)
        for node, step in reversed(graph.steps.items()):
            if (gradient := totals.pop(node)) is None:
                continue
            if node in straight:
                pulled = step.pull(gradient, now.end(node, step), then.end(node, step))
            else:
                here = path.end(node, step)
                pulled = step.pull(gradient, here, here)
            totals.add_sources(step, pulled)
        total += credit(totals.pop(INPUT), change * weights[part, None])
    return total


def _straight_nodes(graph: Graph) -> set[int]:
    """The input, and the discrete steps with only linear or discrete ones before them."""
    linear, straight = {INPUT}, {INPUT}
    for node, step in graph.steps.items():
        if linear.issuperset(step.sources) and (step.discrete or isinstance(step, LinearStep)):
            linear.add(node)
            if step.discrete:
                straight.add(node)
    return straight


def _between(start: Array, end: Array, along: Floats) -> Array:
    return (start + along * (end - start)).astype(end.dtype)


@cache
def _quadrature(steps: int) -> tuple[Floats, Floats]:
    """Gauss–Legendre on 0 to 1."""
    from scipy.special import roots_legendre

    points, weights = roots_legendre(steps)
    return (points + 1) / 2, weights / 2
