"""Import slow modules: model libraries, and kernels that compile or load from disk."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from whyserve.core.pacing import uninterrupted


@contextmanager
def importing() -> Iterator[None]:
    """Pause the collector, which finds nothing in new modules and takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def import_whole(name: str) -> Any:
    """Import a module during a request, and finish even if that is cancelled: others need it."""
    if name in sys.modules:
        return importlib.import_module(name)  # it waits while another thread is importing it
    with uninterrupted(), importing():
        return importlib.import_module(name)
