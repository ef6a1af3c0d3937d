"""What a modality gives the conformance suite, in `<name>/example.py` as `EXAMPLES`."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple


class Example(NamedTuple):
    registration: Callable[[], dict]  # the arguments of `register`
    rows: Callable[[], list]  # five instances
    methods: list[str]
    options: Mapping = MappingProxyType({})  # by method
