"""Find the manual's examples, and run them as a reader would.

A page's examples are its first code block, and each later one that has `<!-- run -->` above it.
All of the tutorial's blocks are examples. A page's examples share a folder and their variables.
"""

import io
import os
import re
import runpy
import subprocess
import sys
from contextlib import ExitStack, chdir, redirect_stdout
from typing import NamedTuple

import pytest

from tests.support.servers import ROOT, Process, Server, free_port

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^(<!-- run -->\n)?```(\w+)\n(.*?)^```\n(?:\nIt prints:\n\n```text\n(.*?)^```)?", re.S | re.M
)
_INSTALLS = re.compile(r"(make|docker|pip) ")  # other tests cover these
_DOWNLOADS = re.compile(r"\btransformers\b|pretrained")
_NUMBER = re.compile(r"[+-]?\d+\.\d+")
_URL = "http://localhost:8000"
_COMMANDS = f"""
curl() {{ command curl --fail --silent --show-error --noproxy '*' "$@"; }}
whyserve() {{ '{sys.executable}' -m whyserve "$@"; }}
"""


class Example(NamedTuple):
    language: str
    code: str
    prints: str  # what the page says that it prints, if it does

    @property
    def installs(self):
        return bool(_INSTALLS.match(self.code))

    @property
    def downloads(self):
        return bool(_DOWNLOADS.search(self.code))

    @property
    def serves(self):
        return self.language == "sh" and "whyserve serve" in self.code


def examples_of(page):
    return [
        Example(*block)
        for at, (is_marked, *block) in enumerate(_BLOCK.findall(page.read_text()))
        if at == 0 or is_marked or page.name == "tutorial.md"
    ]


def run_examples(examples, folder, demo=None):
    """What each prints. `demo` is the server on port 8000, unless an example starts its own."""
    if demo and not any(example.serves for example in examples):
        (folder / "models").symlink_to(demo.registry)
    server, variables, printed = demo, {}, []
    with ExitStack() as running, chdir(folder):
        for example in examples:
            url = server.url if server else _URL
            code = example.code.replace("Client()", f'Client("{_URL}")').replace(_URL, url)
            if example.serves:
                server, output = running.enter_context(_OwnServer(code, demo.env)), ""
            elif example.language == "sh":
                shell = ["sh", "-ec", _COMMANDS + code]
                output = subprocess.check_output(shell, env=server and server.env, text=True)
            else:
                (folder / "example.py").write_text(code)
                with redirect_stdout(io.StringIO()) as stream:
                    variables = runpy.run_path("example.py", variables, "__main__")
                output = stream.getvalue()
            if example.prints:
                _assert_same_text(output, example.prints)
            printed.append(output)
    return printed


class _OwnServer(Server):
    """A page's own `whyserve serve`, on a free port."""

    def __init__(self, code, env):
        own = {"WHYSERVE_PORT": str(port := free_port()), "WHYSERVE_WORKERS": "1"}
        Process.__init__(self, ["sh", "-ec", _COMMANDS + code], env | own, os.getcwd())
        self.connect(port)


def _assert_same_text(found, shown):
    """A rounded number may differ in its last digit on another machine."""
    assert _NUMBER.sub("#", found) == _NUMBER.sub("#", shown), found
    for own, number in zip(_NUMBER.findall(found), _NUMBER.findall(shown), strict=True):
        step = 10.0 ** -len(number.partition(".")[2])
        assert float(own) == pytest.approx(float(number), abs=1.5 * step), found
