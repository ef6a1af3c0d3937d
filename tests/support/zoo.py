"""Small networks of many kinds. Each takes rows of 12 numbers, and reads only the first 11."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from whyserve.nn import SENet

WIDTH = 12


class Net(nn.Module):
    """`forward(layers, x)` over a list of layers."""

    def __init__(self, forward, *layers):
        super().__init__()
        self.function, self.layers = forward, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(self.layers, *inputs)


def values(result):
    """Attributions by explanation and column, for columns x0, x1, ... or one tensor."""
    rows = []
    for explanation in result["explanations"]:
        entries = explanation["attributions"]
        if "elements" in entries[0]:
            rows.append(entries[0]["elements"])
        else:
            ordered = sorted(entries, key=lambda entry: int(entry["feature"][1:]))
            rows.append([entry["attribution"] for entry in ordered])
    return np.array(rows)


def field(result, name):
    return np.array([explanation[name] for explanation in result["explanations"]])


def predict(module, rows):
    with torch.no_grad():
        return module.eval()(torch.tensor(rows, dtype=torch.float32)).double().numpy()


def _chain(*layers):
    return Net(lambda m, x: m[0](x[:, :11]), nn.Sequential(*layers))


def _image(*layers):
    return _chain(
        nn.Linear(11, 72), nn.Unflatten(1, (2, 6, 6)), *layers, nn.Flatten(), nn.LazyLinear(2)
    )


def _sequence(forward, *layers):
    """`forward` gets three steps of four numbers."""
    return Net(lambda m, x: forward(m, m[-1](x[:, :11]).view(-1, 3, 4)), *layers, nn.Linear(11, 12))


def _ids(x, count=5):
    return (x[:, :11].abs() * 2).long().clamp(max=count - 1)


def _activations():
    kinds = [nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.PReLU(6), nn.ELU(), nn.SELU()]
    kinds += [nn.CELU(), nn.LeakyReLU(), nn.ReLU6(), nn.Softplus(), nn.Softsign(), nn.Tanh()]
    kinds += [nn.Sigmoid(), nn.Hardswish(), nn.Hardsigmoid(), nn.Hardtanh(), nn.LogSigmoid()]
    kinds += [nn.Tanhshrink(), nn.Softshrink(), nn.Hardshrink(), nn.RReLU(), nn.Threshold(0.1, -1)]

    def forward(m, x):
        hidden = m[0](x[:, :11]) * 3
        return m[1](torch.cat([kind(hidden) for kind in m[2:]], dim=1))

    return Net(forward, nn.Linear(11, 6), nn.Linear(6 * len(kinds), 1), *kinds)


def _in_place(m, x):
    out = torch.zeros(x.shape[0], 8)
    out[:, :4] = m[0](x[:, :11])
    out[:, 2:6] += x[:, :4].tanh()
    out[:, 1:3].relu_()
    with torch.no_grad():
        out.mul_(out.flip(1) + 1)
    return m[1](out)


def _masked_attention(m, x):
    ids = F.pad(_ids(x), (1, 0), value=1)  # a first token that is never padding
    hidden = m[1](m[0](ids), src_key_padding_mask=ids == 0)
    present = (ids != 0).unsqueeze(-1)
    pooled = (hidden * present).sum(1) / present.sum(1)
    return m[2](pooled + hidden.masked_fill(~present, float("-inf")).amax(1))


def _arithmetic(m, x):
    a, b = m[0](x[:, :11]).chunk(2, dim=1)
    parts = [a / (1 + b**2), torch.maximum(a, b), torch.minimum(a, b), torch.where(a > b, a, b * a)]
    parts += [F.normalize(a), a.cumsum(1), (a.abs() + 1).log(), (b * b + 1).sqrt(), F.glu(a)]
    scalars = [a.std(1), b.var(1), a.prod(1), b.min(1).values, a.logsumexp(1), a.norm(p=1, dim=1)]
    scalars += [F.cosine_similarity(a, b), torch.einsum("bi,bi->b", a, b), a @ m[0].bias[:4]]
    return m[1](torch.cat([*parts, torch.stack(scalars, 1), m[2](a, b)], dim=1))


def _indexing(m, x):
    grid = m[0](x[:, :11]).view(-1, 3, 4)
    parts = [grid[:, [2, 0, 0]], grid.roll(1, 2), F.pad(grid, (1, 1), value=2.0), grid.tril()]
    parts += [F.pad(grid, (1, 2), mode="reflect"), grid.repeat(1, 2, 1), grid.mT[:, ::2]]
    return m[1](torch.cat([part.flatten(1) for part in parts], dim=1).tanh())


def _bags(m, x):
    ids = _ids(x)
    pooled = [m[0](ids), m[1](ids), m[2](ids, per_sample_weights=x[:, :11]), m[3](ids)]
    coded = [F.one_hot(ids[:, 0], 5).float(), m[0].weight[ids[:, 1]]]
    return m[4](torch.cat(pooled + coded, dim=1).tanh())


def _factorization(m, x):
    fields = m[1](m[0](_ids(x) + 5 * torch.arange(11)))
    return (fields.sum(1) ** 2 - (fields**2).sum(1)).sum(1)


ARCHITECTURES = {
    "functional relu": lambda: Net(
        lambda m, x: m[1](F.relu(m[0](x[:, :11]))), nn.Linear(11, 8), nn.Linear(8, 1)
    ),
    "activations": _activations,
    "in-place writes": lambda: Net(_in_place, nn.Linear(11, 4), nn.Linear(8, 1)),
    "batch norm and dropout": lambda: _chain(
        nn.Linear(11, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(8, 2)
    ),
    "layer and RMS norm": lambda: _chain(
        nn.Linear(11, 8), nn.LayerNorm(8), nn.GELU(), nn.RMSNorm(8), nn.Linear(8, 1)
    ),
    "softmax and log-softmax": lambda: _chain(
        nn.Linear(11, 8), nn.Softmax(1), nn.Linear(8, 3), nn.LogSoftmax(1)
    ),
    "residual and gate": lambda: Net(
        lambda m, x: m[2](x[:, :11] + m[0](x[:, :11]).tanh() * m[1](x[:, :11]).sigmoid()),
        *(nn.Linear(11, size) for size in (11, 11, 1)),
    ),
    "arithmetic": lambda: Net(
        _arithmetic, nn.Linear(11, 8), nn.LazyLinear(1), nn.Bilinear(4, 4, 2)
    ),
    "indexing": lambda: Net(_indexing, nn.Linear(11, 12), nn.LazyLinear(1)),
    "convolution and max pooling": lambda: _image(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, padding=1, ceil_mode=True),
        nn.AdaptiveMaxPool2d(3),
    ),
    "group norm and average pooling": lambda: _image(
        nn.Conv2d(2, 4, 3, padding="same", groups=2),
        nn.GroupNorm(2, 4),
        nn.SiLU(),
        nn.AvgPool2d(2),
        nn.ConvTranspose2d(4, 2, 2, 2),
        nn.InstanceNorm2d(2, affine=True),
        nn.Tanh(),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(5),
    ),
    "1-D convolution": lambda: _sequence(
        lambda m, x: m[0](x).flatten(1),
        nn.Sequential(
            nn.Conv1d(3, 2, 2, padding=1), nn.ELU(), nn.MaxPool1d(2), nn.AdaptiveAvgPool1d(1)
        ),
    ),
    "transformer": lambda: _sequence(
        lambda m, x: m[1](m[0](x).mean(1)),
        nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        nn.Linear(4, 1),
    ),
    "causal attention": lambda: _sequence(
        lambda m, x: m[0](x, x, F.scaled_dot_product_attention(x, x, x, is_causal=True))[0][:, -1],
        nn.MultiheadAttention(4, 2, batch_first=True),
    ),
    "attention with padding": lambda: Net(
        _masked_attention,
        nn.Embedding(5, 4),
        nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        nn.Linear(4, 1),
    ),
    "LSTM": lambda: _sequence(
        lambda m, x: m[1](m[0](x)[0][:, -1]),
        nn.LSTM(4, 3, num_layers=2, bidirectional=True, batch_first=True),
        nn.Linear(6, 1),
    ),
    "GRU": lambda: _sequence(lambda m, x: m[0](x.transpose(0, 1))[1][0], nn.GRU(4, 2)),
    "embedding bags": lambda: Net(
        _bags,
        nn.EmbeddingBag(5, 3),
        nn.EmbeddingBag(5, 3, mode="max"),
        nn.EmbeddingBag(5, 3, mode="sum"),
        nn.EmbeddingBag(5, 3, padding_idx=0),
        nn.LazyLinear(1),
    ),
    "SENet and factorization": lambda: Net(_factorization, nn.Embedding(55, 3), SENet(11)),
    "bare squeeze": lambda: Net(
        lambda m, x: m[0](x[:, :11, None]).squeeze().tanh().mean(1), nn.Linear(1, 1)
    ),
}


def build(name):
    torch.manual_seed(0)
    module = ARCHITECTURES[name]()
    with torch.no_grad():
        module(2 * torch.randn(32, WIDTH) + 1)  # sizes lazy layers, and moves batch norms' means
    return module
