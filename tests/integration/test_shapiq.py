"""Interaction indices against shapiq's, which needs an environment of its own."""

import json
import subprocess

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor

from tests.integration.environments import python_environment

EXACT = """
import json, sys
import numpy as np, shapiq

values = np.array(json.load(sys.stdin))
found = shapiq.ExactComputer(n_players=5, game=lambda masks: values[masks @ 2 ** np.arange(5)])
indices = found("SII", order=2)
print(json.dumps({f"x{i} x{j}": indices[i, j] for j in range(5) for i in range(j)}))
"""


def test_pairs_are_shapiqs(lab):
    table = np.random.default_rng(0).normal(size=(300, 5))
    model = GradientBoostingRegressor(max_depth=5).fit(table, table[:, :3].prod(axis=1))
    masks = np.arange(32)[:, None] >> np.arange(5) & 1
    game = [model.predict(np.where(mask, table[-1], table[:20])).mean() for mask in masks]
    command = [python_environment("shapiq", "shapiq") / "python", "-c", EXACT]
    theirs = json.loads(subprocess.check_output(command, input=json.dumps(game), text=True))
    asked = {"method": "shap_interactions", "background": table[:20]}
    (entry,) = lab.explain(lab.register(model, table), table[-1:], **asked)["interactions"]
    ours = {" ".join(pair["features"]): pair["interaction"] for pair in entry["pairs"]}
    assert dict.fromkeys(theirs, 0) | ours == pytest.approx(theirs, abs=1e-9)
