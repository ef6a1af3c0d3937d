"""What the decision log costs: a recorded request, and a look-up among many records."""

import asyncio
import os
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Measurement, in_turns
from benchmarks.serving import CONNECTIONS, PROCESSES, hotel_trees, in_turns_over_http
from benchmarks.traffic import request
from tests.support.servers import Server
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Append, Record, Selection


def _requests(folder):
    trees = hotel_trees(folder)
    half = len(trees.rows) // 2
    plain = (request("/explain", trees.body(row)) for row in trees.rows[:half])
    recorded = (
        request("/explain", trees.body(row) | {"record": True, "ids": [at]})
        for at, row in enumerate(trees.rows[half:])
    )
    with Server(folder / "registry", workers=PROCESSES) as server:
        contenders = [(server.url, iter(list(sent))) for sent in (recorded, plain)]
        (ours, floor), _ = in_turns_over_http(contenders, 1)
        yield Measurement(
            "one row, recorded in SQLite, p50", "ms", ours, {"unrecorded": floor}, 0.5
        )
        _, (ours, floor) = in_turns_over_http(contenders, CONNECTIONS)
        work, note = (
            f"the same, {CONNECTIONS} connections",
            f"{ours:.0f} against {floor:.0f} a second",
        )
        yield Measurement(work, "ms/request", 1e3 / ours, {"unrecorded": 1e3 / floor}, 0.5, note)


def _filled(folder, count):
    log = DecisionLog(None, folder / str(count))
    for start in range(0, count, 10_000):
        batch = [
            Record(os.urandom(16).hex(), 0, f"id-{at}", "no", "0" * 2_000)
            for at in range(start, start + 10_000)
        ]
        asyncio.run(log.append(Append(batch.copy, start, "", "m", 1)))

    def median_ms():
        start = time.perf_counter()
        for at in range(0, count, count // 200):
            assert log.page(Selection(subject=f"id-{at}"), None, 100)[0]
        return (time.perf_counter() - start) / 200 * 1e3

    return median_ms


def run():
    with tempfile.TemporaryDirectory() as name:
        yield from _requests(Path(name))
        many, fewer = in_turns({n: _filled(Path(name), n) for n in (10**6, 10**5)}).values()
        yield Measurement("a look-up among a million", "ms", many, {"among 100,000": fewer}, 0.5)
