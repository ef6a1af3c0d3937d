"""Release 0.1 stored rankers as regressions. `make_rankers.py` wrote the archive."""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.lab import Lab, as_json
from tests.support.searches import fitted, ndcg_of, searches
from whyserve import InvalidInput
from whyserve.service.compare.changes import replayed_changes
from whyserve.service.compare.schema import CompareRequest
from whyserve.service.compare.versions import settle


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rankers")
    ZipFile(Path(__file__).with_name("format-2-rankers.zip")).extractall(folder)
    return Lab(folder / "registry"), json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_a_stored_ranker_is_known_by_its_file_and_never_scored_by_r2(old, name):
    lab, fingerprints = old
    described = lab.describe(name)
    assert (described["task"], described["fingerprint"]) == ("ranking", fingerprints[name])
    assert lab.explain(name, described["samples"][:1])["explanations"][0]["exact"]
    for method in ("permutation", "feature_selection", "performance"):
        with pytest.raises(InvalidInput, match="query_column"):
            lab.explain(name, method=method)


def test_a_stored_regression_stays_one(old):
    assert old[0].explain("regression", method="permutation")["details"]["metric"] == "r2"


def test_it_is_compared_by_the_queries_of_its_successor(old):
    lab, rows = old[0], searches(12)
    lab.registry.register(
        "lightgbm", fitted("xgboost", rows), rows, target="grade", query_column="search"
    )
    given = {"instances": as_json(rows.drop(columns="grade")), "labels": rows["grade"].tolist()}
    request = settle(lab.service, CompareRequest(model_id="lightgbm", versions=[1, 2], **given))
    found = replayed_changes(request, lab.local.explain)["details"]["performance"]
    assert [each["metrics"]["ndcg"]["value"] for each in found] == pytest.approx(
        [ndcg_of(fitted(name, rows), rows) for name in ("lightgbm", "xgboost")]
    )
