"""A user's module as a function of plain tensors, and its outputs as a table of scores."""

import copy
import inspect
import io
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from whyserve.core.errors import InvalidInput, describe_exception
from whyserve.core.units import Units
from whyserve.formats.scores import ScoreMeaning
from whyserve.formats.torch.device import CPU
from whyserve.model.spec import Spec

PREFIX = "module."


class Positional(torch.nn.Module):
    """Takes one tensor for each name, and returns the module's tensors as a list."""

    def __init__(self, module: Any, names: Sequence[str], passing: str) -> None:
        super().__init__()
        self.module, self.names, self._passing = module, names, passing

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        named = dict(zip(self.names, tensors, strict=True))
        if self._passing == "dict":
            return tensors_in(self.module(named))
        return tensors_in(
            self.module(**named) if self._passing == "name" else self.module(*tensors)
        )


def tensors_in(result: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]


def passing_of(module: Any, spec: Spec) -> str:
    """How `forward` gets its tensors: as one `dict`, by `name` if it has them, or in `order`."""
    if spec.inputs is None or spec.inputs == "dict":
        return spec.inputs or "order"
    forward = module.forward
    if isinstance(module, torch.jit.ScriptModule):
        known = {argument.name for argument in forward.schema.arguments}
        return "name" if spec.inputs.keys() <= known else "order"
    parameters = inspect.signature(forward).parameters
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    takes_only_names = takes_any and len(parameters) == 1
    return "name" if spec.inputs.keys() <= parameters.keys() or takes_only_names else "order"


def private_copy(module: Any) -> Any:
    """A copy in eval mode on the CPU, out of any wrapper for compiling or for several devices."""
    while True:
        if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
            module = module.module
        elif "_orig_mod" in module._modules:
            module = module._orig_mod
        else:
            break
    try:
        copied = copy_to(module, CPU).eval()
    except Exception as error:
        raise InvalidInput(f"The model can't be copied. {describe_exception(error)}") from error
    return copied if float_type(copied) == "float64" else copied.float()


def copy_to(module: Any, device: torch.device) -> Any:
    """A copy with all its tensors on a device. `Module.to` moves only parameters and buffers."""
    if isinstance(module, torch.jit.ScriptModule):
        torch.jit.save(module, file := io.BytesIO())
        return torch.jit.load(io.BytesIO(file.getvalue()), map_location=device)
    attributes = (value for part in module.modules() for value in vars(part).values())
    devices = {id(value): device for value in attributes if isinstance(value, torch.device)}
    with _CopyingTo(device):
        copied = copy.deepcopy(module, devices)
    return copied.to(device)


class _CopyingTo(TorchFunctionMode):
    """Makes `deepcopy` put each plain tensor on a device, wherever in an object it lies."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].detach().to(self._device, copy=True)  # it may still hold its history
        return func(*args, **kwargs or {})


def float_type(module: Any) -> str:
    doubles = any(weight.dtype == torch.float64 for weight in module.parameters())
    return "float64" if doubles else "float32"


def scores_of(results: Sequence[torch.Tensor], rows: int) -> torch.Tensor:
    """Shape (rows, scores): the first float result, or all of them if each is a number a row."""
    scores = [x for x in results if x.is_floating_point()]
    if not scores:
        raise InvalidInput(
            "The model returns no floating-point tensor. It must return scores, not class labels.",
            code="unsupported_model",
        )
    if len(scores) > 1 and all(x.numel() == rows for x in scores):
        return torch.cat([x.reshape(rows, 1) for x in scores], dim=1)
    if rows > 1 and scores[0].shape[:1] != (rows,) and scores[0].numel() != rows:
        raise InvalidInput(
            f"For {rows} rows the model returns the shape {list(scores[0].shape)}. "
            "Its first axis must be the rows.",
            code="unsupported_model",
        )
    return scores[0].reshape(rows, -1)


def converted(scale: ScoreMeaning, scores: torch.Tensor, units: Units) -> torch.Tensor:
    """`ScoreMeaning.convert`, in operations that can be walked backwards."""
    if scale.task == "regression":
        return scores if units == scale.given else scores.exp()
    if scale.task == "multilabel":
        if units == scale.given:
            return scores
        return scores.sigmoid() if units == "probability" else scores.log() - (1 - scores).log()
    if scale.given == "probability":
        scores = torch.cat([1 - scores, scores], dim=1) if scores.shape[1] == 1 else scores
        return scores if units == "probability" else scores.log() - scores.flip(1).log()
    scores = scores[:, 1:] if scale.mirrored else scores
    if len(scale.outputs) == 2 and (scale.given == "log_odds" or scores.shape[1] == 1):
        margin = scores if scores.shape[1] == 1 else scores[:, 1:] - scores[:, :1]
        scores = torch.cat([-margin, margin], dim=1)
        return scores.sigmoid() if units == "probability" else scores
    return scores.softmax(dim=1) if units == "probability" else scores
