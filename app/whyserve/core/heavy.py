"""Large libraries, imported at first use, so that a server's own process can do without them."""

import importlib
import sys
from typing import TYPE_CHECKING, Any, TypeGuard

__all__ = ["is_frame", "joblib", "pa", "pc", "pd", "pq"]


class OnFirstUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = found = getattr(importlib.import_module(self._module), name)
        return found


if TYPE_CHECKING:
    import joblib
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
else:
    joblib, pd = OnFirstUse("joblib"), OnFirstUse("pandas")
    pa, pc, pq = map(OnFirstUse, ("pyarrow", "pyarrow.compute", "pyarrow.parquet"))


def is_frame(value: Any) -> "TypeGuard[pd.DataFrame]":
    return "pandas" in sys.modules and isinstance(value, pd.DataFrame)
