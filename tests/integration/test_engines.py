"""The manual's recipes, on real Spark, Ray and Dask with two worker processes."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from tests.integration.engines import ENGINES, WORKERS, environment, run_on
from tests.support.data import credit, credit_pipeline, impute_and_one_hot
from whyserve import Registry

FILES = 8
KEEP = ["account", "opened", "fee", "branch", "Age"]
RUNS = {
    "credit": {"keep": KEEP, "on_error": "skip"},
    "calibrated": {
        "keep": KEEP,
        "on_error": "skip",
        "reasons": {"count": 2},
        "method": "kernel_shap",
        "options": {"max_evaluations": 3000},
    },
}
SCRIPT = """
import json, os
from pathlib import Path
from whyserve import Registry

def note_workers(folder=os.getcwd()):
    import pyarrow, threadpoolctl
    threads = [pyarrow.cpu_count(), *(p["num_threads"] for p in threadpoolctl.threadpool_info())]
    with open(f"{folder}/loads", "a") as file:
        file.write(json.dumps({"process": os.getpid(), "threads": max(threads)}) + "\\n")

class Watched:
    def __init__(self, explainer):
        self.explainer, self.output_schema = explainer, explainer.output_schema

    def transform(self, rows, **fields):
        was_loaded = self.explainer._snapshot._loaded is not None
        table = self.explainer.transform(rows, **fields)
        if len(rows) and not was_loaded:
            note_workers()
        return table

for name, fields in json.loads(Path("runs.json").read_text()).items():
    recipe(Registry("models").explainer(name), fields)
    os.rename("reasons", name)
for _ in range(2):
    recipe(Watched(Registry("models").explainer("watched")), {"on_error": "skip"})
    os.rename("reasons", f"watched{_}")
"""


@pytest.fixture(scope="module")
def programs():
    return environment()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    table, labels = credit()
    registry, decision = Registry(folder := tmp_path_factory.mktemp("models")), {"threshold": 0.3}
    booster = CalibratedClassifierCV(XGBClassifier(n_estimators=20, n_jobs=-1), cv=2)
    calibrated = make_pipeline(impute_and_one_hot(), booster).fit(table, labels == "bad")
    registry.register("credit", credit_pipeline(), table)
    for name in ("calibrated", "watched"):
        registry.register(name, calibrated, table, background=5, decision=decision)
    return folder


@pytest.fixture(scope="module")
def accounts():
    """With a row that can't be read and an unknown category, each in one file alone."""
    rows = credit()[0][:400].copy()
    rows.loc[7, "Income"], rows.loc[390, "Home"] = np.inf, "houseboat"
    kept = {
        "account": 2**62 + np.arange(len(rows)),
        "opened": [datetime.date(2020, 1, 1 + at % 28) for at in range(len(rows))],
        "fee": [decimal.Decimal("1.10")] * len(rows),
        "branch": [None if at < 100 else "007" for at in range(len(rows))],
    }
    return pa.table(kept | dict(zip(rows, pa.table(rows).columns, strict=False)))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_recipe_gives_the_explainers_own_table(engine, programs, models, accounts, tmp_path):
    (tmp_path / "models").symlink_to(models)
    (tmp_path / "accounts").mkdir()
    for at, batch in enumerate([*accounts.to_batches(len(accounts) // FILES), accounts[:0]]):
        pq.write_table(pa.table(batch), tmp_path / "accounts" / f"{at}.parquet")
    (tmp_path / "runs.json").write_text(json.dumps(RUNS))
    (tmp_path / "script.py").write_text(SCRIPT)
    run_on(engine, "script.py", tmp_path, programs)

    for name, fields in RUNS.items():
        expected = Registry(models).explainer(name).transform(accounts, **fields)
        found = pq.read_table(tmp_path / name).sort_by("account")
        assert found.column_names == expected.column_names
        for column in expected.column_names:
            kinds = (str(each[column].type).removeprefix("large_") for each in (found, expected))
            assert len(set(kinds)) == 1, column
        pd.testing.assert_frame_equal(*(pd.DataFrame(t.to_pydict()) for t in (found, expected)))
        assert "Income" in found["warnings"][7].as_py()
        assert "houseboat" in found["warnings"][390].as_py()

    loads = [json.loads(line) for line in (tmp_path / "loads").read_text().splitlines()]
    assert 1 <= len(loads) == len({load["process"] for load in loads}) <= 2 * WORKERS
    assert {load["threads"] for load in loads} == {1}
