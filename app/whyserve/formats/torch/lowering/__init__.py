"""Turn a torch function into steps, by watching the basic operations that it runs."""

from whyserve.formats.torch.lowering import layers, pointwise, reductions  # they fill RULES

__all__ = ["layers", "pointwise", "reductions"]
