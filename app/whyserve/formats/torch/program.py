"""An exported graph as plain data: ATen operations in JSON, and weights in an npz file.

It needs neither the model's class nor torch's compiler, whose import takes seconds, and torch
keeps ATen operations compatible from release to release.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from whyserve.formats.torch.device import CPU

GRAPH, WEIGHTS = "graph.json", "weights.npz"
_PYTHON = "operator."

Caller = Callable[[Callable[..., Any], str, Any, Any], Any]


class Ref(NamedTuple):
    """An earlier value. Inputs come first, then weights, then the result of each node."""

    at: int


@dataclass(frozen=True, eq=False)
class Node:
    """One call, whose arguments hold a `Ref` in place of each tensor."""

    operation: str  # such as "aten.linear.default" or "operator.getitem"
    args: list[Any]
    kwargs: dict[str, Any]
    modules: Sequence[tuple[str, str, str]] = ()  # call, path and class, outermost first

    @property
    def name(self) -> str:
        return self.operation.split(".")[1].rstrip("_")

    @property
    def label(self) -> str:
        path = self.modules[-1][1] if self.modules else ""
        return f"{self.name} (in {path})" if path else self.name

    @property
    def reads(self) -> list[int]:
        return list(_refs([*self.args, *self.kwargs.values()]))

    def function(self) -> Callable[..., Any]:
        if self.operation.startswith(_PYTHON):
            return getattr(operator, self.operation.removeprefix(_PYTHON))
        return operator.attrgetter(self.operation)(torch.ops)


class Program:
    """Calls in order, on `inputs` tensors. `outputs` are places, as in a `Ref`."""

    def __init__(
        self, inputs: int, weights: list[torch.Tensor], nodes: list[Node], outputs: list[int]
    ) -> None:
        self.inputs, self.weights, self.outputs = inputs, weights, outputs
        self.nodes = dict(enumerate(nodes, inputs + len(weights)))
        last_use = {read: at for at, node in self.nodes.items() for read in (at, *node.reads)}
        spent: dict[int, list[int]] = {at: [] for at in self.nodes}
        for read, at in last_use.items():
            spent[at].append(read)
        self._plan = [(at, node, node.function(), spent[at]) for at, node in self.nodes.items()]

    def __call__(self, *inputs: torch.Tensor, caller: Caller | None = None) -> list[Any]:
        return self.values(inputs, self.outputs, caller)

    def values(
        self, inputs: Sequence[torch.Tensor], wanted: Sequence[int], caller: Caller | None = None
    ) -> list[Any]:
        """The values at the wanted places. `caller(function, label, args, kwargs)` makes calls."""
        values: list[Any] = [*inputs, *self.weights]
        for _, node, function, spent in self._plan:
            args = _filled(node.args, values)
            kwargs = {name: _filled(value, values) for name, value in node.kwargs.items()}
            if caller:
                values.append(caller(function, node.label, args, kwargs))
            else:
                values.append(function(*args, **kwargs))
            for at in spent:
                if at not in wanted:
                    values[at] = None
        return [values[at] for at in wanted]

    def until(self, last: int) -> Program:
        """The program cut off at one place, whose value no later operation can then overwrite."""
        nodes = [node for at, node in self.nodes.items() if at <= last]
        return Program(self.inputs, self.weights, nodes, [last])

    def save(self, folder: Path) -> None:
        nodes = [
            [node.operation, _encode(node.args), _encode(list(node.kwargs.items())), node.modules]
            for node in self.nodes.values()
        ]
        graph = json.dumps({"inputs": self.inputs, "nodes": nodes, "outputs": self.outputs})
        np.savez(folder / WEIGHTS, *(weight.numpy() for weight in self.weights))
        (folder / GRAPH).write_text(graph, "utf-8")

    @classmethod
    def load(cls, folder: Path, device: torch.device = CPU) -> Program:
        """Its weights and constants, and the tensors that it makes, go to `device`."""
        graph = json.loads((folder / GRAPH).read_text("utf-8"))
        with np.load(folder / WEIGHTS) as arrays, torch.inference_mode(False):
            weights = [
                torch.from_numpy(arrays[f"arr_{at}"]).to(device) for at in range(len(arrays))
            ]
        nodes = [
            Node(
                operation,
                _decode(args, device),
                dict(_decode(kwargs, device)),
                [tuple(m) for m in modules],
            )
            for operation, args, kwargs, modules in graph["nodes"]
        ]
        return cls(graph["inputs"], weights, nodes, graph["outputs"])


def _refs(value: Any) -> Iterator[int]:
    if type(value) is Ref:
        yield value.at
    elif type(value) is list:
        for item in value:
            yield from _refs(item)


def _filled(value: Any, values: list[Any]) -> Any:
    if type(value) is Ref:
        return values[value.at]
    return [_filled(item, values) for item in value] if type(value) is list else value


def _encode(value: Any) -> Any:
    if isinstance(value, Ref):
        return {"value": value.at}
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return {"torch": str(value).removeprefix("torch.")}
    return {"device": "cpu"} if isinstance(value, torch.device) else value


def _decode(value: Any, device: torch.device) -> Any:
    if isinstance(value, list):
        return [_decode(item, device) for item in value]
    if not isinstance(value, dict):
        return value
    if "value" in value:
        return Ref(value["value"])
    return getattr(torch, value["torch"]) if "torch" in value else device
