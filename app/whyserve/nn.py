"""Layers to train with, whose insides whyserve can report."""

from typing import Literal, get_args

from whyserve.core.errors import require

require("torch", "torch")

import torch  # noqa: E402

__all__ = ["SENet"]

Activation = Literal["sigmoid", "2sigmoid", "relu"]


class SENet(torch.nn.Module):
    """Scales each field's embedding by a weight that is computed from all the fields.

    It takes and returns a tensor of shape (batch, fields, embedding size). `activation` sets
    the weights' range: `sigmoid` (0 to 1) only suppresses, `2sigmoid` (0 to 2) also boosts,
    and `relu` (0 and up) can drop a field. The hidden layer has `fields // reduction` units.

    >>> SENet(fields=6)(torch.zeros(32, 6, 8)).shape
    torch.Size([32, 6, 8])
    """

    def __init__(
        self, fields: int, reduction: int = 2, activation: Activation = "2sigmoid"
    ) -> None:
        super().__init__()
        if activation not in get_args(Activation):
            raise ValueError(
                f"activation must be one of {get_args(Activation)}, not {activation!r}"
            )
        if fields < 1 or reduction < 1:
            raise ValueError("fields and reduction must be at least 1")
        self.gate = _Gate(fields, max(1, fields // reduction), activation)

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        return embeddings * self.gate(embeddings).unsqueeze(-1)


class _Gate(torch.nn.Module):
    """The weights, (batch, fields). Gates are found by this class's name, so never rename it."""

    def __init__(self, fields: int, hidden: int, activation: Activation) -> None:
        super().__init__()
        self.activation = activation
        self.reduce = torch.nn.Linear(fields, hidden)
        self.expand = torch.nn.Linear(hidden, fields)
        if activation == "relu":  # a field that starts at 0 would never get a gradient
            torch.nn.init.ones_(self.expand.bias)

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        scores = self.expand(torch.relu(self.reduce(embeddings.mean(dim=-1))))
        if self.activation == "relu":
            return torch.relu(scores)
        return torch.sigmoid(scores) if self.activation == "sigmoid" else 2 * torch.sigmoid(scores)
