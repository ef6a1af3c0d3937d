from pathlib import Path
from typing import Any


def read_skops(path: Path) -> Any:
    import skops.io

    return skops.io.load(path)
