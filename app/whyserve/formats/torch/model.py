"""A stored torch model."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, Unsupported
from whyserve.core.model import Model, Units
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState
from whyserve.formats.graph.units import in_units
from whyserve.formats.pickling import load_object
from whyserve.formats.scores import ScoreMeaning, Unusable
from whyserve.formats.torch.device import device, rows_at_once
from whyserve.formats.torch.feed import Argument, tensors
from whyserve.formats.torch.lowering.tracer import Tracer
from whyserve.formats.torch.modules import Positional, converted, scores_of, tensors_in
from whyserve.formats.torch.program import GRAPH, Program
from whyserve.formats.torch.runner import LARGEST_TENSOR_BYTES, Function, Runner
from whyserve.gradients.graph.builder import Builder
from whyserve.gradients.graph.network import Network
from whyserve.gradients.graph.symbols import Symbol
from whyserve.structure.gates import Gates

EXPORTED, PICKLED, SCRIPTED = "model.pt2", "module.pkl", "script.pt"
RANGES = "ranges.npy"  # each column's lowest and highest value in the sample
_MOST_SUSPECTS = 100


class TorchModel(Model):
    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        feed = [Argument(**argument) for argument in settings["feed"]]
        function = _load_function(folder, settings, feed)
        self._run = Runner(function, feed, schema, settings["least_rows"], settings["most_rows"])
        # Its graph for DeepLIFT is traced from the CPU's copy.
        self.placed = self._run if device().type == "cpu" else _placed(folder, settings, self._run)
        self._scale, self._settings = ScoreMeaning.from_json(settings["scale"]), settings
        self._lowest, self._highest = np.load(folder / RANGES)
        scale = self._scale
        super().__init__(schema, scale.task, scale.outputs, scale.units, scale.classes)

    def predict(self, rows: Floats, units: Units) -> Floats:
        try:
            return self._scale.convert(self.placed(rows), units)
        except Unusable as fault:
            raise InvalidInput(f"The model answered with {fault}.") from None
        except (IndexError, RuntimeError):
            self._blame_ids(rows)
            raise

    def forward(self, batch: torch.Tensor, units: Units) -> torch.Tensor:
        return converted(self._scale, self.placed.forward(batch), units)

    def parse_network(self) -> Network:
        if reason := self._settings.get("no_graph"):
            raise Unsupported(reason)
        run, width = self._run, self.schema.width
        single = all(argument.dtype == "float32" for argument in run.feed)
        builder = Builder(width, np.float32 if single else np.float64)
        program = run.function if isinstance(run.function, Program) else None
        tracer = Tracer(builder, program.weights if program else [])
        # Where the model needs two rows, both stand for the same one.
        example = np.tile(np.nan_to_num(self._highest), (run.least_rows, 1))
        numbers = np.tile(builder.inputs, (run.least_rows, 1))
        whole = np.zeros(width, dtype=bool)
        with torch.inference_mode(False):
            inputs = tensors(run.feed, self.schema, example)
            for argument, tensor in zip(run.feed, inputs, strict=True):
                tracer.write(tensor, Symbol(builder, argument.of(numbers)))
                whole[argument.of(numbers)] |= argument.is_whole
            with tracer.recording():
                results = program(*inputs, caller=tracer.call) if program else run.function(*inputs)
                scores = scores_of(results, run.least_rows)
        first = Symbol(builder, builder.inputs).lift(tracer.read(scores))[0]
        outputs = {units: in_units(first, self._scale, units).elements for units in self.units}
        return builder.network(outputs, whole)

    def parse_gates(self) -> Gates:
        found, program = self._settings["gates"], self._run.function
        if "reason" in found:
            raise Unsupported(found["reason"])
        assert isinstance(program, Program)
        weights = replace(self._run, function=program.until(found["node"]))
        return Gates(found["module"], found["activation"], tuple(found["fields"]), weights)

    def _blame_ids(self, rows: Floats) -> None:
        """torch says that an index is out of range, but not which."""
        ids = self.network.ids if self.network else False
        outside = ids & ~((rows >= self._lowest) & (rows <= self._highest))
        for row, at in np.argwhere(outside)[:_MOST_SUSPECTS]:
            alone = np.nan_to_num(self._highest)
            alone[at] = rows[row, at]
            try:
                self._run(alone[None])
            except (IndexError, RuntimeError):
                raise InvalidInput(
                    f"The model has no embedding for the id {rows[row, at]:.15g} in "
                    f"{self.schema.column_at(at).name!r}, where its data has ids from "
                    f"{self._lowest[at]:.15g} to {self._highest[at]:.15g}.",
                    code="model_refused_input",
                ) from None


def _placed(folder: Path, settings: FormatState, run: Runner) -> Runner:
    function: Any = run.function
    if settings["file"] == EXPORTED:
        from torch.export.passes import move_to_device_pass

        function = exported_function(
            move_to_device_pass(torch.export.load(folder / EXPORTED), device())
        )
    else:
        function = (
            function.on(device())
            if isinstance(function, Program)
            else deepcopy(function).to(device())
        )
    most = rows_at_once(run.most_rows, LARGEST_TENSOR_BYTES / run.most_rows)
    return replace(run, function=function, most_rows=most, device=device())


def _load_function(folder: Path, settings: FormatState, feed: list[Argument]) -> Function:
    file = settings["file"]
    if file == GRAPH:
        return Program.load(folder)
    if file == EXPORTED:
        return exported_function(torch.export.load(folder / file))
    module = torch.jit.load(folder / file) if file == SCRIPTED else load_object(folder / file)
    return Positional(module, [argument.name for argument in feed], settings["passing"])


def exported_function(exported: Any) -> Function:
    """An exported program as a function of its tensors, with other arguments as exported."""
    module = exported.module()
    specs = zip(
        exported.graph.find_nodes(op="placeholder"),
        exported.graph_signature.input_specs,
        strict=True,
    )
    examples = [node.meta.get("val") for node, spec in specs if spec.kind.name == "USER_INPUT"]

    def function(*inputs: torch.Tensor) -> list[torch.Tensor]:
        given = iter(inputs)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in examples]
        args, kwargs = pytree.tree_unflatten(leaves, exported.call_spec.in_spec)
        return tensors_in(module(*args, **kwargs))

    return function
