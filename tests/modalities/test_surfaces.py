"""Words and images through the server, jobs, the client, reports and the command line."""

import json

import matplotlib
import pytest
import shap
from typer.testing import CliRunner

from tests.modalities.models import file_of, only, photos
from whyserve import Client
from whyserve.cli import app
from whyserve.demo.requests import EXPLAIN_EXAMPLES

REVIEW = "<img src=x onerror=alert(1)> [red]Lovely screen, but slow and awful support"
THREE = EXPLAIN_EXAMPLES["grad_cam"]["value"]["instances"]


@pytest.fixture(scope="module")
def client(demo_server):
    matplotlib.use("agg")
    with Client(demo_server.url) as client:
        yield client


def test_a_text_is_highlighted_and_stays_text(client, tmp_path):
    result = client.explain("reviews", REVIEW)
    assert client.verify(result)
    result.save(tmp_path / "page.html")
    for page in ((tmp_path / "page.html").read_text(), result._repr_html_()):
        assert "awful" in page
        assert "<img src=x" not in page
    assert "awful" in result.to_frame().to_csv()
    assert "awful" in shap.plots.text(result.to_shap()[0], display=False)
    assert only(client.explain("reviews", [REVIEW], job=True))[1] == only(result)[1]


@pytest.mark.parametrize("method", ["lime", "deeplift", "grad_cam"])
def test_an_image_is_drawn_and_verified(client, tmp_path, method):
    result = client.explain("digit-pictures", THREE, method=method)
    assert only(result)[0]["output"] == "3"
    assert client.verify(result)
    result.plot().save(tmp_path / "overlay.png")
    assert (tmp_path / "overlay.png").read_bytes().startswith(b"\x89PNG")
    assert "data:image/" in result._repr_html_()
    shap.plots.image(result.to_shap(), show=False)


def test_an_image_is_the_same_as_a_file_bytes_a_form_or_a_job(client, demo_server, tmp_path):
    (path := tmp_path / "photo.png").write_bytes(file := file_of(photos()[0]))
    fields = {"method": "deeplift"}
    expected = only(client.explain("digit-pictures", path, **fields))[1]
    for given in (file, photos()[0], [path]):
        assert only(client.explain("digit-pictures", given, **fields))[1] == expected
    assert only(client.explain("digit-pictures", [path], job=True, **fields))[1] == expected
    form = {"request": json.dumps(fields | {"model_id": "digit-pictures"})}
    reply = demo_server.http.post("/explain", data=form, files={"image": file})
    assert only(reply.json())[1] == expected
    job = demo_server.http.post("/jobs", data=form, files={"file": ("photo.png", file)})
    assert job.status_code == 202, job.text


@pytest.mark.parametrize(
    ("model_id", "rows", "methods"),
    [
        ("reviews", [REVIEW], ["kernel_shap", "lime"]),
        ("digit-pictures", THREE, ["kernel_shap", "deeplift", "grad_cam"]),
    ],
)
def test_compare_measures_faithfulness(client, model_id, rows, methods):
    found = client.compare(model_id, rows, methods=methods)
    assert found["masked_unit"] == "percent"
    areas = [method["deletion"]["area"] for method in found["methods"]]
    assert len(areas) == len(methods)
    assert areas[0] < found["random"]["area"]
    curves = [method["deletion"]["predictions"][0] for method in found["methods"]]
    assert curves[0][0] == pytest.approx(found["methods"][0]["explanations"][0]["prediction"], 1e-5)
    assert curves[0][-1] == pytest.approx(
        found["methods"][0]["explanations"][0]["base_value"], 1e-5
    )


def test_the_terminal_shows_a_text_as_it_is(demo_server, tmp_path):
    (rows := tmp_path / "rows.json").write_text(json.dumps([{"text": REVIEW}]))
    photos()[0].save(image := tmp_path / "photo.jpg")
    run = CliRunner().invoke(app, ["explain", "reviews", str(rows), "--url", demo_server.url])
    assert run.exit_code == 0, run.output
    assert "[red]Lovely screen" in run.output
    flags = ["--url", demo_server.url, "--out", str(tmp_path / "out.html")]
    run = CliRunner().invoke(app, ["explain", "digit-pictures", str(image), *flags])
    assert run.exit_code == 0, run.output
    assert "data:image/" in (tmp_path / "out.html").read_text()
