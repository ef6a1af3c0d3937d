"""Load a version in a fresh process, without the caller's folder or modules, before it appears.

Only a pickle that holds code from outside the known libraries can behave otherwise there, so only
that starts a process. It imports its libraries while the rest of the registration runs.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from whyserve.core.errors import InvalidInput, describe_exception
from whyserve.core.imports import importing
from whyserve.formats.own_code.namespace import PREFIX
from whyserve.formats.own_code.ownership import is_own

_LIMIT_SECONDS = 300
_START = "import json, sys; sys.path[:] = json.loads(input()); import {0}; {0}.main()"
_WAY_OUT = (
    "It was tried in a fresh process, as a server loads it, without your working folder and "
    "modules. Name the modules, files or folders that it needs in `code`, have it find its files "
    "from `__file__`, and keep its state on the model itself."
)


class Trial:
    def __init__(self, exits: ExitStack) -> None:
        self._exits = exits
        self._process: subprocess.Popen[str] | None = None

    def start(self, libraries: set[str]) -> None:
        if self._process is not None:
            return
        self._process = self._exits.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", "-c", _START.format(__name__)],
                cwd=self._exits.enter_context(tempfile.TemporaryDirectory()),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
        )
        self._exits.callback(self._process.kill)
        for line in ([*map(os.path.abspath, sys.path)], sorted(libraries)):
            print(json.dumps(line), file=self._process.stdin, flush=True)

    def check(self, folder: Path) -> None:
        """Refuse a built version that fails there, or predicts otherwise."""
        if self._process is None:
            return
        try:
            reply, _ = self._process.communicate(json.dumps(str(folder)) + "\n", _LIMIT_SECONDS)
            ended = f"Loading it ended the process, with status {self._process.returncode}"
            failure = json.loads(reply) if reply else ended
        except subprocess.TimeoutExpired:
            failure = f"Loading it took more than {_LIMIT_SECONDS} s"
        if failure:
            raise InvalidInput(
                f"The model works here, but couldn't be served. {failure}. {_WAY_OUT}",
                code="model_not_loadable",
            )


@contextmanager
def trial() -> Iterator[Trial]:
    with ExitStack() as exits:
        yield Trial(exits)


class _WithoutOwnModules:
    """Hides them wherever they are: on PYTHONPATH, or in an editable install."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name.startswith(PREFIX):
            return None
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if is_own(spec):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def main() -> None:
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the model may print
    with importing():
        importlib.import_module("whyserve.registry.loading")
        for library in json.loads(input()):
            with suppress(Exception):  # loading the model will say so
                importlib.import_module(library)
        sys.meta_path.insert(0, _WithoutOwnModules())
        folder = Path(json.loads(input()))
        try:
            failure = _failure_of(folder)
        except Exception as error:
            failure = describe_exception(error).replace(f"{folder}/", "")
    print(json.dumps(failure), file=reply, flush=True)
    os._exit(0)


def _failure_of(folder: Path) -> str | None:
    from whyserve.registry.loading import open_model, predict_sample, predicts_as_stored
    from whyserve.registry.version import ModelVersion

    version = ModelVersion.read("", 0, folder)
    model = open_model(version)
    if not predicts_as_stored(version, model):
        return "It predicts otherwise in another process, as it would with `hash` of a string"
    predict_sample(version, model)  # an import or a file may be needed by a few rows only
    return None
