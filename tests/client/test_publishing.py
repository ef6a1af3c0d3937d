"""A training job's last line, and what the server then says of its versions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

from tests.client.conftest import ADMIN_KEY
from tests.support.servers import wait_until
from whyserve import Client, InvalidInput, Registry, Unavailable

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
LABELS = ROWS @ [3, 1]
LINE = LinearRegression().fit(ROWS, LABELS)


@pytest.fixture
def admin(lender_server):
    with Client(lender_server.url, ADMIN_KEY, retries=0) as client:
        yield client


def test_the_client_registers_a_live_model_once(admin, lender):
    spec = {"labels": LABELS, "background": ROWS[:1] * 0, "tags": {"git": "3f2a"}}
    sent = admin.register("line", LINE, ROWS, **spec)
    stored = lender.registry.register("line", LINE, ROWS, if_changed=True, **spec)
    assert type(sent) is type(stored)
    assert (sent.version, sent.fingerprint, sent.tags) == (1, stored.fingerprint, spec["tags"])
    assert admin.model("line")["tags"] == spec["tags"]
    shares = admin.explain("line", {"a": 2, "b": 5}).to_frame()["attribution"]
    assert shares.tolist() == pytest.approx([6, 5])
    lender.registry.retire("line", 1)


def test_the_client_refuses_what_a_registry_would(admin):
    with pytest.raises(InvalidInput, match="no such column"):
        admin.register("line", LINE, ROWS[["a"]])


def test_the_command_tags_and_runs_twice(whyserve, tmp_path):
    XGBRegressor(n_estimators=2).fit(ROWS, LABELS).save_model("model.ubj")
    ROWS.assign(y=LABELS).to_csv("rows.csv", index=False)
    command = ["register", "m", "model.ubj", "--data", "rows.csv", "--if-changed"]
    first, again = (whyserve(*command, "--target", "y", "--tag", "run=a=1") for _ in range(2))
    assert "Registered m, version 1" in first.output
    assert "Unchanged: m, version 1" in again.output
    assert '"run": "a=1"' in whyserve("models", "--json").output
    assert "NAME=TEXT" in whyserve(*command, "--tag", "run", status=2).output


def test_an_upload_cannot_name_the_servers_files(lender_server):
    reply = lender_server.http.post(
        "/models/m/versions",
        files={"model": ("m.ubj", b""), "data": ("d.csv", b"")},
        data={"spec": '{"code": ["."]}'},
        headers={"Authorization": f"Bearer {ADMIN_KEY}"},
    )
    assert (reply.status_code, reply.json()["errors"][0]["loc"]) == (422, ["spec", "code"])


def test_the_upload_route_describes_its_fields(lender_server):
    document = lender_server.http.get("/openapi.json").json()
    body = document["paths"]["/models/{id}/versions"]["post"]["requestBody"]
    fields = body["content"]["multipart/form-data"]["schema"]["properties"]
    assert {"target", "if_changed"} <= fields.keys()
    spec = document["components"]["schemas"][fields["spec"]["contentSchema"]["$ref"].split("/")[-1]]
    assert {"groups", "reasons", "tags"} <= spec["properties"].keys()


class Leaning:
    def __init__(self, path):
        self.path = path

    def predict(self, rows):
        return float(self.path.read_text()) * rows["a"]


def test_a_version_that_cannot_load_shows_why_until_it_can(admin, lender, tmp_path):
    def listed():
        return next(model for model in admin.models() if model["id"] == "leaning")

    (rate := tmp_path / "rate").write_text("3")
    with lender.registry.staging() as staging:  # so that it breaks before the server sees it
        built = Registry(staging / "r").register("leaning", Leaning(rate), ROWS).folder
        rate.unlink()
        lender.registry.publish("leaning", built, if_changed=False)
    assert "FileNotFoundError" in wait_until(lambda: listed()["error"])  # with no request made
    with pytest.raises(Unavailable) as refused:
        admin.explain("leaning", ROWS[:1])
    assert admin.model("leaning")["error"] == refused.value.detail

    rate.write_text("3")
    lender.registry.set_alias("leaning", "any-change", 1)
    wait_until(lambda: not listed()["errors"])
    assert listed()["error"] is None
    lender.registry.delete_alias("leaning", "any-change")
    lender.registry.retire("leaning", 1)
