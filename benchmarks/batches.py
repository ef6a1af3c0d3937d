"""Batches beside their kernel and woodelf: XGBoost, 300 trees of depth 6, on hotel rates.

Jobs are timed in CPU seconds of all the service's processes, and folders by the clock, from the
command's start to its end.
"""

import importlib.util
import io
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost

from benchmarks.explainer import kernel_of
from benchmarks.harness import Measurement
from benchmarks.site import Site
from tests.support import data
from tests.support.servers import WHYSERVE
from whyserve import Registry

JOB_ROWS, FOLDER_ROWS = 200_000, (1_000_000, 10_000_000)
ROUNDS = 3


def register(folder):
    features, price = data.hotel_rates()
    table = data.as_numbers(features)
    model = xgboost.XGBRegressor(n_estimators=300, max_depth=6, n_jobs=1).fit(table, price)
    background = table.sample(100, random_state=0)
    registry = Registry(folder / "registry")
    registry.register("hotels", model, table, background=background, id_column="account")
    return table, model, background, kernel_of(registry.explainer("hotels"))


def accounts(table, count, first=0):
    """No two rows are the same."""
    rows = table.sample(count, replace=True, random_state=first).reset_index(drop=True)
    rows["lead_time"] += np.random.default_rng(first).random(count)
    return rows.assign(account=first + np.arange(count))


def _cpu_seconds(site):
    """Of the API process, and of all, with the children that have ended."""
    seconds = [sum(member.cpu_times()[:4]) for member in site.server.family()]
    return np.array([sum(site.server.family()[0].cpu_times()[:2]), sum(seconds)])


def jobs(folder, table, kernel, count=JOB_ROWS):
    frame = accounts(table, count)
    rows, content = np.ascontiguousarray(frame[table.columns], float), frame.to_parquet()
    with Site(folder, 0) as site:

        def job(layout, content):
            before, http = _cpu_seconds(site), site.server.http
            form = {"model_id": "hotels"}
            path = site.finish(
                http.post("/jobs", files={"file": ("a.parquet", content)}, data=form)
            )
            reply = http.get(path, params={"format": "parquet", "layout": layout})
            return _cpu_seconds(site) - before, io.BytesIO(reply.content)

        def kernel_seconds():
            start = time.process_time()
            kernel(rows)
            return time.process_time() - start

        found = pq.read_table(job("wide", frame[:1000].to_parquet())[1]).to_pandas()
        np.testing.assert_allclose(
            found.filter(like="attribution_"), kernel(rows[:1000]), atol=1e-9
        )
        for layout, allowed in ("wide", 2.5), ("long", 4):
            turns = [(kernel_seconds(), *job(layout, content)[0]) for _ in range(ROUNDS)]
            floor, api, total = map(median, zip(*turns, strict=True))
            work = f"A job of {count:,} rows and its {layout} Parquet file"
            note = f"{total / floor:.2f} times the kernel"
            yield Measurement(work, "CPU s", total, {"kernel": floor}, 1 / allowed, note)
            note = f"{api / total:.0%} of it; 25% is allowed"
            yield Measurement("Its API process", "CPU s", api, {"all": total}, 4, note)


def _source(folder, table, count):
    """One file with one row group, which is the hardest to share and to read in little memory."""
    pieces = (accounts(table, min(count, 10**6), first) for first in range(0, count, 10**6))
    whole = pa.concat_tables(map(pa.table, pieces))
    (source := folder / f"in-{count}").mkdir()
    pq.write_table(whole, source / "rows.parquet", row_group_size=count)
    return source


def _command(folder, source, workers):
    """Seconds, and the peak memory of all its processes in MB."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    flags = ["-o", f"{folder}/out/", "--registry", folder / "registry", "--workers", workers]
    start, peak = time.perf_counter(), 0
    words = map(str, [*WHYSERVE, "explain", "hotels", source, *flags])
    process = psutil.Popen(list(words), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children()]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 2**20


def _woodelf_seconds(folder, source, model, background):
    """The same work in its best way, all the rows in one call. It checks our parts too."""
    from woodelf import WoodelfExplainer

    start = time.perf_counter()
    rows = pq.read_table(source).to_pandas()
    features = rows[background.columns]
    values = WoodelfExplainer(model, background).shap_values(features, verbose=False)
    columns = {"account": rows["account"], "prediction": model.predict(features)}
    columns |= dict(zip(background.columns, np.asarray(values).T, strict=True))
    pq.write_table(pa.table(columns), folder / "woodelf.parquet")
    seconds = time.perf_counter() - start
    ours = pq.read_table(folder / "out").to_pandas().filter(like="attribution_")
    assert np.median(np.abs(ours.to_numpy() - np.asarray(values)).max(axis=1)) < 1e-2
    return seconds


def folders(folder, table, model, background, counts=FOLDER_ROWS):
    small, large = (_source(folder, table, count) for count in counts)
    (seconds, memory), peers = _command(folder, small, 1), {}
    if importlib.util.find_spec("woodelf"):  # it needs Python 3.12
        peers["woodelf"] = _woodelf_seconds(folder, small, model, background)
    yield Measurement(f"A folder of {counts[0]:,} rows, one worker", "s", seconds, peers, 10)
    one, peak = _command(folder, large, 1)
    work, note = f"A folder of {counts[1]:,} rows", f"{peak / memory:.2f} times as much"
    yield Measurement(f"{work}: memory", "MB", peak, {f"{counts[0]:,} rows": memory}, 1 / 1.2, note)
    two, _ = _command(folder, large, 2)
    yield Measurement(f"{work}, two workers", "s", two, {"one worker": one}, 1.8)


def run():
    with tempfile.TemporaryDirectory() as name:
        table, model, background, kernel = register(folder := Path(name))
        yield from jobs(folder, table, kernel)
        yield from folders(folder, table, model, background)
