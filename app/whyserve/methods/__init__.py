"""The table of methods. It yields the request schema, GET /methods and the conformance tests."""

from typing import Any

from whyserve.core.method import Method

_ALL: list[Method[Any]] = [
]

METHODS: dict[str, Method[Any]] = {method.name: method for method in _ALL}
