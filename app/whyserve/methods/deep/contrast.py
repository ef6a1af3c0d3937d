"""Run a rule over every pair of a row and a reference, a bounded number of pairs at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from whyserve.core.arrays import Floats, Ints, chunks
from whyserve.core.method import Context
from whyserve.games.background import encoded_background
from whyserve.gradients.graph.network import INPUT, Array, Graph, Trace
from whyserve.gradients.graph.sweep import credit, rescale

Rule = Callable[[Graph, Trace, Trace, Ints], Array | None]

# Pairs go through in chunks whose widest layer stays in the processor's cache, but not so few
# that matrix products lose their speed.
_CACHED_VALUES = 100_000
_FEWEST_PAIRS = 128
_KEPT_PASSES = 4  # a background's activations are kept up to this many times what a pass holds


def graph_of(context: Context) -> Graph:
    assert context.model.network is not None
    return context.model.network.graphs[context.units]


def contributions(rule: Rule, graph: Graph, now: Trace, then: Trace, outputs: Ints) -> Floats:
    return credit(rule(graph, now, then, outputs), now.values[INPUT] - then.values[INPUT])


def over_background(context: Context, encoded: Floats, outputs: Ints) -> Floats:
    """DeepSHAP, shape (rows, outputs, encoded columns). Only the backward pass runs per pair."""
    graph = graph_of(context)
    totals = np.zeros((*outputs.shape, graph.width))
    for block in chunks(len(encoded), graph.most_rows):
        rows = graph.run(encoded[block, None])
        for then in background_traces(context):
            step = max(1, _pairs_at_once(graph) // then.values[INPUT].shape[1])
            for part in chunks(block.stop - block.start, step):
                now = rows.rows(part)
                for k, output in enumerate(outputs[block][part].T):
                    totals[block][part, k] += contributions(rescale, graph, now, then, output)
    return totals / len(context.background)


def background_traces(context: Context) -> Iterator[Trace]:
    graph, background = graph_of(context), encoded_background(context)
    for part in chunks(len(background), _pairs_at_once(graph)):

        def run(part: slice = part) -> Trace:
            return graph.run(background[None, part])

        kept = part.stop <= _KEPT_PASSES * graph.most_rows
        yield (
            context.model.prepared(("activations", context.key, part.start), run) if kept else run()
        )


def _pairs_at_once(graph: Graph) -> int:
    return min(graph.most_rows, max(_FEWEST_PAIRS, _CACHED_VALUES // max(graph.sizes)))
