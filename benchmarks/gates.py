"""How well gates and deep_shap each rank known noise fields last, over several training seeds.

The credit data's 13 columns become id fields, beside four fields of random ids. A pair of a noise
field and one of the six strongest real fields is in the wrong order if the noise ranks higher.
"""

import tempfile
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from sklearn.feature_selection import mutual_info_classif
from torch import nn

from benchmarks.harness import Measurement
from tests.support import data
from tests.support.lab import Lab
from whyserve.nn import SENet

NOISE = [f"noise{at}" for at in range(4)]
LEVELS, EMBEDDING, STRONGEST, SEEDS = 10, 8, 6, 10


class Scorer(nn.Module):
    def __init__(self, fields, activation):
        super().__init__()
        self.offsets = nn.Buffer(LEVELS * torch.arange(fields))
        self.layers = nn.Sequential(
            nn.Embedding(LEVELS * fields, EMBEDDING),
            SENet(fields, activation=activation),
            nn.Flatten(),
            nn.Linear(fields * EMBEDDING, 32),
            nn.ReLU(),
            nn.Linear(32, 1),
        )
        nn.init.normal_(self.layers[0].weight, std=0.1)

    def forward(self, ids):
        return self.layers(ids + self.offsets)


def _as_ids(column):
    if column.nunique() >= LEVELS:
        column = pd.qcut(column, LEVELS - 1, duplicates="drop")
    return pd.factorize(column, sort=True)[0] + 1


def _trained(ids, labels, activation, seed):
    torch.manual_seed(seed)
    model, inputs = Scorer(ids.shape[1], activation), torch.tensor(ids.to_numpy())
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(6):
        for batch in torch.randperm(len(inputs)).split(128):
            optimizer.zero_grad()
            logits = model(inputs[batch])[:, 0]
            nn.functional.binary_cross_entropy_with_logits(logits, labels[batch]).backward()
            optimizer.step()
    return model


def run():
    table, status = data.credit()
    real, bad = table.apply(_as_ids), status == "bad"
    information = pd.Series(mutual_info_classif(real, bad, discrete_features=True), real.columns)
    strong, labels = information.nlargest(STRONGEST).index, torch.tensor(bad.to_numpy()).float()
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        for activation in ("sigmoid", "2sigmoid", "relu"):
            wrong = {"senet_gates": [], "deep_shap": []}
            for seed in range(SEEDS):
                rng = np.random.default_rng(seed)
                ids = real.assign(**{name: rng.integers(LEVELS, size=len(real)) for name in NOISE})
                model = _trained(ids, labels, activation, seed)
                model_id = lab.register(model, ids, inputs={"ids": list(ids)})
                for method, shares in wrong.items():
                    found = lab.explain(model_id, ids[:500], method=method, summarize=True)
                    size = pd.DataFrame(found["importances"]).set_index("feature")["importance"]
                    gaps = np.subtract.outer(size[NOISE].to_numpy(), size[strong].to_numpy())
                    shares.append(50 * (1 + np.sign(gaps).mean()))
            for method, shares in wrong.items():
                note = f"{min(shares):.0f} to {max(shares):.0f}% over {SEEDS} seeds; chance is 50%"
                work = f"{activation} gates, ranked by {method}"
                yield Measurement(work, "% of pairs in the wrong order", fmean(shares), note=note)
