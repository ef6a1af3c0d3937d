"""Run a function once on real tensors, and record what happens to the input's elements.

Each storage that depends on the input has a shadow, which holds the builder's number for each
of its elements. Views and in-place writes reach the shadow just as they reach the storage.
torch itself breaks composite operations, such as an LSTM or einsum, into the basic ones.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.weak import WeakIdKeyDictionary

from whyserve.core.errors import Unsupported
from whyserve.formats.torch.dispatch import DispatchMode
from whyserve.formats.torch.lowering import layers, pointwise
from whyserve.formats.torch.lowering.calls import RULES, NoRule, Operation
from whyserve.gradients.graph.builder import Builder, Unknown
from whyserve.gradients.graph.steps.native import stored_dtype
from whyserve.gradients.graph.symbols import Symbol
from whyserve.gradients.rules import names

_CONSTANT = -1
_SHAPE_ONLY = names(
    "empty_like full_like ones_like zeros_like new_empty new_empty_strided new_full new_ones "
    "new_zeros _assert_tensor_metadata _assert_async _unsafe_view unsafe_split "
    "unsafe_split_with_sizes"
)


class Tracer(DispatchMode):
    """Adds a step to the builder for each operation on a tensor that depends on the input."""

    def __init__(self, builder: Builder, weights: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._builder = builder
        self._weights = WeakIdKeyDictionary({w.untyped_storage(): True for w in weights})
        self._shadows = WeakIdKeyDictionary()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The block in which to run the model. Fused kernels, which hide operations, are off."""
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            sdpa_kernel(SDPBackend.MATH),
            self,
        ):
            yield

    def call(self, operation: Callable[..., Any], label: str, args: Any, kwargs: Any) -> Any:
        """Run one of the model's own operations, under a label for messages."""
        self._builder.operation = label
        if operation is not torch.ops.aten.one_hot.default or not self._varies(args[0]):
            return operation(*args, **kwargs)
        with _disable_current_modes():  # its range check would read the ids
            result = operation(*args, **kwargs)
            self.write(result, self.read(args[0]).look_up(np.eye(result.shape[-1])))
        return result

    def read(self, tensor: torch.Tensor) -> Any:
        """A symbol, or an array if the tensor doesn't depend on the input."""
        values = tensor.detach().numpy()
        if not self._varies(tensor):
            dtype = stored_dtype(tensor.dtype)
            # The network keeps its constants, and only weights are sure to stay as they are.
            return values.astype(dtype, copy=tensor.untyped_storage() not in self._weights)
        elements = self._shadow(tensor).numpy().copy()
        if (constant := elements == _CONSTANT).any():
            fill = values[constant].astype(stored_dtype(tensor.dtype))
            elements[constant] = self._builder.constant(fill)
        return Symbol(self._builder, elements)

    def write(self, tensor: torch.Tensor, value: Any) -> None:
        """Note that a tensor now holds a symbol, or else a constant."""
        if isinstance(value, Symbol):
            elements = value.cast(stored_dtype(tensor.dtype)).elements
            if elements.size == tensor.numel():
                elements = elements.reshape(tensor.shape)
            self._shadow(tensor).numpy()[...] = elements
        elif self._varies(tensor):
            self._shadow(tensor).fill_(_CONSTANT)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        passive = func.is_view or name in _SHAPE_ONLY or torch.Tag.inplace_view in func.tags
        if passive or not any(map(self._varies, tensors)):
            return func(*args, **kwargs)
        call = Operation(func, args, kwargs, self.read)
        results = [x for x in pytree.tree_leaves(call.result) if x is not None]
        if not all(isinstance(x, torch.Tensor) for x in results):
            raise Unsupported(
                f"the operation {self._builder.operation or name} lets values steer the model's "
                "code, so no one graph holds for all rows"
            )
        made = self._lower(call)
        for at, tensor in enumerate(results):
            if tensor.numel():
                self.write(tensor, made[at] if at < len(made) else self._unknown(tensor, name))
        return call.result

    def _lower(self, call: Operation) -> Sequence[Any]:
        """Symbols for as many of the call's results as there are rules for."""
        rule = RULES.get(call.name) or layers.moving_rule(call) or pointwise.apply
        try:
            made = rule(call)
        except NoRule:
            return []
        return made if isinstance(made, list) else [made]

    def _unknown(self, tensor: torch.Tensor, name: str) -> Symbol:
        step = Unknown()
        step.size = tensor.numel()
        elements = self._builder.add(step, (), stored_dtype(tensor.dtype))
        step.operation = step.operation or name
        return Symbol(self._builder, elements)

    def _varies(self, tensor: torch.Tensor) -> bool:
        if tensor.untyped_storage() not in self._shadows:
            return False
        return bool((self._shadow(tensor) != _CONSTANT).any())

    def _shadow(self, tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage not in self._shadows:
            size = storage.nbytes() // tensor.element_size()
            self._shadows[storage] = torch.full((size,), _CONSTANT)
        return self._shadows[storage].as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
