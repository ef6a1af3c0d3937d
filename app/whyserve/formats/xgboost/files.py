from pathlib import Path
from typing import Any


def read_xgboost(path: Path) -> Any:
    import xgboost

    return xgboost.Booster(model_file=path)
