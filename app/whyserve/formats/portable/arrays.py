"""Trees, weights and links as one .npz file. Every name here is stored, and never changes."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from whyserve.structure import links
from whyserve.structure.linear import Linear
from whyserve.structure.trees import Trees

_CLASSES: dict[str, Any] = {
    "trees": Trees,
    "linear": Linear,
    "affine": links.Affine,
    "chain": links.Chain,
    "side_by_side": links.SideBySide,
    "curve": links.Curve,
}
_FUNCTIONS: dict[str, Any] = {
    "sigmoid": links.sigmoid,
    "softmax": links.softmax,
    "shares": links.shares,
    "log_odds": links.log_odds,
    "exp": np.exp,
    "exp2": np.exp2,
}
_STORED_FIELDS = {"links": "bends"}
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
        own = {stored: getattr(value, name) for name, stored in _fields(value)}
        return {"class": _NAMES[type(value)]} | _described(own, arrays)
    if isinstance(value, dict):
        return {"fields": {name: _described(member, arrays) for name, member in value.items()}}
    if isinstance(value, list | tuple):
        return [_described(member, arrays) for member in value]
    if isinstance(value, float):
        return {"number": repr(float(value))}  # JSON has no NaN
    return {"function": _NAMES[value]} if callable(value) else value


def _fields(kind: Any) -> list[tuple[str, str]]:
    """Each field's name, and its name in the file. An older file may hold further ones."""
    return [(each.name, _STORED_FIELDS.get(each.name, each.name)) for each in fields(kind)]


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
            if (kind := _CLASSES.get(described.get("class"))) is None:
                return own
            return kind(**{name: own[stored] for name, stored in _fields(kind)})
        case list():
            return tuple(_built(member, arrays) for member in described)
    return described
