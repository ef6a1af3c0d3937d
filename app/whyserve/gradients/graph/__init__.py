"""The graph backend: a network as numpy steps, for tables and tensors. It needs no torch."""
