"""The part of Universal Binary JSON that XGBoost writes."""

import struct
from typing import Any

_NUMBERS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_CONSTANTS = {"Z": None, "T": True, "F": False}


def decode(data: bytes) -> Any:
    return _Decoder(data).value()


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def value(self) -> Any:
        marker = chr(self._take(1)[0])
        if marker == "{":
            members = {}
            while not self._skip(b"}"):
                key = self._text()
                members[key] = self.value()
            return members
        if marker == "[":
            return self._array()
        if marker == "S":
            return self._text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._numbers(marker, 1)[0]

    def _array(self) -> list[Any]:
        marker = chr(self._take(1)[0]) if self._skip(b"$") else None
        if not self._skip(b"#"):
            raise ValueError("an array of its binary JSON has no length")
        count = self.value()
        return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]

    def _text(self) -> str:
        return self._take(self.value()).decode()

    def _numbers(self, marker: str, count: int) -> list[Any]:
        if marker not in _NUMBERS:
            raise ValueError(f"its binary JSON has the unknown type {marker!r}")
        code = _NUMBERS[marker]
        stored = self._take(count * struct.calcsize(f">{code}"))
        return list(struct.unpack(f">{count}{code}", stored))

    def _skip(self, marker: bytes) -> bool:
        found = self._data.startswith(marker, self._at)
        self._at += found
        return found

    def _take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._data) - self._at:
            raise ValueError("the file is cut short")
        self._at += count
        return self._data[self._at - count : self._at]
