"""The peak memory of large requests, beyond that of a server that has answered a small one."""

import base64
import io
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import orjson
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from benchmarks.harness import Measurement
from benchmarks.site import MemoryLog, Site
from whyserve import Registry

ALLOWED_MB = 256
RNG = np.random.default_rng(0)
COLUMNS = [f"x{at}" for at in range(500)]
WORDS = np.array([f"w{at:04}" for at in range(2_000)])


def _post(site, path, body):
    with site.server.http.stream("POST", path, content=orjson.dumps(body), timeout=None) as reply:
        assert reply.is_success, reply.read()
        for _ in reply.iter_bytes():
            pass


def _wide_models(registry):
    table = RNG.normal(size=(200, len(COLUMNS)))
    for alpha in (1, 10):
        registry.register("m", Ridge(alpha).fit(table, table[:, 0]), table, background=table[:5])


def _compare(site, is_large, **fields):
    table = RNG.normal(size=(1_000 if is_large else 2, len(COLUMNS)))
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in table.tolist()]
    _post(site, "/compare", {"model_id": "m", "instances": rows, "timeout_s": 600, **fields})


def _text(words, sentences=1):
    """Six characters a word."""
    return ". ".join(map(" ".join, RNG.choice(WORDS, (sentences, words // sentences))))


def _text_model(registry):
    texts = [_text(100) for _ in range(50)]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, np.arange(50) % 2)
    registry.register("m", model, texts)


def _job_of_texts(site, is_large):
    """Most have two sentences, to be quick. A few have many, which takes the most memory."""
    count, words = (1_500, 16_600) if is_large else (2, 166)
    texts = (_text(words, 2 if at % 200 else 166) for at in range(count))
    lines = b"\n".join(orjson.dumps({"text": text}) for text in texts)
    form = {"files": {"file": ("texts.jsonl", lines)}, "data": {"model_id": "m"}}
    site.server.http.get(site.finish(site.server.http.post("/jobs", **form))).raise_for_status()


def _noise(side):
    return Image.fromarray(RNG.integers(256, size=(side, side, 3), dtype=np.uint8))


def _image_model(registry):
    from torch import nn

    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    steps = {"size": (64, 64), "mean": [0.5] * 3, "std": [0.5] * 3}
    registry.register("m", nn.Sequential(*layers), [_noise(64) for _ in range(8)], image=steps)


def _explain_image(site, image, format, **fields):
    image.save(file := io.BytesIO(), format)
    instance = {"image": {"b64": base64.b64encode(file.getvalue()).decode()}}
    _post(site, "/explain", {"model_id": "m", "instances": [instance], **fields})


def _recorded_png(site, is_large):
    _explain_image(site, _noise(2_200 if is_large else 64), "PNG", record=True)


def _webp(site, is_large):
    _explain_image(site, _noise(64).resize([5_000 if is_large else 64] * 2), "WEBP")


CASES = {
    "two versions on 1,000 rows of 500 columns": (_wide_models, partial(_compare, versions=[1, 2])),
    "two methods on the same": (_wide_models, partial(_compare, methods=["auto", "linear_shap"])),
    "a job of 1,500 texts of 100,000 characters, and its first page": (_text_model, _job_of_texts),
    "a recorded PNG of 14 MB": (_image_model, _recorded_png),
    "a WebP of 25 million pixels": (_image_model, _webp),
}


def measure(work):
    register, send = CASES[work]
    with tempfile.TemporaryDirectory() as name:
        register(Registry(Path(name, "registry")))
        with Site(Path(name), 0) as site:
            send(site, False)
            idle, start = site.megabytes(), time.perf_counter()
            with MemoryLog(site, 0.01) as memory:
                send(site, True)
            note = f"{time.perf_counter() - start:.1f} s; {idle:,.0f} MB when idle"
    return Measurement(work, "MB", max(memory) - idle, {"allowed": ALLOWED_MB}, 1, note)


def run():
    return map(measure, CASES)
