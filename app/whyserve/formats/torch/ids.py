"""Refuse an id that is outside its table before a kernel reads it.

On a CPU such an id raises an exception. A CUDA kernel reads other memory, or fails an assertion
after which the process can't use the GPU again.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch
from torch import Tensor

from whyserve.core.errors import InvalidInput, Unavailable, describe_exception
from whyserve.formats.torch.device import CPU
from whyserve.formats.torch.dispatch import DispatchMode
from whyserve.gradients.rules import names

T = TypeVar("T")

# ATen operations by name, without the underscores at the ends.
_EMBEDDINGS = names("embedding embedding_bag embedding_bag_forward_only embedding_renorm")
_ALONG_AN_AXIS = names(
    "gather index_add index_copy index_reduce index_select scatter scatter_add scatter_reduce"
)
_SUBSCRIPTS = names("index index_put index_put_impl")


class UnknownId(InvalidInput):
    """A network looks up an id that its table doesn't have."""

    code = "model_refused_input"
    id: int


@contextmanager
def blaming_device(device: torch.device) -> Iterator[None]:
    try:
        yield
    except (torch.AcceleratorError, torch.OutOfMemoryError) as error:
        detail = f"The device {device} failed. {describe_exception(error)}"
        raise Unavailable(detail, code="device_failed") from error


def call_checked(device: torch.device, network: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call a network on its device. A failure of the device is not blamed on the input."""
    try:
        if device == CPU:
            with blaming_device(device):
                return network(*args, **kwargs)
        with blaming_device(device), (check := _IdCheck()):
            return network(*args, **kwargs)
    except (IndexError, RuntimeError):  # TorchScript turns any exception into the second
        if device == CPU:  # its kernels are safe, so the slow check is only run to name the id
            with suppress(Exception), (check := _IdCheck()):
                network(*args, **kwargs)
        if check.fault:
            raise check.fault from None
        raise


class _IdCheck(DispatchMode):
    """Sees every operation, so it also covers ids that the network computes."""

    fault: UnknownId | None = None

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        for ids, size, wraps in _lookups(func.overloadpacket.__name__.strip("_"), args):
            if ids.is_meta or not (outside := (ids < -size * wraps) | (ids >= size)).any():
                continue
            unknown = int(ids[outside][0])
            self.fault = UnknownId(
                f"The model has no embedding for the id {unknown}. "
                f"Its table has ids from 0 to {size - 1}."
            )
            self.fault.id = unknown
            raise self.fault
        return func(*args, **kwargs or {})


def _lookups(name: str, args: Sequence[Any]) -> Iterator[tuple[Tensor, int, bool]]:
    """An operation's ids, each with its table's size and whether −1 means the last entry."""
    if name in _EMBEDDINGS:
        yield args[1], len(args[0]), False
    elif name in _ALONG_AN_AXIS or name == "index_fill":
        yield args[2], args[0].size(args[1]) if args[0].ndim else 1, name == "index_fill"
    elif name in ("take", "put"):
        yield args[1], args[0].numel(), True
    elif name == "one_hot":
        counted = len(args) < 2 or args[1] == -1
        yield args[0], int(args[0].max()) + 1 if counted else args[1], False
    elif name in _SUBSCRIPTS:
        axis = 0
        for ids in args[1]:
            is_mask = ids is not None and ids.dtype in (torch.bool, torch.uint8)
            if ids is not None and not is_mask:
                yield ids, args[0].size(axis), True
            axis += ids.ndim if is_mask else 1
