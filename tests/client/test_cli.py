import json
import tracemalloc
import uuid
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LinearRegression

from tests.support.data import credit
from tests.support.lab import attributions
from whyserve.readers import request

DATA = pd.DataFrame({"a": [0.0, 1.5, 2.0, 4.5], "b": [1.0, 0.0, 3.0, 4.0]})
MODEL = LinearRegression().fit(DATA, 2 * DATA["a"] - 3 * DATA["b"])


def saved_json(name="out.json"):
    return json.loads(Path(name).read_bytes())


@pytest.fixture
def rows(whyserve, applicants):
    applicants.to_csv("rows.csv", index=False)
    return "rows.csv"


@pytest.fixture
def model_files(whyserve):
    skops.io.dump(MODEL, "model.skops")
    DATA.to_csv("data.csv", index=False)


def test_register_explain_and_verify(whyserve, place, model_files):
    model_id = f"line-{uuid.uuid4().hex}"
    table = DATA.assign(y=MODEL.predict(DATA).round()).rename(columns=str.upper)
    Path("data.csv").write_text("Export\n" + table.to_csv(sep=";", decimal=","))
    Path("specs").mkdir()
    Path("specs/origin.csv").write_text("a,b\n0,0\n")
    spec = {"backgrounds": {"origin": "origin.csv"}, "reasons": {"a": {"code": "07"}}}
    Path("specs/spec.json").write_text(json.dumps(spec), "utf-8-sig")
    flags = ["--data", "data.csv", "--target", "y", "--spec", "specs/spec.json"]
    assert "version 1" in whyserve("register", model_id, "model.skops", *flags, *place).stdout
    assert model_id in whyserve("models", *place).stdout

    flags = ["--background", "origin", "--reasons", 1, "--target", "y", "-o", "out.json"]
    assert not whyserve("explain", model_id, "data.csv", *flags, *place).stderr
    result = saved_json()
    np.testing.assert_allclose(attributions(result), DATA * [2, -3], atol=1e-9)
    assert result["explanations"][1]["reasons"][0]["code"] == "07"
    assert "holds" in whyserve("verify", "out.json", *place).stdout

    result["explanations"][1]["prediction"] = 5.0
    Path("out.json").write_text(json.dumps(result))
    assert "prediction: saved 5.0" in whyserve("verify", "out.json", *place, status=1).stdout


def test_the_terminal_shows_bars_and_reasons(whyserve, place, rows, lender, applicants):
    shown = whyserve("explain", "credit", rows, "--reasons", 2, "--outputs", "bad", *place).stdout
    first = lender.explain("credit", applicants, outputs=["bad"])["explanations"][1]
    largest = first["attributions"][0]
    line = next(x for x in shown.split("Row 1")[1].splitlines() if x.startswith(largest["feature"]))
    assert float(line.split()[2]) == pytest.approx(largest["attribution"], rel=1e-3)
    assert "█" * 10 in line
    assert "Reason 1 [" in shown


@pytest.mark.slow
def test_every_kind_of_output(whyserve, place, rows):
    for name in ("out.json", "out.csv", "out.parquet", "out.html"):
        assert "4 explanations" in whyserve("explain", "credit", rows, "-o", name, *place).stdout
    values = [a["attribution"] for e in saved_json()["explanations"] for a in e["attributions"]]
    assert pd.read_parquet("out.parquet")["attribution"].tolist() == values
    np.testing.assert_allclose(pd.read_csv("out.csv")["attribution"], values)
    assert "<svg" in Path("out.html").read_text("utf-8")
    printed = json.loads(whyserve("explain", "credit", rows, "--json", *place).stdout)
    assert attributions(printed).equals(attributions(saved_json()))


def test_dataset_methods_take_labels_from_a_column(whyserve, place, lender):
    rows, labels = (table.head(80) for table in credit())
    rows.assign(Status=labels).to_excel("rows.xlsx")
    flags = ["--method", "permutation", "--option", "repeats=2", "--target", "Status", "--json"]
    found = json.loads(whyserve("explain", "credit", "rows.xlsx", *flags, *place).stdout)
    fields = {"method": "permutation", "options": {"repeats": 2}, "labels": labels}
    assert found["importances"] == lender.explain("credit", rows, **fields)["importances"]


def test_without_rows_it_ranks_the_features(whyserve, place):
    assert (
        "Importance" in whyserve("explain", "credit", "--method", "tree_importance", *place).stdout
    )
    assert "Mean size" in whyserve("explain", "credit", *place).stdout


def test_models_describes_one(whyserve, place):
    shown = whyserve("models", "credit", *place).stdout
    assert "Wealth (Assets, Debt)" in shown
    assert "yes, as tree_shap" in shown
    assert json.loads(whyserve("models", "credit", "--json", *place).stdout)["version"] == 1


@pytest.mark.slow
def test_the_readers_flags_and_warnings_reach_both_commands(whyserve, place, model_files):
    model_id = f"line-{uuid.uuid4().hex}"
    Path("data.csv").write_text("a;b\n1.500;2\n;\n3.000;4\n")
    register = ["register", model_id, "model.skops", "--data", "data.csv", *place]
    for words in (register, ["explain", model_id, "data.csv", "-o", "out.json", *place]):
        assert "--decimal" in whyserve(*words, status=2).stderr
        assert "Warning: data.csv: rows with no values" in whyserve(*words, "--decimal", ",").stderr
    assert [row["a"] for row in saved_json()["request"]["instances"]] == [1500, 3000]


def test_a_file_in_many_chunks_gives_the_result_of_one(whyserve, lender, monkeypatch):
    monkeypatch.setattr(request, "CHUNK_CELLS", 13 * 25)
    monkeypatch.setattr("whyserve.engine.plan.Plan.rows_within", lambda *_: 10)
    rows, place = credit()[0].head(90), ["--registry", lender.registry.path]
    rows.to_csv("rows.csv", index=False)
    whyserve("explain", "credit", "rows.csv", "--summarize", "-o", "out.json", *place)
    whole = lender.explain("credit", rows, summarize=True)
    assert [e["instance"] for e in saved_json()["explanations"]] == list(range(90))
    assert saved_json()["request"] == whole["request"]
    whyserve("verify", "out.json", *place)

    rows.loc[77, "Income"] = np.inf
    rows.to_csv("rows.csv", index=False)
    assert "77.Income" in whyserve("explain", "credit", "rows.csv", *place, status=2).stderr


def test_memory_does_not_grow_with_the_file(whyserve, model_files, monkeypatch):
    monkeypatch.setattr(request, "CHUNK_CELLS", 500)
    whyserve("register", "line", "model.skops", "--data", "data.csv")
    peaks = []
    for count in (10, 500, 5_000):
        DATA.sample(count, replace=True, random_state=0).to_csv("rows.csv", index=False)
        tracemalloc.start()
        whyserve("explain", "line", "rows.csv", "-o", "out.json")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(saved_json()["explanations"]) == 5_000
    assert peaks[2] < 2 * peaks[1]


def test_a_pickle_needs_trust_which_a_spec_cannot_give(whyserve, model_files):
    joblib.dump(MODEL, "model.joblib")
    words = ["register", "line", "model.joblib", "--data", "data.csv"]
    assert "--trust" in whyserve(*words, status=2).stderr
    Path("spec.json").write_text('{"trust": true}')
    assert "spec.trust" in whyserve(*words, "--spec", "spec.json", status=2).stderr
    whyserve(*words, "--trust")


def test_values_stay_text_in_the_terminal(whyserve, lender, applicants):
    applicants.assign(Home="[/red]\x1b]0;x\x07").to_csv("rows.csv", index=False)
    done = whyserve("explain", "credit", "rows.csv", "--registry", lender.registry.path)
    assert "[/red]" in done.stdout
    assert "\x1b" not in done.output


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["explain", "debit", "rows.csv"], "no model 'debit'"),
        (["explain", "credit", "absent.csv"], "absent.csv"),
        (["explain", "credit", "rows.csv", "--method", "magic"], "tree_shap"),
        (["explain", "credit", "rows.csv", "--option", "speed"], "NAME=VALUE"),
        (["explain", "credit", "rows.csv", "--target", "Status"], "Status"),
        (["explain", "credit", "rows.csv", "--decimal", ";"], "decimal"),
        (["explain", "credit", "rows.csv", "-o", "out.doc"], ".parquet"),
        (["explain", "credit", "rows.csv", "-o", "absent/out.csv"], "no folder"),
        (["explain", "credit", "rows.csv", "-o", "rows.csv"], "overwrite"),
        (["register", "new", "absent.skops", "--data", "rows.csv"], "absent.skops"),
        (["register", "new", "--data", "rows.csv"], "Give a model"),
        (["verify", "rows.csv"], "not JSON"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(whyserve, place, rows, words, cause):
    done = whyserve(*words, *place, status=2)
    (line,) = done.stderr.splitlines()
    assert line.startswith("Error: ")
    assert cause in line


def test_the_environment_says_where_and_a_flag_wins(whyserve, lender, lender_server, monkeypatch):
    assert "no models" in whyserve("models").stdout
    monkeypatch.setenv("WHYSERVE_REGISTRY", str(lender.registry.path))
    assert "credit" in whyserve("models").stdout
    monkeypatch.setenv("WHYSERVE_URL", lender_server.url)
    assert "WHYSERVE_API_KEY" in whyserve("models", status=2).stderr
    assert "no models" in whyserve("models", "--registry", "empty").stdout


def test_each_row_is_explained_against_its_own_line_of_another_file(whyserve, place, model_files):
    model_id = f"line-{uuid.uuid4().hex}"
    whyserve("register", model_id, "model.skops", "--data", "data.csv", *place)
    rivals = DATA[::-1].reset_index(drop=True)
    rivals.rename(columns=str.upper).to_csv("rivals.csv", sep=";", decimal=",", index=False)
    whyserve("explain", model_id, "data.csv", "--against", "rivals.csv", "-o", "out.json", *place)
    np.testing.assert_allclose(attributions(saved_json()), (DATA - rivals) * [2, -3])
    assert "holds" in whyserve("verify", "out.json", *place).stdout
