"""A folder of immutable model versions."""

from whyserve.registry.registry import Registry

__all__ = ["Registry"]
