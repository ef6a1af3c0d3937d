"""Models that hold the user's own code, served once that code has gone."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.support.lab import attributions
from whyserve import InvalidInput, TooLarge
from whyserve.formats.own_code import named

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
ROW, ZEROS = [{"a": 2.0, "b": 5.0}], [{"a": 0.0, "b": 0.0}]
UTIL = "def f():\n    return 3.0\n"


def scorer(body, head=""):
    """A module whose model predicts `body` · a + b."""
    lines = "\n        ".join(body.split("; "))
    return (
        f"{head}\nclass Scorer:\n    def factor(self):\n        {lines}\n"
        "    def predict(self, rows):\n        return self.factor() * rows['a'] + rows['b']\n"
    )


def model(module="scoring"):
    return importlib.import_module(module).Scorer()


def factor(lab, model_id, **fields):
    a, b = attributions(lab.explain(model_id, ROW, background=ZEROS, **fields)).iloc[0]
    assert b == pytest.approx(5)
    return pytest.approx(a / 2)


HERE = "from pathlib import Path\nHERE = Path(__file__).parent"
PROJECTS = {
    "plain": (False, {"scoring.py": scorer("return f()", "from util import f")}),
    "lru_cache": (
        False,
        {
            "scoring.py": scorer(
                "return f(2)",
                "from functools import *\n@lru_cache\ndef f(n): return f(n - 1) + 1 if n else 1",
            )
        },
    ),
    "module": (True, {"scoring.py": scorer("return util.f()", "import util")}),
    "inside": (True, {"scoring.py": scorer("from util import f; return f()")}),
    "by name": (
        True,
        {"scoring.py": scorer("import importlib; return importlib.import_module('util').f()")},
    ),
    "lock": (
        True,
        {
            "scoring.py": scorer(
                "with LOCK: return 3.0", "import threading\nLOCK = threading.Lock()"
            )
        },
    ),
    "package": (
        True,
        {
            "scoring/__init__.py": "from .models import Scorer",
            "scoring/models.py": scorer("from .deep import rates; return rates.rate()"),
            "scoring/deep/rates.py": "import scoring.models, util\ndef rate(): return util.f()",
        },
    ),
    "file": (
        True,
        {
            "scoring.py": scorer("return float((HERE / 'tables' / 'rate.txt').read_text())", HERE),
            "tables/rate.txt": "3",
        },
    ),
}


@pytest.mark.parametrize(("needs_files", "files"), PROJECTS.values(), ids=PROJECTS)
def test_a_model_is_served_without_its_modules(lab, project, needs_files, files):
    project.write(files | {"util.py": UTIL, "unrelated.py": ""})
    version = lab.registry.register("m", model(), DATA)
    project.remove()
    assert factor(lab, "m") == 3
    assert any(".code/" in name for name in version.manifest.files) == needs_files
    assert not {"scoring", "util"} & sys.modules.keys()
    assert not [*version.folder.rglob("unrelated.py"), *version.folder.rglob("__pycache__")]


def test_a_function_of_the_script_itself_finds_the_modules(lab, project):
    project.write({"util.py": UTIL, "half.py": "HALF = 0.5"})
    script = {"__name__": "__main__"}
    exec(
        "import functools, util\n"
        "@functools.cache\ndef two(): return 2\n"
        "def scale(rows):\n"
        "    def half():\n        import half\n        return half.HALF\n"
        "    return rows * [util.f() * two() * half(), 1]",
        script,
    )
    head = LinearRegression().fit(DATA, DATA.sum(axis=1))
    model_id = lab.register(make_pipeline(FunctionTransformer(script["scale"]), head), DATA)
    project.remove()
    assert factor(lab, model_id) == 3


def test_one_process_serves_two_modules_of_one_name(lab, project):
    for number in (3, 7):
        project.write({"scoring.py": scorer("import util; return util.f()")})
        project.write({"util.py": UTIL.replace("3", str(number))})
        lab.registry.register("m", model(), DATA)
    project.remove()
    assert [factor(lab, "m", model_version=at) for at in (1, 2, 1)] == [3, 7, 3]


@pytest.mark.parametrize("body", ["return RATE", "import scoring; return scoring.RATE"])
def test_each_version_keeps_the_variables_that_its_script_had_set(lab, project, body):
    project.write({"scoring.py": scorer(body, "RATE = 1.0")})
    live = model()
    for number in (3, 7):
        sys.modules["scoring"].RATE = number
        lab.registry.register("m", live, DATA)
    assert [factor(lab, "m", model_version=at) for at in (1, 2, 1)] == [3, 7, 3]
    assert live.factor() == 7


PLUGGED = {
    "scoring.py": scorer(
        "return import_module(NAME).f()",
        "from importlib import import_module\nNAME = 'plug' + 'in'",
    ),
    "plugin.py": UTIL,
}


def test_what_a_fresh_process_lacks_is_refused_until_code_names_it(lab, project, fresh_process):
    project.write(PLUGGED)
    with pytest.raises(InvalidInput, match=r"No module named 'plugin'.*`code`"):
        lab.registry.register("m", model(), DATA)
    assert lab.registry.model_ids() == []
    lab.registry.register("m", model(), DATA, code=["plugin"])
    project.remove()
    assert factor(lab, "m") == 3


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("import pathlib; return float(pathlib.Path('rate.txt').read_text())", "rate.txt"),
        ("import os; return os.getpid() % 1000", "predicts otherwise in another process"),
    ],
)
def test_a_model_that_leans_on_its_process_is_refused(lab, project, fresh_process, body, reason):
    project.write({"scoring.py": scorer(body), "rate.txt": "3"})
    with pytest.raises(InvalidInput, match=reason):
        lab.register(model(), DATA)


def test_a_stock_model_starts_no_process(lab, fresh_process, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    stock = make_pipeline(FunctionTransformer(np.negative), LinearRegression())
    assert factor(lab, lab.register(stock.fit(DATA, DATA @ [3, 1]), DATA)) == 3


@pytest.mark.parametrize("entry", ["plugin", "plugin.py", ".", Path("plugin.py")])
def test_code_is_a_module_a_file_or_a_folder(lab, project, entry):
    project.write(PLUGGED | {".env": "secret", "env/pyvenv.cfg": "", "env/big.py": ""})
    version = lab.registry.register("m", model(), DATA, code=entry)
    project.remove()
    assert factor(lab, "m") == 3
    stored = {path.name for path in version.folder.glob("model/*.code/*")}
    assert stored == {"scoring.py", "plugin.py", ".variables.pkl"}


def test_code_that_is_absent_or_huge_is_refused(lab, project, monkeypatch):
    project.write(PLUGGED)
    with pytest.raises(InvalidInput, match="no module, file or folder 'plugins'"):
        lab.register(model(), DATA, code=["plugins"])
    monkeypatch.setattr(named, "MAX_CODE_BYTES", 50)
    with pytest.raises(TooLarge, match="Name only"):
        lab.register(model(), DATA, code=["."])


def test_a_library_on_pythonpath_is_not_taken_for_own_code(lab, project):
    record = {"vendor-1.0.dist-info/RECORD": "vendor/__init__.py,,\n"}
    project.write({"vendor/__init__.py": scorer("import vendor; return 3.0")} | record)
    version = lab.registry.register("m", model("vendor"), DATA)
    assert b"cloudpickle" not in (version.folder / "model/estimator.pkl").read_bytes()


def test_scikit_learn_is_a_library_wherever_it_is(lab, monkeypatch, tmp_path):
    for name, module in list(sys.modules.items()):
        if name.startswith("sklearn") and getattr(module, "__file__", None):
            moved = module.__file__.replace(str(Path(sklearn.__path__[0]).parent), str(tmp_path))
            monkeypatch.setattr(module, "__file__", moved)
            monkeypatch.setattr(module.__spec__, "origin", moved)
    version = lab.registry.register("m", LinearRegression().fit(DATA, DATA @ [3, 1]), DATA)
    assert b"cloudpickle" not in (version.folder / "model/estimator.pkl").read_bytes()
    assert (lab.describe("m")["auto"], factor(lab, "m")) == ("linear_shap", 3)
