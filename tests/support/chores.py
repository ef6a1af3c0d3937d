"""Calls for a pool's workers. They import next to nothing, so that a worker starts at once."""

import os
import sys
import time
from types import SimpleNamespace

from whyserve.core.pacing import checkpoint, clock, uninterrupted


def toil(folder):
    """Goes from checkpoint to checkpoint until `go` exists. Returns its pid and its own time."""
    start = clock()
    with (folder / "starts").open("a") as starts:
        starts.write("x")
    try:
        while not (folder / "go").exists():
            time.sleep(0.001)
            checkpoint()
    finally:
        (folder / "ended").touch()
    return os.getpid(), clock() - start


def load_then_toil(folder):
    with uninterrupted():
        toil(folder)
    (folder / "loaded").touch()
    (folder / "go").unlink()
    toil(folder)


def nap(seconds):
    """Has no checkpoint."""
    time.sleep(seconds)
    return os.getpid()


def ruin_the_gpu():
    """Leaves torch.cuda as a failed assertion in a kernel does, and returns all the same."""

    def synchronize(index):
        raise RuntimeError("CUDA error: device-side assert triggered")

    sys.modules["torch.cuda"] = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_reserved=lambda index: 512 * index,
        synchronize=synchronize,
    )


def hang(folder):
    (folder / "hangs").touch()
    time.sleep(3600)
