"""Trees, weights and bends as one .npz file. Every name here is stored, and never changes."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from whyserve.structure import links as bends
from whyserve.structure.linear import Linear
from whyserve.structure.trees import Trees

_CLASSES: dict[str, Any] = {
    "trees": Trees,
    "linear": Linear,
    "affine": bends.Affine,
    "chain": bends.Chain,
    "side_by_side": bends.SideBySide,
    "curve": bends.Curve,
}
_FUNCTIONS: dict[str, Any] = {
    "sigmoid": bends.sigmoid,
    "softmax": bends.softmax,
    "shares": bends.shares,
    "log_odds": bends.log_odds,
    "exp": np.exp,
    "exp2": np.exp2,
}
_NAMES = {each: name for name, each in (_CLASSES | _FUNCTIONS).items()}


def can_hold(value: Any) -> bool:
    try:
        _described(value, {})
    except KeyError:
        return False
    return True


def write(path: Path, value: Any) -> None:
    arrays: dict[int, np.ndarray] = {}
    text = orjson.dumps(_described(value, arrays), option=orjson.OPT_SERIALIZE_NUMPY)
    np.savez(path, *arrays.values(), description=np.frombuffer(text, np.uint8))


def read(path: Path) -> Any:
    with np.load(path) as file:
        arrays = dict(file)
    return _built(orjson.loads(arrays["description"].tobytes()), arrays)


def _described(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    """An array that several parts share is kept once."""
    if isinstance(value, np.ndarray):
        arrays[id(value)] = value
        return {"array": f"arr_{list(arrays).index(id(value))}"}
    if is_dataclass(value):
        own = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"class": _NAMES[type(value)]} | _described(own, arrays)
    if isinstance(value, dict):
        return {"fields": {name: _described(member, arrays) for name, member in value.items()}}
    if isinstance(value, list | tuple):
        return [_described(member, arrays) for member in value]
    if isinstance(value, float):
        return {"number": repr(float(value))}  # JSON has no NaN
    return {"function": _NAMES[value]} if callable(value) else value


def _built(described: Any, arrays: dict[str, np.ndarray]) -> Any:
    match described:
        case {"array": name}:
            return arrays[name]
        case {"number": text}:
            return float(text)
        case {"function": name}:
            return _FUNCTIONS[name]
        case {"fields": members}:
            own = {name: _built(member, arrays) for name, member in members.items()}
            return _CLASSES[described["class"]](**own) if "class" in described else own
        case list():
            return tuple(_built(member, arrays) for member in described)
    return described
