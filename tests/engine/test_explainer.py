"""The Explainer, against the model as its owner calls it, brute force and a server."""

import asyncio
import gc
import io
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from tests.decisions.lending import register_lender
from tests.support.data import credit, credit_pipeline
from tests.support.lab import attributions
from tests.support.servers import Server
from tests.support.truth import brute_force_shapley
from whyserve import Client, Explainer, InvalidInput, Registry, Result, TimedOut
from whyserve.registry import snapshot
from whyserve.registry.loading import load
from whyserve.results.differences import differences

NUMBERS = np.random.default_rng(0).normal(size=(60, 4))


def product(rows):
    return rows[:, 0] * rows[:, 1] + np.sin(rows[:, 2])


@pytest.fixture(scope="module")
def explainer():
    rows, labels = credit()
    return Explainer(credit_pipeline(), rows, labels=labels, background=20)


@pytest.fixture
def rows():
    return credit()[0].iloc[[5, 29, 3]]


def test_it_gives_shapley_values_of_the_callers_function():
    result = Explainer(product, NUMBERS, background=NUMBERS[:7]).explain(NUMBERS[50])
    assert isinstance(result, Result)
    truth = brute_force_shapley(product, NUMBERS[50], NUMBERS[:7])
    np.testing.assert_allclose(attributions(result).iloc[0], truth, atol=1e-12)


def test_it_gives_the_servers_result(tmp_path, rows):
    register_lender(registry := Registry(tmp_path))
    own, rows = registry.explainer("credit"), rows.assign(Home=["rent", "tent", None])
    requests = [
        {"reasons": {"count": 2}, "top_k": 3, "ids": ["a", 2, "c"]},
        {"method": "kernel_shap", "options": {"max_evaluations": 3000}, "summarize": True},
        {"background": rows, "outputs": "good", "units": "probability"},
        {"method": "counterfactual"},
        {"method": "permutation", "labels": ["good", "bad", "good"]},
    ]
    with Server(tmp_path) as server, Client(server.url) as client:
        for fields in requests:
            result = own.explain(rows, **fields)
            served = client.explain("credit", rows, fresh=True, **fields)
            for pair in ((result, served), (served, result)):
                assert list(differences("result", *pair, 1e-12)) == []
            assert client.verify(result)


def test_a_result_is_the_callers_to_change(explainer, rows):
    first = explainer.explain(rows)
    kept = pickle.loads(pickle.dumps(first))
    first["model"].clear(), first["request"]["groups"].update(a=["Age"]), first.warnings.append("")
    assert explainer.explain(rows) == kept


def test_fitting_the_model_again_changes_nothing():
    model = LinearRegression().fit(NUMBERS, NUMBERS[:, 0])
    explainer, before = Explainer(model, NUMBERS), clone(model).fit(NUMBERS, NUMBERS[:, 0])
    model.fit(NUMBERS, NUMBERS[:, 1])
    table = explainer.transform(NUMBERS)
    np.testing.assert_allclose(table["prediction"], before.predict(NUMBERS), atol=1e-12)


def test_it_works_in_a_running_loop_and_from_threads(explainer):
    rows = credit()[0].head(24).assign(Home=[f"home {at}" for at in range(24)])
    whole = attributions(explainer.explain(rows))

    async def in_a_notebook():
        return explainer.explain(rows)

    pd.testing.assert_frame_equal(attributions(asyncio.run(in_a_notebook())), whole)
    with ThreadPoolExecutor(8) as threads:
        alone = list(threads.map(lambda at: explainer.explain(rows[at : at + 1]), range(24)))
    np.testing.assert_allclose(pd.concat(map(attributions, alone)), whole, atol=1e-9)


def test_its_pickle_opens_in_another_process(explainer, rows, tmp_path):
    script = (
        "import pickle, sys; explainer, rows = pickle.load(sys.stdin.buffer);"
        "pickle.dump(explainer.transform(rows), sys.stdout.buffer);"
        "assert not {'fastapi', 'redis', 'celery', 'httpx', 'sqlalchemy'} & {*sys.modules}"
    )
    sent = pickle.dumps((explainer, rows))
    done = subprocess.run(
        [sys.executable, "-c", script], input=sent, capture_output=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    pd.testing.assert_frame_equal(pickle.loads(done.stdout), explainer.transform(rows))
    assert not list(tmp_path.iterdir())


def test_a_frames_index_names_its_rows_unless_they_have_ids(explainer, rows):
    rows = rows.set_axis(pd.Index(["x", "y", "x"], name="case"))
    result = explainer.explain(rows)
    frame = result.to_frame()
    assert frame.index.name == "case"
    assert list(frame.index) == [rows.index[at] for at in frame["instance"]]
    assert list(result.to_shap().instance_names) == ["x", "y", "x"]
    with_ids = explainer.explain(rows, ids=[7, 8, 9])
    assert list(with_ids.to_shap().instance_names) == [7, 8, 9]
    assert with_ids.to_frame().index.is_unique


def test_dataset_methods_take_the_stored_sample(explainer):
    result = explainer.explain(method="tree_importance")
    assert {entry["feature"] for entry in result.importances} == set(credit()[0].columns)


def test_long_work_shows_a_bar_and_stops_at_its_timeout(explainer, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(
        "rich.console.Console", lambda **_: Console(file=screen, force_terminal=True)
    )
    monkeypatch.setattr("whyserve.engine.explainer._BAR_SECONDS", 0)
    monkeypatch.setattr("whyserve.engine.plan.Plan.rows_within", lambda *_: 10)
    rows = credit()[0].head(50)
    explainer.transform(rows, progress=False)
    assert not screen.getvalue()
    explainer.explain(rows)
    assert "50 of 50 rows" in screen.getvalue()
    with pytest.raises(TimedOut):
        explainer.explain(rows, timeout_s=1e-9)


@pytest.mark.parametrize(
    ("fields", "loc"),
    [
        ({"record": True}, ["record"]),
        ({"model_version": 2}, ["model_version"]),
        ({"metod": "lime"}, ["metod"]),
        ({"options": {"depth": 1}}, ["options", "depth"]),
    ],
)
def test_a_wrong_field_is_named(explainer, rows, fields, loc):
    with pytest.raises(InvalidInput) as caught:
        explainer.explain(rows, **fields)
    assert caught.value.errors[0]["loc"] == loc


def test_a_process_loads_a_model_once_and_keeps_only_the_latest(monkeypatch):
    sent = pickle.dumps(Explainer(LinearRegression().fit(NUMBERS, NUMBERS[:, 0]), NUMBERS))
    loads = []
    monkeypatch.setattr(snapshot, "load", lambda *given: loads.append(1) or load(*given))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: pickle.loads(sent).transform(NUMBERS), range(8)))
    assert len(loads) == 1
    first = weakref.ref(pickle.loads(sent)._snapshot.loaded)
    for shift in range(7):
        other = Explainer(LinearRegression().fit(NUMBERS, NUMBERS[:, 1] + shift), NUMBERS)
        table = pickle.loads(pickle.dumps(other)).transform(NUMBERS[:1])
        assert table["prediction"][0].as_py() == pytest.approx(NUMBERS[0, 1] + shift)
    gc.collect()
    assert first() is None
