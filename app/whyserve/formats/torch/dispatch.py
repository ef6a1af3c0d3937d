"""See every basic operation that torch runs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


class DispatchMode(TorchDispatchMode):
    """While it is active, every ATen operation goes through its `__torch_dispatch__`."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise torch imports its compiler, which takes seconds


class _SizeMeter(DispatchMode):
    largest = 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if not func.is_view:
            made = (x.nbytes for x in pytree.tree_leaves(result) if isinstance(x, torch.Tensor))
            self.largest = max(self.largest, sum(made))
        return result


def largest_result(run: Callable[[], Any]) -> int:
    """The most bytes that any one operation makes."""
    with torch.no_grad(), _SizeMeter() as meter:
        run()
    return meter.largest
