"""Write what commit 6da20b3 stores, the answers that it gives, and its public surface.

Run `python -m tests.stored.make_format_2 FILE.zip` in an environment that has that release,
never with the code under test. `archives.py` describes the archive.
"""

import itertools
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from tests.integration.environments import conda_environment
from tests.integration.postgres import Postgres
from tests.stored import later_models, models, remote, surface
from tests.stored.keys import FIRST_KEY, KEYS, SECOND_KEY, as_admin, bearing
from tests.stored.make_format_1 import finish_jobs, pack
from tests.support.data import credit
from tests.support.lab import Lab, as_json
from tests.support.servers import Server, wait_until
from whyserve import Client


def store_models(lab, scratch):
    registry, results = lab.registry, []
    first = models.register_all(registry, scratch, prefix="later-")
    for model_id, requests in itertools.chain(first, later_models.register_all(registry, scratch)):
        instances = lab.describe(model_id)["samples"][:2]
        if "Home" in instances[-1]:
            instances[-1] |= {"Home": "tent ⛺", "Income": None}
        for fields in requests:
            results.append(
                lab.local.explain({"model_id": model_id, "instances": instances} | fields)
            )
    registry.set_alias("lender", "champion", 1)
    described = [lab.describe(model_id) for model_id in registry.model_ids()]
    return {"models": lab.local.models()["models"], "described": described, "results": results}


class Subjects:
    """Makes the rows of people, and keeps the markers by which each one's values are found."""

    def __init__(self):
        self.markers = {}

    def row(self, name, bad=False):
        at = list(self.markers | {name: None}).index(name)
        income, home = 7_340_000.125 + 1000 * at, f"mark-{at:02}-home"
        row = as_json(later_models.APPLICANTS[at : at + 1])[0]
        row |= {"application": name, "Income": income, "Home": home}
        row["email"] = f"mark-{at:02}-mail@example.com"
        self.markers[name] = [f"mark-{at:02}-", str(income)]
        return row | {"Amount": f"mark-{at:02}-cell"} if bad else row

    def rows(self, *names):
        return [self.row(name, bad=name.startswith("skipped")) for name in names]


def store_requests(server, subjects):
    """Recorded requests. Returns those that a retry may send again."""
    one = subjects.rows("everywhere")
    background = [subjects.row(name) for name in ("background", "only-background")]
    for row in background:
        del row["application"]
    image = Client(server.url, api_key=FIRST_KEY).model("image-network")["samples"][:1]
    requests = [
        (FIRST_KEY, "first", {"instances": subjects.rows("everywhere", "kept"), "reasons": {}}),
        (SECOND_KEY, "first", {"instances": subjects.rows("of-second-key"), "model_version": 1}),
        (FIRST_KEY, "inline", {"instances": subjects.rows("inline"), "background": background}),
        (FIRST_KEY, None, {"instances": subjects.rows("background"), "background": "approved"}),
        (FIRST_KEY, "skip", {"instances": subjects.rows("skipped", "kept"), "on_error": "skip"}),
        (FIRST_KEY, None, {"instances": one, "units": "probability", "summarize": True}),
        (FIRST_KEY, None, {"instances": one, "method": "lime", "top_k": 2, "seed": 5}),
        (
            FIRST_KEY,
            None,
            {"model_id": "later-linear", "instances": [[1, 2, 3]] * 2, "ids": [7, "007"]},
        ),
        (FIRST_KEY, None, {"model_id": "later-linear", "instances": [[3, 2, 1]]}),
        (
            SECOND_KEY,
            "text",
            {"model_id": "tf-idf", "instances": [["mark-text was slow"]], "ids": ["writer"]},
        ),
        (SECOND_KEY, None, {"model_id": "image-network", "instances": image, "ids": ["sitter"]}),
    ]
    retries = []
    for api_key, key, fields in requests:
        body = {"model_id": "lender", "record": True} | fields
        headers = bearing(api_key) | ({"Idempotency-Key": key} if key else {})
        reply = server.http.post("/explain", json=body, headers=headers)
        assert reply.is_success, reply.text
        if key:
            retries.append({"headers": headers, "body": body, "result": reply.json()})
    return retries


def store_jobs(server, subjects):
    """Returns each job's id by name, with the model's processes frozen."""
    ids, repeats = {}, []

    def post(name, api_key=FIRST_KEY, **request):
        headers = bearing(api_key) | {"Idempotency-Key": name}
        reply = server.http.post("/jobs", headers=headers, **request)
        assert reply.is_success, reply.text
        ids[name] = reply.json()["id"]
        if "json" in request:
            repeats.append({"headers": headers, "body": request["json"], "id": ids[name]})

    def body(*names, **fields):
        return {"json": {"model_id": "lender", "instances": subjects.rows(*names)} | fields}

    def upload(table, **form):
        file = ("rows.csv", table.to_csv(index=False).encode())
        return {"files": {"file": file}, "data": {"model_id": "lender"} | form}

    some = ("everywhere", "in-jobs", "skipped-in-jobs", "kept")
    skip = {"on_error": "skip"}
    labelled = later_models.APPLICANTS[:30].assign(status=credit()[1][:30])
    kinds = {
        "recorded": body(*some, record=True, summarize=True, reasons={}, **skip),
        "unrecorded": body(*some, "never-recorded", top_k=2, **skip),
        "one row": body("summarized", record=True, summarize=True),
        "cohorts": body(*some, summarize=True, group_by="Home", **skip),
        "counterfactual": body(*some, method="counterfactual", **skip),
        "anchors": body(*some, method="anchors", **skip),
        "interactions": body(*some, method="shap_interactions", **skip),
        "inline": body("inline", record=True, background=subjects.rows("background", "kept")),
        "drift": body("everywhere", "in-jobs", "kept", method="drift"),
        "dataset": upload(labelled, method="permutation", target="status"),
        "upload": upload(pd.DataFrame(subjects.rows(*some)), record="true", **skip)
        | {"api_key": SECOND_KEY},
        "text": {"json": {"model_id": "tf-idf", "instances": [["mark-text"]], "ids": ["writer"]}},
    }
    refused = {"json": {"model_id": "later-linear", "instances": [[1, 2, 3], [None, 2, 3]]}}
    for name, request in (kinds | {"failed": refused}).items():
        post(f"finished {name}", **request)
        status = f"/jobs/{ids[f'finished {name}']}"
        wait_until(lambda at=status: server.http.get(at).json()["finished_at"])

    names = ["everywhere", "skipped-in-jobs", *(f"slow-{at}" for at in range(6))]
    rows = [
        whole | {column: marked[column] for column in ("Income", "Home", "Amount")}
        for whole, marked in zip(as_json(credit()[0][:8]), subjects.rows(*names), strict=True)
    ]
    slow = {"model_id": "slow-lender", "method": "exact_shap", "instances": rows, "ids": names}
    post("half done", json=slow | skip | {"record": True, "summarize": True})
    half_done = server.registry / ".jobs" / ids["half done"]
    wait_until((half_done / "results" / "0").exists)
    for child in server.children():
        child.send_signal(signal.SIGSTOP)
    server.http.headers["Cache-Control"] = "no-cache"  # or the cache would finish them
    for name, request in kinds.items():
        post(f"waiting {name}", **request)
    post("cancelled", **kinds["recorded"])
    server.http.delete(f"/jobs/{ids['cancelled']}")
    assert not (half_done / "ending.json").exists()
    return ids, repeats


def listed(server, api_key=None):
    headers = bearing(api_key) if api_key else {}
    return server.http.get("/decisions?limit=500", headers=headers).json()["decisions"]


def store_log(models_folder, scratch, target, database=None):
    """Leaves in `target` the jobs and the log of a server that was killed at work."""
    flags = ["--database-url", database.url] if database else []
    folder, subjects = shutil.copytree(models_folder, scratch / target.name), Subjects()
    with as_admin(Server(folder, *flags, env=KEYS)) as server:
        retries = store_requests(server, subjects)
        ids, repeats = store_jobs(server, subjects)
        by_key = {key: listed(server, key) for key in (FIRST_KEY, SECOND_KEY)}
        records = {
            entry["record_id"]: server.http.get(f"/decisions/{entry['record_id']}").json()
            for entry in listed(server)
        }
    for part in (".jobs", ".decisions")[: 1 if database else 2]:
        shutil.copytree(folder / part, target / part)
    if database:
        dump = [conda_environment("postgres", "postgresql") / "pg_dump", database.url]
        subprocess.run([*dump, "--file", target / "log.sql"], check=True)
    with as_admin(Server(folder, *flags, env=KEYS)) as server:
        finished = finish_jobs(server, ids)
        return finished | {
            "job_ids": ids,
            "repeats": repeats,
            "retries": retries,
            "listed": by_key,
            "records": records,
            "listed_at_the_end": listed(server),
            "markers": subjects.markers | {"writer": ["mark-text"]},
            "tables": {
                job_id: server.http.get(f"/jobs/{job_id}/result?format=csv").text
                for job_id in finished["jobs"]
            },
        }


def main(target, scratch):
    folder = scratch / "archive"
    lab = Lab(folder / "registry")
    with remote.serving():
        expected = store_models(lab, scratch)
    expected["sqlite"] = store_log(lab.registry.path, scratch, folder / "sqlite")
    with Postgres() as database:
        expected["postgres"] = store_log(lab.registry.path, scratch, folder / "postgres", database)
    with Server(shutil.copytree(lab.registry.path, scratch / "copy")) as server:
        versions = {"model_id": "lender", "versions": [1, 2]}
        versions["instances"] = lab.describe("lender")["samples"][:3]
        expected["results"].append(
            server.http.post("/compare", json=versions).raise_for_status().json()
        )
        released = surface.current() | {"openapi": server.http.get("/openapi.json").json()}
    pack(folder, expected, released, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
