"""Who may open what whyserve stores."""

import os
import stat
import subprocess
import sys

import pytest

from tests.storage.test_storage import DATA, MODEL
from tests.support.servers import Server
from whyserve import Client, Registry, Unavailable
from whyserve.registry.copying import copy_registry


@pytest.fixture
def umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


def open_to_others(folder):
    return [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & stat.S_IRWXO]


@pytest.mark.parametrize("umask", [0], indirect=True)
def test_other_users_can_open_nothing_whatever_the_umask(tmp_path, umask):
    (registry := Registry(tmp_path / "models")).register("m", MODEL, DATA)
    (earlier := registry.path / ".jobs" / "earlier").mkdir(parents=True)
    (earlier / "rows").touch()
    with Server(registry.path) as server:
        (client := Client(server.url)).register("m", MODEL, DATA)
        registry.set_alias("m", "champion", 2)
        assert client.explain("m", DATA, job=True).explanations
        assert open_to_others(registry.path) == []
    list(copy_registry(registry, Registry(tmp_path / "copy")))
    assert open_to_others(tmp_path / "copy") == []


@pytest.mark.parametrize("umask", [0o002], indirect=True)
def test_a_group_can_share_a_registry(tmp_path, umask):
    (folder := tmp_path / "models").mkdir()
    folder.chmod(0o2770)
    (registry := Registry(folder)).register("m", MODEL, DATA)
    registry.set_alias("m", "champion", 1)
    for path in folder.rglob("*"):
        needed = stat.S_IRWXG | stat.S_ISGID * (sys.platform == "linux") if path.is_dir() else 0o060
        assert path.stat().st_mode & needed == needed, path


def test_a_model_that_this_user_may_not_read_says_so_and_hides_no_other(tmp_path, monkeypatch):
    def listdir(path, real=os.listdir):  # since root may read anything
        if "closed" in path.parts:
            raise PermissionError
        return real(path)

    for name in ("closed", "open"):
        Registry(tmp_path).register(name, MODEL, DATA)
    monkeypatch.setattr(os, "listdir", listdir)
    assert Registry(tmp_path).model_ids() == ["open"]
    with pytest.raises(Unavailable, match="its owner and its group"):
        Registry(tmp_path).get("closed")


def test_the_registry_is_imported_without_the_modules_that_windows_lacks():
    lacking = "fcntl", "grp", "pwd", "resource", "termios", "uvloop"
    program = f"import sys; sys.modules |= dict.fromkeys({lacking}); from whyserve import Registry"
    subprocess.run([sys.executable, "-c", program], check=True)
