"""The manual's examples, against a server that runs from the wheel, outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from itertools import takewhile

import pytest

from tests.support.manual import PAGES, examples_of, run_examples
from tests.support.servers import ROOT, Server

README, *DOCS = PAGES
WITHOUT_EXAMPLE = ("explorer.md", "performance.md")  # one is a web page, and the other figures


@pytest.fixture(scope="module")
def server(tmp_path_factory, demo_server):
    folder = tmp_path_factory.mktemp("elsewhere")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    for model in demo_server.registry.glob("[!.]*"):
        shutil.copytree(model, folder / "models" / model.name)
    from_wheel = Server(folder / "models", env={"PYTHONPATH": str(folder / "site")})
    from_wheel.cwd = folder
    with from_wheel:
        yield from_wheel


def runnable(page):
    """tests/pretrained runs a page's examples from the first that downloads a model."""
    examples = takewhile(lambda example: not example.downloads, examples_of(page))
    return [example for example in examples if not example.installs]


def test_the_wheel_holds_every_file_of_the_package(server):
    def files(root):
        return {p.relative_to(root) for p in root.rglob("*.*") if "__pycache__" not in p.parts}

    assert files(server.cwd / "site/whyserve") == files(ROOT / "app/whyserve")
    command = [sys.executable, "-c", "import whyserve; print(whyserve.__file__)"]
    found = subprocess.check_output(command, cwd=server.cwd, env=server.env, text=True)
    assert found.startswith(str(server.cwd))


def assert_shows(shown, found):
    """The README leaves fields out, and rounds."""
    if isinstance(shown, dict):
        for name in shown:
            assert_shows(shown[name], found[name])
    elif isinstance(shown, list):
        for pair in zip(shown, found, strict=True):
            assert_shows(*pair)
    else:
        assert found == (pytest.approx(shown, abs=0.05) if type(shown) is float else shown)


def test_the_readme_gives_the_answers_that_it_shows(server, tmp_path):
    answer, table, _ = run_examples(runnable(README), tmp_path, server)
    shown = re.search(r"```json\n(.*?)```", README.read_text(), re.DOTALL)[1]
    assert_shows(json.loads(shown), json.loads(answer))
    assert "proline" in table
    assert server.http.get("/models/wine").json()["auto"] == "tree_shap"


@pytest.mark.parametrize("page", [*filter(runnable, DOCS)], ids=lambda page: page.name)
def test_the_examples_run(server, page, tmp_path):
    run_examples(runnable(page), tmp_path, server)


FEATURES = """
from functools import lru_cache

import util


@lru_cache
def floor():
    return 0.5


def add_ratio(table):
    import numpy as np

    return table.assign(ratio=util.over(table.proline, np.maximum(table.alcohol, floor())))
"""
TRAINING = """
import os, shutil
from features import add_ratio
from sklearn.datasets import load_wine
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from whyserve import Client, Registry

rows, labels = load_wine(return_X_y=True, as_frame=True)
model = make_pipeline(FunctionTransformer(add_ratio), Ridge()).fit(rows, labels)
Registry("../models").register("team", model, rows)
shutil.rmtree(os.getcwd())
[entry] = Client("http://localhost:8000").explain("team", rows[:1]).explanations
print(entry["exact"], abs(entry["prediction"] - model.predict(rows[:1])[0]) < 1e-9)
"""


def test_a_teams_pipeline_is_served_once_its_modules_are_gone(server):
    (project := server.cwd / "project").mkdir()
    (project / "features.py").write_text(FEATURES)
    (project / "util.py").write_text("def over(a, b):\n    return a / b\n")
    (project / "train.py").write_text(TRAINING.replace("http://localhost:8000", server.url))
    printed = subprocess.check_output([sys.executable, "train.py"], cwd=project, env=server.env)
    assert printed.split() == [b"True", b"True"]


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_a_page_opens_with_an_example_and_the_readme_lists_it(page):
    opening = page.read_text().partition("\n## ")[0]
    assert page.name in WITHOUT_EXAMPLE or re.search("^```(python|sh)$", opening, re.MULTILINE)
    assert f"(docs/{page.name})" in README.read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], anchor
