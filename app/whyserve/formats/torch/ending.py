"""Read what a torch network's outputs mean from the operations that make them."""

from collections.abc import Sequence
from typing import Any

import torch

from whyserve.core.arrays import Floats
from whyserve.formats.endings import Ending, ending_of
from whyserve.formats.torch.dispatch import DispatchMode
from whyserve.formats.torch.feed import tensors
from whyserve.formats.torch.modules import scores_of, tensors_in
from whyserve.formats.torch.runner import Runner


def read_ending(runner: Runner, rows: Floats) -> Ending:
    """It watches one run, so it serves scripted modules and code that can't be exported too."""
    inputs = tensors(runner.feed, runner.schema, rows)
    with torch.no_grad(), _Endings() as endings:
        scores = scores_of(runner.function(*inputs), len(rows))
    return endings.of(scores) or "other"


class _Endings(DispatchMode):
    """Keeps endings by storage, so that views and in-place writes need no rule."""

    def __init__(self) -> None:
        super().__init__()
        self._by_storage: dict[int, Ending | None] = {}

    def of(self, tensor: torch.Tensor) -> Ending | None:
        return self._by_storage.get(tensor.untyped_storage().data_ptr())

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        inputs = [*map(self.of, _numbers(args))]
        result = func(*args, **kwargs or {})
        if not func.is_view:
            ending = ending_of(func.overloadpacket.__name__, inputs)
            self._by_storage |= {x.untyped_storage().data_ptr(): ending for x in _numbers(result)}
        return result


def _numbers(values: Any) -> list[torch.Tensor]:
    return [x for x in tensors_in(values) if x.is_floating_point() and x.layout == torch.strided]
