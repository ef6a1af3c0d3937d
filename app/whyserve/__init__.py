"""Explain deployed models.

The public Python surface is the names in `__all__` and `whyserve.nn.SENet`. Every other
module is internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from whyserve.core.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    RateLimited,
    RemoteModelError,
    TimedOut,
    TooLarge,
    Unauthorized,
    Unavailable,
    WhyserveError,
)

if TYPE_CHECKING:
    from whyserve.client import Client, Result
    from whyserve.engine.explainer import Explainer
    from whyserve.engine.registry import Registry

__all__ = [
    "Client",
    "Conflict",
    "Explainer",
    "Forbidden",
    "InvalidInput",
    "NotFound",
    "RateLimited",
    "Registry",
    "RemoteModelError",
    "Result",
    "TimedOut",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "WhyserveError",
]

_LAZY = {
    "Client": "client",
    "Explainer": "engine.explainer",
    "Registry": "engine.registry",
    "Result": "presentation.result",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the client and `--help` pay for nothing else.
    if name in _LAZY:
        return getattr(importlib.import_module(f"whyserve.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'whyserve' has no attribute {name!r}")
