"""A stored torch model."""

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, Unsupported
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.graph.units import in_units
from whyserve.formats.pickling import load_object
from whyserve.formats.scores import ScoreMeaning, Unusable
from whyserve.formats.torch.device import CPU, device, rows_at_once
from whyserve.formats.torch.feed import Argument, tensors
from whyserve.formats.torch.ids import UnknownId
from whyserve.formats.torch.lowering.tracer import Tracer
from whyserve.formats.torch.modules import Positional, converted, copy_to, scores_of, tensors_in
from whyserve.formats.torch.program import GRAPH, Program
from whyserve.formats.torch.runner import LARGEST_TENSOR_BYTES, Function, Runner
from whyserve.gradients.graph.builder import Builder
from whyserve.gradients.graph.network import Network
from whyserve.gradients.graph.symbols import Symbol
from whyserve.model.predictor import Predictor
from whyserve.structure.gates import Gates

EXPORTED, PICKLED, SCRIPTED = "model.pt2", "module.pkl", "script.pt"
RANGES = "ranges.npy"  # each column's lowest and highest value in the sample


class TorchModel(Predictor):
    """`placed` runs it on the `--device`."""

    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        # The graph for DeepLIFT is traced from a copy on the CPU.
        self._run = self.placed = _load_runner(folder, schema, settings, CPU)
        if device() != CPU:
            self.placed = _load_runner(folder, schema, settings, device())
        self._scale, self._settings = ScoreMeaning.from_json(settings["scale"]), settings
        self._lowest, self._highest = np.load(folder / RANGES)
        scale = self._scale
        super().__init__(schema, scale.task, scale.outputs, scale.units, scale.classes)

    def predict(self, batch: Batch, units: Units) -> Floats:
        try:
            return self._scale.convert(self.placed(batch.values), units)
        except Unusable as fault:
            raise InvalidInput(f"The model answered with {fault}.") from None
        except UnknownId as fault:
            raise self._with_column(fault, batch.values) from None

    def forward(self, batch: torch.Tensor, units: Units) -> torch.Tensor:
        """Predictions with their gradients, (rows, outputs), for a model that takes one tensor."""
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

    def _with_column(self, fault: UnknownId, rows: Floats) -> InvalidInput:
        """An unknown id's error with the column that the id comes from, found by bisection."""

        def fault_of(tried: Floats) -> UnknownId | None:
            try:
                self.placed(tried)
            except UnknownId as found:
                return found
            return None

        while len(rows) > 1:
            first, second = np.array_split(rows, 2)
            rows = first if fault_of(first) else second
        suspects = np.flatnonzero(~((rows >= self._lowest) & (rows <= self._highest)))

        def keeping(count: int) -> UnknownId | None:
            """The error with only the first few values left outside their training ranges."""
            tried = rows.copy()
            tried[0, suspects[count:]] = np.nan_to_num(self._highest[suspects[count:]])
            return fault_of(tried)

        count = bisect_left(range(len(suspects)), True, key=lambda few: bool(keeping(few)))
        if not count:  # no one value is to blame
            return fault
        at, unknown = suspects[count - 1], (keeping(count) or fault).id
        computed = "" if rows[0, at] == unknown else f", which it computes from {rows[0, at]:.15g}"
        return InvalidInput(
            f"The model has no embedding for the id {unknown}{computed} in "
            f"{self.schema.column_at(at).name!r}, where its data goes from "
            f"{self._lowest[at]:.15g} to {self._highest[at]:.15g}.",
            code=fault.code,
        )


def _load_runner(folder: Path, schema: Schema, settings: FormatState, on: torch.device) -> Runner:
    """The stored model, with all its tensors on a device."""
    feed, file = [Argument(**argument) for argument in settings["feed"]], settings["file"]
    function: Function
    if file == GRAPH:
        function = Program.load(folder, on)
    elif file == EXPORTED:
        from torch.export.passes import move_to_device_pass

        exported = torch.export.load(folder / file)
        function = exported_function(exported if on == CPU else move_to_device_pass(exported, on))
    else:
        module = torch.jit.load(folder / file) if file == SCRIPTED else load_object(folder / file)
        module = module if on == CPU else copy_to(module, on)
        function = Positional(module, [argument.name for argument in feed], settings["passing"])
    most = settings["most_rows"]
    most = most if on == CPU else rows_at_once(most, LARGEST_TENSOR_BYTES / most)
    return Runner(function, feed, schema, settings["least_rows"], most, on)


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
