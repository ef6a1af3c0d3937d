"""A ranker on a server: files, jobs, the log, a challenger, monitors, the review and erasure."""

from types import SimpleNamespace

import numpy as np
import orjson
import pandas as pd
import pytest

from tests.decisions.searching import contents, files_in
from tests.monitoring.test_traffic import event
from tests.support.searches import FEATURES, fitted, measured, ndcg_by_query, ndcg_of, searches
from tests.support.servers import Server, wait_until
from whyserve import Client, InvalidInput, Registry
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Selection
from whyserve.decisions.sql import scanning

pytestmark = pytest.mark.slow

PAST = searches()
SPEC = {"target": "grade", "query_column": "search", "id_column": "page"}
COLUMNS = ["page", "search", *FEATURES]


def traffic(seed, count=40):
    """The same pages come in every search, at the same time."""
    rows = searches(count, seed)
    return rows.assign(page=rows.groupby("search").cumcount(), at="2026-10-01T09:00")


@pytest.fixture(scope="module")
def site(tmp_path_factory, database_url):
    registry, model = Registry(tmp_path_factory.mktemp("site")), fitted("lightgbm", PAST)
    env = {"WHYSERVE_ADMIN_KEYS": "admin", "WHYSERVE_DATABASE_URL": database_url or ""}
    with Server(registry.path, env=env) as server:
        client = Client(server.url, "admin")
        server.http.headers["Authorization"] = "Bearer admin"

        def served(name, rows, **fields):
            registry.register(name, model, PAST, **SPEC)
            client.explain(name, rows[[*COLUMNS, "at"]], record=True, time_column="at", **fields)
            return client.outcomes(name, rows["page"], rows["grade"], queries=rows["search"])

        shared = {"registry": registry, "model": model, "database_url": database_url}
        yield SimpleNamespace(client=client, http=server.http, served=served, **shared)


def test_rows_files_and_jobs_agree_and_replay(site, tmp_path):
    rows = traffic(1)[[*COLUMNS, "grade"]]
    # As numbers, 01 and 1 would be one search.
    rows["search"] = ["0" * (at % 2) + str(at // 2) for at in pd.factorize(rows["search"])[0]]
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    site.registry.register("files", site.model, path, **SPEC)
    client, truth = site.client, pytest.approx(ndcg_of(site.model, rows))
    assert client.model("files")["task"] == "ranking"
    assert measured(client.explain("files", method="performance")) == truth
    sample = site.http.get("/models/files/sample?limit=2000").json()
    assert measured(client.explain("files", method="performance", **sample)) == truth
    for job in (False, True):
        asked = {"labels": rows["grade"], "method": "permutation", "job": job}
        result = client.explain("files", rows[COLUMNS], **asked)
        assert result["details"]["baseline"][0]["score"] == truth
        assert client.verify(result)
    regrouped = rows[COLUMNS].assign(search=np.arange(len(rows)) // 20)
    assert client.explain("files", regrouped, **asked | {"job": False})["details"]["queries"] < 40

    form = {"model_id": "files", "method": "performance", "target": "grade"}
    posted = site.http.post("/jobs", data=form, files={"file": ("rows.csv", path.read_bytes())})
    place = f"/jobs/{posted.json()['id']}"
    wait_until(lambda: site.http.get(place).json()["status"] in ("succeeded", "failed"))
    assert measured(site.http.get(f"{place}/result").json()) == truth


def test_the_log_is_measured_by_query_everywhere(site):
    client, rows = site.client, traffic(2)
    assert site.served("logged", rows) == {"matched": len(rows), "unmatched": 0}
    with pytest.raises(InvalidInput, match="give each one's query"):
        client.outcomes("logged", rows["page"], rows["grade"])
    posted = client.explain("logged", rows[COLUMNS], labels=rows["grade"], method="performance")
    result = client.performance("logged")
    assert measured(result) == pytest.approx(ndcg_of(site.model, rows))
    assert result["details"]["metrics"]["mrr"] == pytest.approx(posted["details"]["metrics"]["mrr"])
    by_rows = client.explain("logged", rows[COLUMNS], method="drift")
    errors = [
        [e["stderr"] for e in each["importances"]] for each in (client.drift("logged"), by_rows)
    ]
    assert errors[0] == pytest.approx(errors[1])

    worse = fitted("lightgbm", PAST.assign(match=0.0))
    assert site.registry.register("logged", worse, PAST, target="grade").inherited == [
        "id_column",
        "query_column",
    ]
    gaps = [ndcg_by_query(rows, each.predict(rows[FEATURES])) for each in (site.model, worse)]
    for given in ({}, {"instances": rows[COLUMNS], "labels": rows["grade"]}):
        details = (compared := client.compare("logged", versions=[1, 2], **given))["details"]
        assert (list(details["differences"]), details["better"]) == (["ndcg", "map", "mrr"], 1)
        assert details["differences"]["ndcg"]["value"] == pytest.approx(np.mean(gaps[1] - gaps[0]))
        assert client.verify(compared)
    with pytest.raises(InvalidInput, match="measured by query"):
        client.compare("logged", rows[FEATURES], labels=rows["grade"], versions=[1, 2])

    client.set_monitor("logged", "1d")
    (period,) = wait_until(lambda: client.monitor("logged")["periods"])
    assert measured(period["performance"]) == measured(result)
    wait_until(lambda: 'metric="ndcg"' in site.http.get("/metrics").text)
    page = client.review("logged", 1, format="html")
    assert "NDCG" in page
    assert not [word for word in ("R²", "RMSE", "search-") if word in page]


def test_clicks_alone_are_no_perfect_score(site):
    rows = traffic(3, count=5)
    site.registry.register("clicks", site.model, PAST, **SPEC)
    site.client.explain("clicks", rows[COLUMNS], record=True)
    clicked = rows[rows["grade"] > 0]
    site.client.outcomes("clicks", clicked["page"], [1] * len(clicked), queries=clicked["search"])
    with pytest.raises(InvalidInput, match="with a 0 for each row"):
        site.client.performance("clicks")


@pytest.mark.parametrize("by_query", [False, True])
def test_an_erased_querys_id_is_nowhere(site, by_query):
    client, name, rows = site.client, f"erased-{by_query}".lower(), traffic(4 + by_query, count=4)
    rows["page"] += 1_000 * (1 + by_query) + 100 * pd.factorize(rows["search"])[0] * (not by_query)
    theirs = rows[rows["search"] == (search := rows["search"].iloc[-1])]
    site.served(name, rows, job=True)
    client.explain(name, rows[COLUMNS], labels=rows["grade"], method="permutation", job=True)
    body = {"model_id": name, "instances": rows[COLUMNS].to_dict("records"), "keep": ["search"]}
    place = f"/jobs/{site.http.post('/jobs', json=body).json()['id']}"
    wait_until(lambda: site.http.get(place).json()["status"] == "succeeded")

    def places():
        stored = contents(files_in(site.registry.path))
        return [place for place, content in stored if search.encode() in content]

    assert places()
    erased = [client.erase(query=search)] if by_query else map(client.erase, theirs["page"])
    assert sum(erased) == len(theirs)
    assert places() == []
    assert len(site.http.get(f"{place}/result").json()["skipped"]) == len(theirs)
    left = pytest.approx(ndcg_of(site.model, rows.drop(theirs.index)))
    assert measured(client.performance(name)) == left
    client.outcomes(name, rows["page"], rows["grade"], queries=rows["search"])
    log = DecisionLog(site.database_url, site.registry.path)
    count = f"SELECT count(*) FROM whyserve_outcomes WHERE model_id = '{name}'"
    assert log.read(lambda db: db.exec_driver_sql(count).scalar()) == len(rows) - len(theirs)


def test_events_and_a_file_of_outcomes_keep_their_queries(site, tmp_path):
    client, rows = site.client, traffic(7, count=3)
    site.registry.register("logger", site.model, PAST, **SPEC)
    instances = rows[COLUMNS].to_dict("records")
    instances.append(instances[0] | {"search": "a failed search", "match": "tbc"})
    site.http.post("/models/logger/events", **event("request", 0, {"instances": instances}))

    def backlog():
        return site.http.get("/models/logger/events").json()

    wait_until(lambda: backlog()["failed"] and not backlog()["pending"])
    rows[["search", "page", "grade"]].to_csv(path := tmp_path / "grades.csv", index=False)
    assert client.outcomes("logger", path) == {"matched": len(rows), "unmatched": 0}
    assert measured(client.performance("logger")) == pytest.approx(ndcg_of(site.model, rows))
    client.erase(query="a failed search")
    assert backlog()["failed"] == 0


def test_a_sample_of_the_log_holds_whole_queries(site):
    site.served("sampled", rows := traffic(6, count=12))
    log = DecisionLog(site.database_url, site.registry.path)
    found, _ = log.read(scanning.sample, Selection(model_id="sampled"), 50)
    drawn = pd.Series([orjson.loads(text)["attributes"]["search"] for text, _ in found])
    assert 35 < len(drawn) == rows["search"].isin(drawn).sum() <= 50
