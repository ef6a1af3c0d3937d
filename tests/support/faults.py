"""Ways for one part of a site to fail while the others live on.

Each is a block, during which the fault lasts. A site has a `server`, a `worker` and a `redis`.
"""

import shutil
import signal
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from tests.support.servers import wait_until


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def _server(site):
    return site.server.family()[:1]


def _servers_children(site):
    return wait_until(site.server.children)


def _consumer(site):
    """The worker's first process, which takes the messages."""
    return site.worker.family()[:1]


def _slots(site):
    return [child.parent() for child in _children(site)]


def _children(site):
    return wait_until(site.worker.children)


def _send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def _paused(find, site):
    _send(processes := find(site), signal.SIGSTOP)
    try:
        yield
    finally:
        _send(processes, signal.SIGCONT)


@contextmanager
def _killed(find, site):
    """For a process that its parent replaces."""
    _send(find(site), signal.SIGKILL)
    yield


@contextmanager
def _stopped(name, number, site):
    part = getattr(site, name)
    part.process.send_signal(number)
    try:
        yield
    finally:
        part.process.wait(90)
        part.start()


@contextmanager
def _redis_restarted_empty(site):
    folder = Path(site.redis.client.config_get("dir")["dir"])
    with _stopped("redis", signal.SIGKILL, site):
        site.redis.process.wait()
        shutil.rmtree(folder / "appendonlydir", ignore_errors=True)
        for name in ("appendonly.aof", "dump.rdb"):
            (folder / name).unlink(missing_ok=True)
        yield


@contextmanager
def _redis_disk_full(site):
    """Redis refuses every write once a snapshot has failed. A folder in its place fails it."""
    client = site.redis.client
    snapshot = Path(client.config_get("dir")["dir"], "dump.rdb")
    snapshot.mkdir()
    client.config_set("save", "3600 1")
    client.bgsave()
    wait_until(lambda: client.info()["rdb_last_bgsave_status"] == "err")
    yield
    client.config_set("save", "")
    wait_until(lambda: not client.info()["rdb_bgsave_in_progress"])
    snapshot.rmdir()


@contextmanager
def _redis_memory_full(site):
    site.redis.client.config_set("maxmemory", 1)
    yield
    site.redis.client.config_set("maxmemory", 0)


@contextmanager
def disk_full(processes):
    usual = [process.rlimit(psutil.RLIMIT_FSIZE) for process in processes]
    for process, (_, hard) in zip(processes, usual, strict=True):
        process.rlimit(psutil.RLIMIT_FSIZE, (100, hard))
    try:
        yield
    finally:
        for process, limits in zip(processes, usual, strict=True):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, limits)


# A job outlives each of these.
FAULTS = {
    "server killed": partial(_stopped, "server", signal.SIGKILL),
    "server restarted": partial(_stopped, "server", signal.SIGTERM),
    "server paused": partial(_paused, _server),
    "server's disk full": lambda site: disk_full(_server(site)),
    "server's child killed": partial(_killed, _servers_children),
    "server's child paused": partial(_paused, _servers_children),
    "child killed": partial(_killed, _children),
    "child paused": partial(_paused, _children),
    "child's disk full": lambda site: disk_full(_children(site)),
    "worker killed": partial(_stopped, "worker", signal.SIGKILL),
    "worker restarted": partial(_stopped, "worker", signal.SIGTERM),
    "worker paused": partial(_paused, lambda site: site.worker.family()),
    "worker's consumer paused": partial(_paused, _consumer),
    "worker's slot killed": partial(_killed, _slots),
    "worker's slot paused": partial(_paused, _slots),
    "Redis killed": partial(_stopped, "redis", signal.SIGKILL),
    "Redis restarted": partial(_stopped, "redis", signal.SIGTERM),
    "Redis restarted empty": _redis_restarted_empty,
    "Redis paused": partial(_paused, lambda site: site.redis.family()),
    "Redis's disk full": _redis_disk_full,
    "Redis's memory full": _redis_memory_full,
}
