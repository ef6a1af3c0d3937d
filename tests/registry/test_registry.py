import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from tests.support.models import Formula
from tests.support.servers import Process, wait_until
from whyserve import Conflict, InvalidInput, NotFound, Registry, Unavailable
from whyserve.core.errors import require
from whyserve.service import work

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
ROW = [{"a": 1.0, "b": 1.0}]


def scaled(factor):
    return LinearRegression().fit(DATA, factor * DATA["a"])


def prediction(lab, model_id, **fields):
    return lab.explain(model_id, ROW, **fields)["explanations"][0]["prediction"]


def visible(registry):
    return sorted({path.name for path in registry.path.glob("*")} - {".lock", ".locks", ".changed"})


def test_versions_and_aliases_name_their_own_models(lab):
    first, second = (lab.registry.register("m", scaled(k), DATA) for k in (1, 2))
    lab.registry.set_alias("m", "champion", 1)
    assert (first.version, second.version) == (1, 2)
    assert first.fingerprint != second.fingerprint
    assert prediction(lab, "m") == pytest.approx(2)
    for version in (1, "1", "champion"):
        assert prediction(lab, "m", model_version=version) == pytest.approx(1)
    with pytest.raises(NotFound, match="champion"):
        prediction(lab, "m", model_version="challenger")


def test_a_retired_number_is_never_used_again(lab):
    for factor in (1, 2):
        lab.registry.register("m", scaled(factor), DATA)
    lab.registry.set_alias("m", "champion", 1)
    with pytest.raises(Conflict, match="champion"):
        lab.registry.retire("m", 1)
    lab.registry.retire("m", 2)
    assert prediction(lab, "m") == pytest.approx(1)
    assert lab.registry.register("m", scaled(3), DATA).version == 3


def test_the_background_is_part_of_the_fingerprint(lab):
    model = scaled(1)
    versions = [lab.registry.register("m", model, DATA, background=n) for n in (5, 5, 6)]
    assert versions[0].fingerprint == versions[1].fingerprint != versions[2].fingerprint


def test_registrations_at_once_all_succeed(tmp_path):
    def register(factor):
        return Registry(tmp_path).register("m", scaled(factor), DATA).version

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(register, range(4))) == [1, 2, 3, 4]


@pytest.mark.parametrize("model_id", ["../up", "a/b", "..", ".jobs", "", "a\n", "x" * 101, "/abs"])
def test_a_model_id_cannot_leave_the_folder(lab, model_id):
    with pytest.raises(InvalidInput, match="model id"):
        lab.registry.register(model_id, scaled(1), DATA)
    assert not list(lab.registry.path.parent.iterdir())


@pytest.mark.parametrize(
    ("model", "data", "spec", "reason"),
    [
        (LinearRegression(), DATA, {}, "fit"),
        (object(), DATA, {}, "not a model"),
        (scaled(1), DATA[["a"]], {}, "no such column"),
        (scaled(1), DATA[:0], {}, "no rows"),
        (scaled(1), np.ones((5, 3)), {}, "2 columns"),
        (scaled(1), DATA.assign(a="text"), {}, "could not convert"),
        (scaled(1), DATA, {"groups": {"g": ["z"]}}, "no column 'z'"),
        (scaled(1), DATA, {"target": "y"}, "no such column"),
        (scaled(1), DATA, {"labels": [1, 2]}, "2 labels for 300 rows"),
        (scaled(1), DATA, {"backgrund": 5}, "backgrund"),
        (Formula(lambda x: np.random.default_rng().random(len(x))), DATA, {}, "from call to call"),
        (Formula(lambda x: x[:, 0] - x[:, 0].mean()), DATA, {}, "other rows of the batch"),
        (Formula(lambda x: np.full(len(x), np.nan)), DATA, {}, "NaN"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(lab, model, data, spec, reason):
    with pytest.raises(InvalidInput, match=reason):
        lab.registry.register("m", model, data, **spec)
    assert visible(lab.registry) == []


def test_a_killed_registration_leaves_nothing(lab):
    program = (
        "import sys, time, whyserve, numpy; from tests.support.models import Formula;"
        "model = Formula(lambda x: (print('running', flush=True), time.sleep(600)));"
        "whyserve.Registry(sys.argv[1]).register('m', model, numpy.ones((3, 2)))"
    )
    with Process([sys.executable, "-c", program, lab.registry.path]) as registering:
        wait_until(lambda: "running" in registering.log())
        time.sleep(1.1)
        lab.registry.sweep()
        assert len(visible(lab.registry)) == 1  # a live registration keeps its folder
    assert lab.registry.model_ids() == []
    assert lab.registry.register("m", scaled(1), DATA).version == 1
    assert visible(lab.registry) == ["m"]


@pytest.mark.parametrize("name", ["manifest.json", "rows.npz", "model/*"])
def test_a_damaged_file_is_named_and_harms_no_other_model(lab, name):
    damaged = lab.registry.register("damaged", scaled(1), DATA)
    lab.registry.register("whole", scaled(2), DATA)
    path = next(damaged.folder.glob(name))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(Unavailable, match="'damaged' is damaged"):
        prediction(lab, "damaged")
    assert prediction(lab, "whole") == pytest.approx(2)
    assert [model["id"] for model in lab.local.models()["models"]] == ["damaged", "whole"]


def test_a_version_from_a_newer_release_asks_for_an_upgrade(lab):
    manifest = lab.registry.register("m", scaled(1), DATA).folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(Conflict, match="Upgrade"):
        prediction(lab, "m")


def test_loaded_models_are_bounded(lab):
    for factor in range(10):
        assert prediction(lab, lab.register(scaled(factor), DATA[:5])) == pytest.approx(factor)
    assert len(work._models()) == 8
    assert prediction(lab, "model-1") == pytest.approx(1)


def test_every_kind_of_raw_column_reaches_the_pipeline_as_it_was_trained(lab):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "word": rng.choice(["x", "y", None], 60),
            "grade": pd.Categorical(rng.choice(["low", "high"], 60)),
            "flag": rng.random(60) < 0.5,
            "count": rng.integers(0, 9, 60),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 60), "D"),
        }
    )
    steps = make_column_transformer(
        (OneHotEncoder(), ["word", "grade"]),
        (FunctionTransformer(lambda days: days["day"].dt.month.to_frame()), ["day"]),
        remainder="passthrough",
    )
    pipeline = make_pipeline(steps, LinearRegression()).fit(table, rng.normal(size=60))
    model_id = lab.register(pipeline, table)
    kinds = [column["kind"] for column in lab.describe(model_id)["schema"]["columns"]]
    assert kinds == ["text", "text", "boolean", "integer", "datetime"]
    result = lab.explain(model_id, table[:9])
    served = [explanation["prediction"] for explanation in result["explanations"]]
    assert served == pytest.approx(pipeline.predict(table[:9]))
    assert lab.local.explain(result["request"]) == result


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(InvalidInput, match=r'pip install "\.\[onnx\]"'):
        require("a_library_that_is_absent", "onnx")
