"""What a release stored must open in every later one, and what it offered must stay."""

import copy
import json
import sys
import zipfile

import pytest

from tests.stored import additions, remote, surface
from tests.stored.archives import EXPECTED, FORMAT_1, FORMAT_1_WIDE, FORMAT_2, SURFACES
from tests.support.lab import Lab
from tests.support.servers import Server, wait_until
from whyserve import Client, Registry
from whyserve.service import work
from whyserve.service.verify import verify

# Functions are stored as bytecode, which suits only the Python that wrote it.
UNLOADABLE = (
    () if sys.version_info[:2] == (3, 11) else ("own-step", "own-function", "image-function")
)
RESULTS = [
    result
    for expected in EXPECTED.values()
    for result in expected["results"]
    if result["model"]["id"] not in UNLOADABLE
]
DESCRIBED = [*EXPECTED[FORMAT_1_WIDE]["described"], *EXPECTED[FORMAT_2]["described"]]
of_each_release = pytest.mark.parametrize(
    "released", SURFACES.values(), ids=["format 1", "format 2"]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """All the archives in one. The last one's schedules stand, and other jobs get new ones."""
    folder = tmp_path_factory.mktemp("stored")
    zipfile.ZipFile(FORMAT_2).extractall(folder)
    for archive in (FORMAT_1, FORMAT_1_WIDE):
        for schedules in folder.glob("registry/.jobs/schedules.*"):
            schedules.unlink()
        zipfile.ZipFile(archive).extractall(folder)
    return folder / "registry"


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder) as server:
        yield server


@pytest.fixture(scope="module")
def lab(folder):
    with remote.serving():
        yield Lab(folder)


@pytest.mark.parametrize("result", RESULTS, ids=lambda r: f"{r['model']['id']} {r['method']}")
def test_a_saved_result_holds(lab, result):
    verdict = verify(result, lab.local.explain)
    if result["method"] in ("anchors", "ale"):  # these gave wrong answers
        assert f"{result['method']} was corrected" in verdict.notes[-1]
    else:
        assert verdict.differences == []


@pytest.mark.parametrize("model_id", ["lender", "sigmoid-calibration", "xgboost-pipeline"])
def test_a_saved_result_holds_from_the_portable_export(lab, monkeypatch, model_id):
    def gone(path):
        raise ModuleNotFoundError("No module named 'sklearn.gone'")

    result = next(result for result in RESULTS if result["model"]["id"] == model_id)
    work._models().clear()
    monkeypatch.setattr("whyserve.formats.tabular.format.load_object", gone)
    try:
        assert verify(result, lab.local.explain).differences == []
        assert "doesn't load" in str(lab.local.explain(result["request"])["warnings"])
    finally:
        work._models().clear()


@pytest.mark.parametrize("described", DESCRIBED, ids=lambda model: model["id"])
def test_a_model_opens_whole_and_keeps_its_methods(lab, described):
    usable = {name: offer for name, offer in described["methods"].items() if offer["usable"]}
    kept = {key: described[key] for key in described.keys() - {"auto", "advice"}} | {
        "methods": usable
    }
    kept = copy.deepcopy(kept)
    for offer in kept["methods"].values():
        (offer.get("options") or {}).pop("title", None)  # a class's name
    for row in (*kept["samples"], *kept["example"]["instances"]):
        row.update({"email": None} if "email" in row else {})  # which the model doesn't read
    assert list(additions.lost_values(kept, lab.describe(described["id"]))) == []


def test_versions_and_aliases_are_listed_as_they_were(server):
    models = [model for expected in EXPECTED.values() for model in expected["models"]]
    with Client(server.url) as client:
        listed = client.models()
    assert list(additions.lost_values(sorted(models, key=lambda m: m["id"]), listed)) == []


def test_a_retired_number_is_not_used_again(lab, tmp_path):
    zipfile.ZipFile(FORMAT_1_WIDE).extractall(tmp_path)
    registry = Registry(tmp_path / "registry")
    assert registry.get("mlflow", "champion").version == 1
    spec = {"url": f"http://{remote.HOST}/invocations", "protocol": "mlflow", "layout": "arrays"}
    assert (
        registry.register("mlflow", None, registry.get("mlflow").rows.sample, remote=spec).version
        == 4
    )


def test_finished_jobs_are_read_and_unfinished_ones_end(server):
    for job_id, ending in EXPECTED[FORMAT_1_WIDE]["endings"].items():
        assert list(additions.lost_values(ending, ended(server, job_id))) == []
    for expected in (EXPECTED[FORMAT_1], EXPECTED[FORMAT_1_WIDE]):
        for job_id, result in expected["jobs"].items():
            assert ended(server, job_id)["status"] == "succeeded"
            found = server.http.get(f"/jobs/{job_id}/result").json()
            assert list(additions.lost_values(result["request"], found["request"])) == []
            replayable = result | {"request": result["request"] | {"instances": None}}
            assert verify(replayable, lambda _, found=found: found).differences == []


def ended(server, job_id):
    wait_until(lambda: server.http.get(f"/jobs/{job_id}").json()["finished_at"])
    return server.http.get(f"/jobs/{job_id}").json()


def test_a_job_posted_again_with_its_key_is_the_same_job(server):
    repeat = EXPECTED[FORMAT_1_WIDE]["repeat"]
    headers = {"Idempotency-Key": repeat["key"]}
    reply = server.http.post("/jobs", json=repeat["body"], headers=headers)
    assert reply.json().get("id") == repeat["id"], reply.text


@of_each_release
def test_the_routes_have_only_gained(server, released):
    now = server.http.get("/openapi.json").json()
    # With this hint, Swagger UI asked for a file. What the route takes is the same.
    hint = '"contentMediaType": "application/json", '
    before = json.loads(json.dumps(released["openapi"]).replace(hint, ""))
    if cohort := (schemas := before["components"]["schemas"]).get("Cohort"):
        cohort["properties"]["importances"]["items"]["$ref"] = (
            "#/components/schemas/CohortImportance"
        )
        schemas["CohortImportance"] = schemas["FeatureImportance"]  # which it extends
    assert list(additions.lost_in_openapi(before, now)) == []


@of_each_release
def test_commands_settings_and_python_names_have_only_gained(released):
    now, released = surface.current(), copy.deepcopy(released)
    released["settings"].pop("WHYSERVE_PRIVATE_CACHE", None)  # the changelog has its upgrade step
    released["python"]["Registry"]["methods"].pop("changing", None)  # no doc showed it
    lost = list(additions.lost_values(released["settings"], now["settings"]))
    for name, command in released["commands"].items():
        lost += (f"{name}: {t}" for t in additions.lost_in_command(command, now["commands"][name]))
    for name, kind in released["python"].items():
        lost += (f"{name}: {t}" for t in additions.lost_in_class(kind, now["python"][name]))
    assert lost == []


@pytest.mark.parametrize(
    ("schema", "change", "breaks"),
    [
        ("ExplainRequest", lambda s: s["properties"].update(ids={"type": "array"}), False),
        ("ExplainRequest", lambda s: s["properties"]["method"]["enum"].append("ale"), False),
        ("ExplainRequest", lambda s: s["properties"]["method"]["enum"].pop(), True),
        ("ExplainRequest", lambda s: s["properties"]["seed"].update(default=1), True),
        ("ExplainRequest", lambda s: s["properties"]["seed"].update(maximum=9), True),
        ("ExplainRequest", lambda s: s["required"].append("seed"), True),
        ("MethodInfo", lambda s: s["properties"].pop("summary"), True),
        ("MethodInfo", lambda s: s["required"].pop(), True),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(schema, change, breaks):
    released = SURFACES[FORMAT_1_WIDE]
    later = copy.deepcopy(released["openapi"])
    change(later["components"]["schemas"][schema])
    assert any(additions.lost_in_openapi(released["openapi"], later)) == breaks
