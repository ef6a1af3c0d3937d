"""Drift, fairness and performance over a million records of the 300 trees, in SQLite.

20,000 rows are recorded through the server. Their figures are then copied under other ids and
times, without the records' JSON, which the measures don't read.
"""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import xgboost

from benchmarks.harness import Measurement
from benchmarks.site import MemoryLog
from tests.support import data
from tests.support.servers import Server
from whyserve import Client, Registry

RECORDED, COPIES = 20_000, 50
ALLOWED_SECONDS, ALLOWED_MB = 10, 256


def _record(folder, client):
    features, price = data.hotel_rates()
    table, is_dear = data.as_numbers(features), price > price.median()
    model = xgboost.XGBClassifier(n_estimators=300, max_depth=6, n_jobs=1).fit(table, is_dear)
    rng = np.random.default_rng(0)
    table = table.assign(
        sex=rng.choice(["f", "m"], len(table)), age=rng.integers(18, 90, len(table))
    )
    spec = {"decision": {"threshold": 0.5, "adverse": "above"}, "attributes": ["sex", "age"]}
    Registry(folder).register("m", model, table, **spec)
    chosen = rng.integers(len(table), size=RECORDED)
    client.explain("m", table.iloc[chosen], ids=[*range(RECORDED)], record=True, progress=False)
    client.outcomes("m", [*range(RECORDED)], is_dear.iloc[chosen])


def _multiply(path):
    with closing(sqlite3.connect(path)) as log, log:
        log.execute("CREATE TEMP TABLE own AS SELECT * FROM whyserve_figures")
        log.execute("CREATE TEMP TABLE labels AS SELECT * FROM whyserve_outcomes")
        for copy in range(1, COPIES):
            log.execute(
                "UPDATE own SET decided_at = decided_at + 86400000000, subject = ? || subject",
                [chr(64 + copy)],
            )
            log.execute("UPDATE labels SET subject = ? || subject", [chr(64 + copy)])
            log.execute("INSERT INTO whyserve_figures SELECT * FROM own")
            log.execute("INSERT INTO whyserve_outcomes SELECT * FROM labels")
            for table in ("own", "labels"):
                log.execute(f"UPDATE {table} SET subject = substr(subject, 2)")


def run():
    with tempfile.TemporaryDirectory() as name, Server(name) as server:
        _record(name, client := Client(server.url))
        _multiply(Path(name, ".decisions/log.sqlite"))
        site = SimpleNamespace(
            megabytes=lambda: sum(each.memory_info().rss for each in server.family()) / 2**20
        )
        for measure in ("drift", "performance", "fairness"):
            idle, start = site.megabytes(), time.perf_counter()
            with MemoryLog(site, 0.05) as memory:
                result = getattr(client, measure)("m")
                seconds = time.perf_counter() - start
            assert result["details"]["rows"] == RECORDED * COPIES
            work = f"{measure} of {RECORDED * COPIES:,} records"
            yield Measurement(work, "s", seconds, {"allowed": ALLOWED_SECONDS}, 1)
            yield Measurement("its memory", "MB", max(memory) - idle, {"allowed": ALLOWED_MB}, 1)
