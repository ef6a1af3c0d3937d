"""scikit-learn's global settings, which a pickle leaves out and a worker starts without."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

Settings = dict[str, Any]

_DEFAULTS: Settings = {
    "transform_output": "default",
    "sparse_interface": "spmatrix",
    "enable_metadata_routing": False,
    "assume_finite": False,
}


def changed_settings() -> Settings:
    if "sklearn" not in sys.modules:
        return {}
    now = sys.modules["sklearn"].get_config()
    return {name: now[name] for name, value in _DEFAULTS.items() if now.get(name, value) != value}


def under(settings: Settings) -> AbstractContextManager[Any]:
    """Run with these settings, and the defaults for the others."""
    wanted = {name: _DEFAULTS[name] for name in changed_settings()} | settings
    if not wanted:
        return nullcontext()
    import sklearn

    context: AbstractContextManager[Any] = sklearn.config_context(**wanted)
    return context
