"""Where networks run."""

import os
from functools import cache

import torch

from whyserve.core.errors import InvalidInput

CPU = torch.device("cpu")

_MEMORY_SHARE = 0.25  # of what is free, since several processes share a GPU
_LIVE_TENSORS = 8  # at once in a forward pass, each as large as the largest


@cache
def device() -> torch.device:
    """The device of the `--device` setting."""
    if (name := os.environ.get("WHYSERVE_DEVICE") or "cpu") != "cpu":
        check_device(name)
        # TF32 keeps three digits, too few to reproduce a stored prediction.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return torch.device(name)


def check_device(name: str) -> None:
    count = torch.cuda.device_count()
    if (torch.device(name).index or 0) >= count:
        found = (
            f"{count} GPU{'s' * (count != 1)}"
            if torch.version.cuda
            else "no GPU, being a CPU build"
        )
        raise InvalidInput(f"--device is {name}, but torch finds {found}.", code="no_device")


def rows_at_once(on_cpu: int, row_bytes: float) -> int:
    """The batch size for this device. `row_bytes` is the size of one row's largest tensor."""
    if device().type != "cuda":
        return on_cpu
    free = torch.cuda.mem_get_info(device())[0]
    return max(1, int(_MEMORY_SHARE * free / (_LIVE_TENSORS * row_bytes)))
