import importlib
import sys
import textwrap

import pytest


class Project:
    """A team's folder of modules, imported as their training script would."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, files):
        self.forget()
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))
        importlib.invalidate_caches()

    def forget(self):
        for name in {path.stem for path in self.folder.iterdir()}:
            for module in [m for m in sys.modules if m.partition(".")[0] == name]:
                del sys.modules[module]

    def remove(self):
        self.forget()
        self.folder.rename(self.folder.with_name("gone"))
        self.folder.mkdir()
        importlib.invalidate_caches()


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # files change within one second
    yield (made := Project(folder))
    made.forget()
