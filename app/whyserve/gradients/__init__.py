"""Backward passes through neural networks, shared by the gradient methods."""
