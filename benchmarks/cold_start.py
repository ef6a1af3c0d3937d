"""From the command to the first answer, with one XGBoost model and one worker."""

import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import Measurement
from benchmarks.serving import Peer, hotel_trees
from tests.support.servers import Server

ROUNDS = 5


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trees = hotel_trees(folder)
        starts = {"ours": lambda: Server(folder / "registry"), "peer": lambda: Peer(folder, 1)}
        seen = [[_first_answer(start(), trees) for start in starts.values()] for _ in range(ROUNDS)]
    for at, (what, unit) in enumerate([("to the first answer", "s"), ("resident memory", "MB")]):
        ours, peer = (median(each[at] for each in own) for own in zip(*seen, strict=True))
        yield Measurement(what, unit, ours, {"FastAPI + shap": peer}, None if at else 1)


def _first_answer(server, subject):
    start = time.perf_counter()
    with server:
        server.http.post("/explain", json=subject.body(subject.rows[0])).raise_for_status()
        seconds = time.perf_counter() - start
        time.sleep(3)  # for what is prepared after the first answer
        return seconds, sum(member.memory_info().rss for member in server.family()) / 1e6
