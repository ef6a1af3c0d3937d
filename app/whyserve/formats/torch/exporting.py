"""From a module to an exported program, and from that to our plain graph."""

import logging
import operator
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from whyserve.core.errors import Unsupported
from whyserve.formats.torch.program import Node, Program, Ref

_SIZE_HINTS = re.compile(r"aten\.(_assert_tensor_metadata|sym_constrain_range)")


def export(module: torch.nn.Module, example: Sequence[torch.Tensor]) -> ExportedProgram:
    """Export for any batch size. The example is positional arguments, of two rows or more."""
    shapes = (tuple({0: Dim.DYNAMIC} for _ in example),)
    with _quiet(), torch.no_grad():
        return torch.export.export(module, tuple(example), dynamic_shapes=shapes)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence torch.export, which prints pages when it fails though the model may still serve."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(disabled)


def to_program(exported: ExportedProgram, prefix: str = "") -> Program:
    """The exported graph as plain data. `prefix` is the path of the user's module in it."""
    if any(node.op == "get_attr" for node in exported.graph.nodes):
        with _quiet():  # this inlines blocks such as `with torch.no_grad()`
            exported = exported.run_decompositions({})
    signature = exported.graph_signature
    placeholders = dict(
        zip(exported.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
    )
    state = exported.state_dict | exported.constants
    inputs = user_inputs(exported)
    stored = [n for n, spec in placeholders.items() if spec.kind != InputKind.USER_INPUT]
    weights = [state[placeholders[node].target].detach().cpu() for node in stored]
    refs: dict[Any, Any] = {node: node.meta.get("val") for node in placeholders}  # fixed arguments
    refs |= {node: Ref(at) for at, node in enumerate([*inputs, *stored])}
    nodes: list[Node] = []
    for node in exported.graph.nodes:
        if node.op == "call_function" and not _SIZE_HINTS.match(str(node.target)):
            operation = _operation(node.target)
            kwargs = {name: _plain(value, refs) for name, value in node.kwargs.items()}
            refs[node] = Ref(len(inputs) + len(weights) + len(nodes))
            nodes.append(Node(operation, _plain(node.args, refs), kwargs, _modules(node, prefix)))
    results = zip(exported.graph.output_node().args[0], signature.output_specs, strict=True)
    outputs = [
        refs[node].at
        for node, spec in results
        if spec.kind == OutputKind.USER_OUTPUT and isinstance(node, torch.fx.Node)
    ]
    return Program(len(inputs), weights, nodes, outputs)


def user_inputs(exported: ExportedProgram) -> list[torch.fx.Node]:
    """The placeholders of the tensors that a caller passes, as opposed to weights."""
    return [
        node
        for node in exported.graph.find_nodes(op="placeholder")
        if node.name in exported.graph_signature.user_inputs
        and isinstance(node.meta.get("val"), torch.Tensor)
    ]


def _operation(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload) and target.namespace in ("aten", "prims"):
        return str(target)
    name = target.__name__
    if getattr(operator, name, None) is target:
        return f"operator.{name}"
    raise Unsupported(f"there is no attribution rule for the operation {name}")


def _plain(value: Any, refs: dict[Any, Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item, refs) for item in value]
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return refs.get(value) if isinstance(value, torch.fx.Node) else value


def _modules(node: torch.fx.Node, prefix: str) -> list[tuple[str, str, str]]:
    stack = node.meta.get("nn_module_stack") or {}
    return [
        (call, path.removeprefix(prefix), str(kind))
        for call, (path, kind) in stack.items()
        if path and path.startswith(prefix)
    ]
