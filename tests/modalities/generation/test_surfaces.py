"""Sources through the server: the cache, the log, jobs, reports and the command line."""

import json

import pandas as pd
import pytest
import shap
from typer.testing import CliRunner

from tests.formats.remote.language_servers import Vllm
from tests.modalities.generation.models import QUESTION, ROW, SOURCES, parts_of, tiny
from tests.support.servers import Server
from whyserve import Client, InvalidInput
from whyserve.cli import app

SECRET = "Zebedee <img src=x onerror=alert(1)> owes [red]money."
OPEN = {"question": QUESTION, "sources": [SECRET, SOURCES[0]]}
BY_SENTENCE = {"per": "sentence", "parts": "sentence"}


def invoke(*arguments):
    run = CliRunner().invoke(app, [*map(str, arguments)])
    assert run.exit_code == 0, run.output
    return run.output


def test_the_command_line_takes_a_saved_pipeline_and_each_kind_of_file(tmp_path):
    tiny(kind="pieces").save_pretrained(tmp_path / "model")
    rows, place = [ROW, OPEN], ["--registry", tmp_path / "registry"]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pd.DataFrame(rows).to_parquet(tmp_path / "rows.parquet")
    as_json = pd.DataFrame(rows).assign(sources=[json.dumps(row["sources"]) for row in rows])
    as_json.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "one.json").write_text(json.dumps(ROW))
    said = invoke("register", "lm", tmp_path / "model", "--data", tmp_path / "one.json", *place)
    assert "kernel_shap, in log_probability" in said
    found = []
    for name in ("rows.jsonl", "rows.parquet", "rows.csv"):
        invoke("explain", "lm", tmp_path / name, "-o", out := tmp_path / f"{name}.json", *place)
        found.append(parts_of(json.loads(out.read_text())))
    assert found[0] == found[1] == found[2]
    invoke("verify", out, *place)
    shown = invoke("explain", "lm", tmp_path / "rows.jsonl", *place)
    assert "[red]money" in shown
    assert ROW["answer"] in shown


def test_a_result_is_drawn_and_its_texts_stay_text(lab, tmp_path):
    explainer = lab.registry.explainer(lab.register(tiny(), [ROW]))
    result = explainer.explain(ROW | OPEN | {"answer": f"{SECRET} No."}, options=BY_SENTENCE)
    result.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Zebedee &lt;img" in page
    assert "<img src=x" not in page
    assert "made of stone" in shap.plots.text(result.to_shap()[1], display=False)


@pytest.mark.slow
def test_the_server_caches_records_replays_and_erases(tmp_path):
    remote = Vllm(pipeline := tiny(kind="pieces"))
    flags = ["--remote-hosts", "127.0.0.1"]
    with (
        Server(tmp_path / "registry", *flags, env={"WHYSERVE_ADMIN_KEYS": "admin"}) as server,
        Client(server.url, api_key="admin") as client,
    ):
        client.register("local", pipeline, [ROW], id_column="id")
        spec = remote.remote(parameters={"max_tokens": 8})
        client.register("remote", None, [ROW, ROW | {"answer": None}], remote=spec)
        assert client.model("local")["task"] == "generation"
        rows = [ROW | {"id": "a"}, OPEN | {"id": "b"}]
        for model in ("local", "remote"):
            fields = {"options": BY_SENTENCE | {"parts": "source"}, "id_column": "id"}
            first = client.explain(model, rows, record=True, **fields)
            again = client.explain(model, rows, **fields)
            assert {e["cached"] for e in again.explanations} == {True}
            assert again.request["instances"] == first.request["instances"]
            assert parts_of(again) == parts_of(first)
            assert parts_of(client.explain(model, rows, job=True, **fields)) == parts_of(first)
            record = client.decision(first.explanations[-1]["record_id"])
            assert record.request["instances"][0]["answer"]
            assert client.verify(first)
            assert client.verify(record)
            assert client.review(model)

        methods = ["exact_shap", "leave_one_out"]
        assert len(client.compare("local", [ROW], methods=methods)["agreement"]) == 1
        with pytest.raises(InvalidInput, match="whole answer"):
            client.compare(
                "local", [ROW], methods=[{"method": "exact_shap", "options": BY_SENTENCE}]
            )
        assert client.erase("b")
        log = [path for path in (tmp_path / "registry").rglob("*") if path.is_file()]
        assert not [path for path in log if b"Zebedee" in path.read_bytes()]
        assert "Zebedee" not in server.log()
    remote.stop()
