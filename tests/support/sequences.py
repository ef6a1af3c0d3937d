"""Forecasters of real quarterly figures, from statsmodels' US macroeconomic data."""

from functools import cache

import numpy as np
import torch
from statsmodels.datasets import macrodata
from torch import nn

AXES = {"lag": [-4, -3, -2, -1], "series": ["growth", "jobless", "inflation"]}


@cache
def windows():
    """Inputs (rows, 4 lags, 3 series), and the next quarter's change in unemployment."""
    table = macrodata.load_pandas().data
    series = np.c_[np.diff(np.log(table.realgdp)), np.diff(table.unemp), table.infl[1:]]
    series = ((series - series.mean(axis=0)) / series.std(axis=0)).astype(np.float32)
    return np.stack([series[at : at + 4] for at in range(len(series) - 4)]), series[4:, 1]


def forecast(x):
    """Two quarters ahead, the second from the first, and their total. It never reads inflation."""
    growth, jobless = x[:, -2:, 0].mean(axis=1), [x[:, -2, 1], x[:, -1, 1]]
    for _ in range(2):
        jobless.append(0.6 * jobless[-1] - 0.1 * jobless[-2] * (1 + np.tanh(growth)) - 0.3 * growth)
    return np.column_stack([*jobless[2:], jobless[2] + jobless[3]])


class Lstm(nn.Module):
    def __init__(self, hidden=8):
        super().__init__()
        self.cells, self.last = nn.LSTM(3, hidden, batch_first=True), nn.Linear(hidden, 1)

    def forward(self, x):
        return self.last(self.cells(x)[0][:, -1])


@cache
def lstm():
    torch.manual_seed(0)
    network, (inputs, targets) = Lstm(), map(torch.tensor, windows())
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(inputs)[:, 0], targets).backward()
        optimizer.step()
    return network.eval()


def by_lstm(flat):
    with torch.no_grad():
        return lstm()(torch.tensor(flat, dtype=torch.float32).reshape(-1, 4, 3))[:, 0].numpy()
