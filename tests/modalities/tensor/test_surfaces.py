"""`by` through the server: its cache, jobs, forms, the log, comparisons and the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.support.sequences import AXES, forecast, windows
from tests.support.servers import Server, wait_until
from whyserve import Client, Registry
from whyserve.cli import app

ROWS = windows()[0].round(3)
SERIES = {f"series={name}" for name in AXES["series"]}


def attributions(result):
    return [e["attributions"] for e in result["explanations"]]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    rule = {"threshold": 0, "adverse": "above"}
    for scale in (2, 1):
        model = lambda x, scale=scale: scale * forecast(x)[:, 0]  # noqa: E731
        registry.register("jobless", model, ROWS, axes=AXES, background=20, decision=rule)
    return registry


@pytest.fixture(scope="module")
def server(registry):
    with Server(registry.path) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


def test_each_choice_has_its_own_cache_entry_and_replays(client, registry):
    explainer = registry.explainer("jobless")
    assert client.model("jobless")["schema"]["axes"] == AXES
    for by in (None, {"lag": 1, "series": 1}, "lag", {"lag": 2}, "series"):
        first, second = (client.explain("jobless", ROWS[:1], by=by) for _ in range(2))
        assert [each.explanations[0]["cached"] for each in (first, second)] == [False, True]
        assert attributions(second) == attributions(explainer.explain(ROWS[:1], by=by))
        assert first.request.get("by") == by
        assert client.verify(first)


def test_jobs_forms_and_the_command_line_give_the_same(client, server, registry, tmp_path):
    by, explainer = {"lag": 2}, registry.explainer("jobless")
    expected, wide = explainer.explain(ROWS[:3], by=by), explainer.transform(ROWS[:3], by=by)
    assert attributions(client.explain("jobless", ROWS[:3], by=by, job=True)) == attributions(
        expected
    )
    assert client.transform("jobless", ROWS[:3], by=by).equals(wide)

    (path := tmp_path / "rows.json").write_text(json.dumps(ROWS[:3].tolist()))
    for field, names in ((json.dumps(by), {"lag=-4..-3", "lag=-2..-1"}), ("series", SERIES)):
        form = {"data": {"model_id": "jobless", "by": field}}
        job = server.http.post("/jobs", **form, files={"file": (path.name, path.read_bytes())})
        assert job.status_code == 202, job.text
        wait_until(lambda job=job: server.http.get(job.headers["location"]).json()["finished_at"])
        table = server.http.get(f"{job.headers['location']}/result", params={"format": "csv"})
        assert set(pd.read_csv(io.BytesIO(table.content))["feature"]) == names

    out = tmp_path / "out.json"
    for flags in (["-o", str(out)], []):
        command = ["explain", "jobless", str(path), "--url", server.url, "--by", "lag=2", *flags]
        run = CliRunner().invoke(app, command)
        assert run.exit_code == 0, run.output
    assert "lag=-2..-1" in run.output
    assert attributions(json.loads(out.read_bytes())) == attributions(expected)


def test_records_replay_and_are_monitored_by_series(client):
    moved = ROWS[:100] + np.array([0, 2, 0], np.float32)
    client.explain("jobless", moved[:60], by="series", record=True)
    client.explain("jobless", moved[60:], by={"series": 1}, record=True, reasons={})
    other = client.explain("jobless", moved[:1], by={"lag": 2}, record=True)
    assert client.verify(client.decision(other.explanations[0]["record_id"]))
    drift = client.drift("jobless")
    assert drift.details["drifted"] == ["series=jobless"]
    assert {entry["feature"] for entry in drift.importances} == SERIES
    shift = forecast(moved)[:, 0].mean() - forecast(ROWS)[:, 0].mean()
    assert drift.details["prediction_shift"] == pytest.approx(shift, abs=1e-5)
    assert any("100 of the 101 records" in text for text in drift.warnings)
    assert "series=jobless" in json.dumps(client.review("jobless"))


def test_methods_and_versions_are_compared_by_series(client):
    compared = client.compare("jobless", ROWS[:2], methods=["exact_shap", "lime"], by="series")
    assert compared["masked"] == [0, 1, 2, 3]
    for method in compared["methods"]:
        assert {entry["feature"] for entry in attributions(method)[0]} == SERIES
    changes = client.compare("jobless", ROWS[:2], versions=[1, 2], by="series")
    assert set(changes.to_frame()["feature"]) == SERIES
    assert client.verify(changes)
