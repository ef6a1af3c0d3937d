import io
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from tests.methods.models import TABLE, fitted, risk
from tests.support.lab import Lab, attributions
from tests.support.servers import WHYSERVE, Server
from whyserve import Client, InvalidInput, Result
from whyserve.presentation import reports
from whyserve.presentation.charts.contrasts import cohort_map

DECISION = {"threshold": 0.3, "above": "decline", "below": "approve"}
ROWS = TABLE[:90].assign(branch=["007", "7", None] * 30)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("registry"))
    for name, size in (("boosted", 8), ("linear", 20)):
        lab.registry.register("m", *fitted(name), decision=DECISION, background=size)
    return lab


@pytest.fixture(scope="module")
def client(lab):
    with Server(lab.registry.path) as server:
        yield Client(server.url)


@pytest.mark.parametrize("column", ["branch", "Records"])
@pytest.mark.parametrize("job", [False, True])
def test_a_cohort_is_the_summary_of_its_own_rows(client, column, job):
    result = client.explain("m", ROWS, summarize=True, group_by=column, job=job)
    assert result.explanations == []
    sizes = attributions(client.explain("m", TABLE[:90])).abs()
    assert sum(cohort["rows"] for cohort in result.cohorts) == 90
    for cohort in result.cohorts:
        own = sizes[
            ROWS[column].isna() if cohort["value"] is None else ROWS[column] == cohort["value"]
        ]
        assert cohort["rows"] == len(own)
        assert {e["feature"]: e["importance"] for e in cohort["importances"]} == pytest.approx(
            own.mean().to_dict()
        )
    assert len(result.to_frame()) == 6 * len(result.cohorts)
    assert client.verify(result)
    result.cohorts[0]["importances"][0]["importance"] += 1
    assert not client.verify(result)


def test_a_cohort_counts_the_rows_of_each_predicted_class_and_has_signed_means(lab):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=list("abc"))
    model = LogisticRegression().fit(table, table.to_numpy().argmax(axis=1))
    model_id, predicted = lab.register(model, table), model.predict(table)
    rows = table.assign(half=table.a > 0)
    result = lab.explain(model_id, rows, summarize=True, group_by="half")
    each, counts = attributions(lab.explain(model_id, table)), {}
    for cohort in result["cohorts"]:
        for entry in cohort["importances"]:
            own = (rows.half == cohort["value"]) & (predicted == int(entry["output"]))
            assert entry["rows"] == own.sum() < cohort["rows"]
            assert entry["mean"] == pytest.approx(each[entry["feature"]][own].mean())
            counts[cohort["value"], entry["output"]] = own.sum()
    assert dict(Result(result).to_frame().groupby(["cohort", "output"])["rows"].max()) == counts
    tips = " ".join(cell["tip"] for cell in cohort_map(result, "0")["data"]["values"])
    assert f"over {counts[True, '0']} rows of yes" in tips


def test_cohorts_of_the_stored_sample_and_their_limits(lab):
    result = lab.explain("m", summarize=True, group_by="Home")
    assert {c["value"]: c["rows"] for c in result["cohorts"] if c["value"]} == TABLE[
        "Home"
    ].value_counts().to_dict()
    assert b"<svg" in reports.render(result, "html")
    for fields, message in [
        ({"group_by": "Income"}, "more than 100"),
        ({"group_by": "Age"}, "no column"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            lab.explain("m", summarize=True, **fields)
    with pytest.raises(InvalidInput, match="set summarize"):
        lab.explain("m", TABLE[:2], group_by="Home")


@pytest.mark.parametrize("count", [40, 1_001])
def test_two_versions_of_the_same_rows(client, count):
    rows = TABLE[:count]
    result = client.compare("m", rows, versions=[1, 2], ids=rows.index + 100, top_k=2)
    before, after = (risk(name)(rows) for name in ("boosted", "linear"))
    assert [e["changed"] for e in result.changes] == ((before >= 0.3) != (after >= 0.3)).tolist()
    assert result.details["changed"] == sum(e["changed"] for e in result.changes) > 0
    moves = np.log(after / (1 - after) / before * (1 - before))
    added = [
        e["base_shift"] + e["rest"] + sum(s["shift"] for s in e["shifts"]) for e in result.changes
    ]
    np.testing.assert_allclose(added, moves, atol=1e-9)
    assert result.background["rows"] == 8  # the first version's
    assert result.to_frame()["id"].tolist()[:3] == [100, 100, 101]
    assert b"<svg" in reports.render(result, "html")
    assert client.verify(result)
    result.changes[0]["shifts"][0]["shift"] += 1
    assert not client.verify(result)


def test_the_commands(lab, client, tmp_path):
    def run(*words):
        where = ["--registry", lab.registry.path]
        return subprocess.check_output([*WHYSERVE, *words, *where], cwd=tmp_path, text=True)

    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    compared = Result(json.loads(run("compare", "m", "rows.csv", "--versions", "1", "2", "--json")))
    assert (
        compared.details["changed"] == client.compare("m", ROWS, versions=[1, 2]).details["changed"]
    )
    assert client.verify(compared)
    run("explain", "m", "rows.csv", "--group-by", "branch", "-o", "cohorts.csv")
    table = pd.read_csv(io.StringIO((tmp_path / "cohorts.csv").read_text()), dtype=str)
    assert table["cohort"].fillna("").value_counts().to_dict() == {"007": 6, "7": 6, "": 6}


@pytest.mark.parametrize("method", ["counterfactual", "shap_interactions", "anchors", "ale"])
def test_a_job_gives_what_explain_gives_and_both_are_cached(client, method):
    asked = {"model_version": 1, "method": method}
    by_job, direct = (client.explain("m", TABLE[:3], job=job, **asked) for job in (True, False))
    assert by_job.to_frame().equals(direct.to_frame())
    assert '"cached": true' in json.dumps(direct)
