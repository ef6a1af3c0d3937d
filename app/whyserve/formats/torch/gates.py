"""Find a SENet's weights in the graph, their activation, and the field that each one scales."""

from dataclasses import replace

import numpy as np
import torch

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, Unsupported
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState
from whyserve.formats.torch.program import Node, Program, Ref
from whyserve.formats.torch.runner import Runner
from whyserve.gradients.rules import names
from whyserve.model.spec import Spec

_SENET_GATE = "whyserve.nn._Gate"
_RESHAPING = names(
    "view reshape _unsafe_view unsqueeze squeeze flatten unflatten expand expand_as view_as slice "
    "contiguous clone alias dropout to repeat"
)
_PROBED_ROWS = 64


def find_gates(runner: Runner, sample: Floats, spec: Spec) -> FormatState:
    """The gates' settings, or the reason that there are none. A bad `gates` spec is refused."""
    try:
        return _find(runner, sample, spec)
    except Unsupported as unsupported:
        if spec.gates:
            raise InvalidInput.at(["gates"], str(unsupported)) from None
        return {"reason": str(unsupported)}


def _find(runner: Runner, sample: Floats, spec: Spec) -> FormatState:
    program = runner.function
    if not isinstance(program, Program):
        raise Unsupported(
            "gates are read from the graph, and torch.export gave none for this model"
        )
    module = _module(program, spec)
    gate = _output_of(program, module)
    count = replace(runner, function=program.until(gate))(sample[:2]).shape[1]
    fields = spec.gates.fields if spec.gates else None
    if fields is None:
        fields = _trace_fields(runner, program, gate, count, sample)
    if len(fields) != count or len(set(fields)) != count:
        raise Unsupported(
            f"{module!r} gives {count} weights, so `gates.fields` needs {count} different names"
        )
    activation = _activation(program, gate)
    return {"module": module, "node": gate, "activation": activation, "fields": fields}


def _module(program: Program, spec: Spec) -> str:
    kinds = {path: kind for node in program.nodes.values() for _, path, kind in node.modules}
    senets = [path for path, kind in kinds.items() if kind == _SENET_GATE]
    if spec.gates:
        named = spec.gates.module
        if named not in kinds:
            raise Unsupported(
                f"no submodule {named!r} runs; these do: {', '.join(list(kinds)[:60])}"
            )
        return f"{named}.gate" if f"{named}.gate" in senets else named
    if len(senets) > 1:
        raise Unsupported(f"the model has several gates ({', '.join(senets)}); name one in `gates`")
    if not senets:
        raise Unsupported(
            "the model has no whyserve.nn.SENet layer; for any other gate, register the model "
            "with the `gates` spec"
        )
    return senets[0]


def _output_of(program: Program, module: str) -> int:
    calls = {
        at: call
        for at, node in program.nodes.items()
        for call, path, _ in node.modules
        if path == module
    }
    if len(set(calls.values())) > 1:
        raise Unsupported(
            f"{module!r} runs more than once for a row, so it has no one set of weights"
        )
    return max(calls)


def _before_reshaping(program: Program, at: int) -> int:
    while (node := program.nodes.get(at)) and node.name in _RESHAPING:
        at = node.reads[0]
    return at


def _activation(program: Program, gate: int) -> str:
    node = program.nodes.get(_before_reshaping(program, gate))
    if node is None:
        return "other"
    if node.name in ("sigmoid", "relu"):
        return node.name
    doubles = node.name == "mul" and 2 in [_number(program, value) for value in node.args]
    if doubles and any(_activation(program, read) == "sigmoid" for read in node.reads):
        return "2sigmoid"
    return "other"


def _number(program: Program, value: object) -> object:
    if isinstance(value, Ref) and 0 <= value.at - program.inputs < len(program.weights):
        weight = program.weights[value.at - program.inputs]
        return weight.item() if weight.numel() == 1 else None
    return value


def _scaled(program: Program, gate: int) -> int | None:
    """The place in the program of the tensor that the gate's weights multiply."""

    def is_gate(at: int) -> bool:
        return _before_reshaping(program, at) == _before_reshaping(program, gate)

    products: list[Node] = [node for node in program.nodes.values() if node.name == "mul"]
    for node in products:
        if len(node.reads) == 2 and sum(map(is_gate, node.reads)) == 1:
            return next(read for read in node.reads if not is_gate(read))
    return None


def _trace_fields(
    runner: Runner, program: Program, gate: int, count: int, sample: Floats
) -> list[str]:
    """Change one column at a time, and see which of the gated fields changes."""
    unclear = Unsupported(
        f"it is not clear which column each of the gate's {count} weights scales; "
        "name them in `gates.fields`"
    )
    scaled, schema = _scaled(program, gate), runner.schema
    if scaled is None or schema.tensor_shape:
        raise unclear
    start = program.until(scaled)

    def by_field(*inputs: torch.Tensor) -> list[torch.Tensor]:
        (value,) = start(*inputs)
        if value.ndim < 2 or value.shape[1] != count:
            raise unclear
        return [value]

    read, rows = replace(runner, function=by_field), sample[:_PROBED_ROWS]
    before = read(rows)
    members: list[list[str]] = [[] for _ in range(count)]
    for at, name in enumerate(schema.names):
        changed = rows.copy()
        changed[:, at] = np.resize(np.unique(sample[:, at])[::-1], len(rows))
        moved = ~np.isclose(read(changed), before, rtol=0, atol=0, equal_nan=True)
        for field in np.flatnonzero(moved.reshape(len(rows), count, -1).any(axis=(0, 2))):
            members[field].append(name)
    fields = [_field_name(columns, schema) for columns in members]
    if not all(fields) or len(set(fields)) < count:
        raise unclear
    return fields


def _field_name(columns: list[str], schema: Schema) -> str:
    groups = (name for name, members in schema.groups.items() if set(members) == set(columns))
    return next(groups, " + ".join(columns))
