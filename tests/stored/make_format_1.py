"""Write what commit ab1fa43 stores, the answers that it gives, and its public surface.

Run `python -m tests.stored.make_format_1 FILE.zip` in an environment that has that release,
never with the code under test.
"""

import json
import shutil
import signal
import sys
import tempfile
import zipfile
from pathlib import Path

from sklearn.linear_model import Ridge

from tests.stored import models, remote, surface
from tests.support.lab import Lab
from tests.support.servers import Server, wait_until
from whyserve import Client, Registry


def store_models(registry, scratch):
    local, results = Lab(registry.path).local, []
    for model_id, requests in models.register_all(registry, scratch):
        instances = local.model(model_id)["samples"][:2]
        if model_id == "every-column":
            instances[1] |= {"home": "tent ⛺", "income": None}
        for fields in requests:
            results.append(local.explain({"model_id": model_id, "instances": instances} | fields))
    for alpha in (2, 3):
        later = Ridge(alpha).fit(models.NUMBERS, models.VALUES)
        registry.register("mlflow", later, models.NUMBERS)
    registry.set_alias("mlflow", "champion", 1)
    registry.set_alias("mlflow", "challenger", 2)
    registry.retire("mlflow", 3)
    described = [local.model(model_id) for model_id in registry.model_ids()]
    return {"models": local.models()["models"], "described": described, "results": results}


def store_jobs(server):
    """Leaves the server dead, with jobs in every state."""
    ids = {}

    def post(name, **request):
        reply = server.http.post("/jobs", headers={"Idempotency-Key": name}, **request)
        ids[name] = reply.raise_for_status().json()["id"]

    def post_whole(name, **request):
        post(name, **request)
        wait_until(lambda: server.http.get(f"/jobs/{ids[name]}").json()["finished_at"])

    rows = Client(server.url).model("every-column")["samples"][:3]
    rows[0]["home"] = "tent ⛺"
    body = {"model_id": "every-column", "instances": rows, "summarize": True, "reasons": {}}
    table = models.EVERY_KIND.assign(status=models.FLAGS).replace("rent", "hut").to_csv(index=False)
    upload = {
        "files": {"file": ("rows.csv", table.encode())},
        "data": {"model_id": "every-column", "method": "permutation", "target": "status"},
    }
    post_whole("finished rows", json=body)
    post_whole("finished dataset", **upload)
    post_whole("failed", json={"model_id": "linear", "instances": [[1, 2, 3], [None, 2, 3]]})

    slow = {"model_id": "neighbours", "method": "exact_shap", "top_k": 2, "summarize": True}
    post("half done", json=slow | {"instances": models.WIDE[:8].tolist()})
    half_done = server.registry / ".jobs" / ids["half done"]
    wait_until((half_done / "results" / "0").exists)
    for child in server.children():
        child.send_signal(signal.SIGSTOP)
    post("waiting rows", json=body)
    post("waiting dataset", **upload)
    post("cancelled", json=body)
    server.http.delete(f"/jobs/{ids['cancelled']}")
    server.kill()
    assert not (half_done / "ending.json").exists()
    return ids, {"key": "finished rows", "body": body, "id": ids["finished rows"]}


def finish_jobs(server, ids):
    jobs, endings = {}, {}
    for job_id in ids.values():
        wait_until(lambda at=job_id: server.http.get(f"/jobs/{at}").json()["finished_at"])
        status = server.http.get(f"/jobs/{job_id}").json()
        endings[job_id] = {key: status[key] for key in ("status", "progress", "model", "error")}
        if status["status"] == "succeeded":
            jobs[job_id] = server.http.get(f"/jobs/{job_id}/result").json()
    return {"jobs": jobs, "endings": endings}


def main(target, scratch):
    folder = scratch / "archive"
    registry = Registry(folder / "registry")
    with remote.serving():
        expected = store_models(registry, scratch)
    with Server(registry.path) as server:
        ids, expected["repeat"] = store_jobs(server)
    with Server(shutil.copytree(registry.path, scratch / "copy")) as server:
        expected |= finish_jobs(server, ids)
        released = surface.current() | {"openapi": server.http.get("/openapi.json").json()}
    pack(folder, expected, released, target)


def pack(folder, expected, released, target):
    (folder / "expected.json").write_text(json.dumps(expected))
    (folder / "surface.json").write_text(json.dumps(released))
    with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.name.endswith((".lock", "-shm")):
                archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
