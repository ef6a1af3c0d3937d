"""The manual's recipes on Spark, Ray and Dask, beside XGBoost's `pred_contribs` in the same frame.

Each has two workers, which read a folder of hotel rates and write one. The peer is an object
with the Explainer's two methods, so the very same recipe runs it. Both are warm, and take turns.
`ENGINE_ROWS` sets the size.
"""

import json
import os
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost

from benchmarks.harness import Measurement
from tests.integration.engines import ENGINES, environment, run_on
from tests.support import data
from whyserve import Explainer

ROWS, FILES = int(os.environ.get("ENGINE_ROWS", 200_000)), 4
FIELDS = {"keep": ["account"], "method": "tree_shap", "options": {"variant": "path_dependent"}}
SCRIPT = """
import json, pickle, shutil, time
from pathlib import Path
import pyarrow as pa, xgboost

class Contributions:
    def __init__(self, booster):
        self.booster, self.names = booster, booster.feature_names

    def output_schema(self, schema, **fields):
        return self.transform(schema.empty_table(), **fields).schema

    def transform(self, rows, keep, **fields):
        table = pa.table(rows)
        matrix = xgboost.DMatrix(table.select(self.names).to_pandas(), nthread=1)
        values = self.booster.predict(matrix, pred_contribs=True).reshape(-1, len(self.names) + 1)
        names = [*(f"attribution_{name}" for name in self.names), "base_value"]
        columns = {name: table[name].combine_chunks() for name in keep}
        columns |= dict(zip(names, values.T.copy()))
        if isinstance(rows, pa.Table | pa.RecordBatch):
            return type(rows).from_pydict(columns)
        return pa.table(columns).to_pandas()

explainer, booster, fields = pickle.loads(Path("models.pkl").read_bytes())
contenders, seconds = {"ours": explainer, "peer": Contributions(booster)}, {}
for folder, turns in (("few", ["peer", "ours"]), ("many", ["ours", "peer", "ours", "ours"])):
    shutil.rmtree("accounts", ignore_errors=True)
    shutil.copytree(folder, "accounts")
    for name in turns:
        shutil.rmtree(name, ignore_errors=True)
        start = time.perf_counter()
        recipe(contenders[name], fields)
        seconds.setdefault(f"{name}, {folder}", []).append(time.perf_counter() - start)
        shutil.move("reasons", name)
Path("seconds.json").write_text(json.dumps(seconds))
"""


def _write(rows: pa.Table, folder: Path) -> None:
    folder.mkdir()
    for at, batch in enumerate(rows.to_batches(len(rows) // FILES)):
        pq.write_table(pa.table(batch), folder / f"{at}.parquet")


def _values(folder: Path) -> np.ndarray:
    return pq.read_table(folder).sort_by("account").to_pandas().filter(like="attribution_").values


def run() -> Iterator[Measurement]:
    features, price = data.hotel_rates()
    table, programs = data.as_numbers(features), environment()
    model = xgboost.XGBRegressor(n_estimators=300, max_depth=6, n_jobs=1).fit(table, price)
    models = pickle.dumps((Explainer(model, table), model.get_booster(), FIELDS))
    rows = table.sample(ROWS, replace=True, random_state=0).assign(account=np.arange(ROWS))
    rows = pa.Table.from_pandas(rows, preserve_index=False)
    for engine in ENGINES:
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name)).joinpath("models.pkl").write_bytes(models)
            (folder / "script.py").write_text(SCRIPT)
            _write(rows[:400], folder / "few")
            _write(rows, folder / "many")
            run_on(engine, "script.py", folder, programs)
            np.testing.assert_allclose(
                _values(folder / "ours"), _values(folder / "peer"), atol=1e-2
            )
            seconds = json.loads((folder / "seconds.json").read_text())
        ours, peer = np.median(seconds["ours, many"]), {"XGBoost": seconds["peer, many"][0]}
        note = f"our first run, of 400 rows, took {seconds['ours, few'][0]:.1f} s"
        yield Measurement(f"{engine}, {ROWS:,} rows", "s", ours, peer, 10, note)
