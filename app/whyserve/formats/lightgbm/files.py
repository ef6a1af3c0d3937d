from pathlib import Path
from typing import Any

from whyserve.core.errors import require


def read_lightgbm(path: Path) -> Any:
    return require("lightgbm", "lightgbm").Booster(model_file=path)
