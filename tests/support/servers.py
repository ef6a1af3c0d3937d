"""Real processes on loopback: the server, a Celery worker and Redis."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
import redis

ROOT = Path(__file__).parents[2]
WHYSERVE = [sys.executable, "-m", "whyserve"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120, what="the condition"):
    """The condition's first true value. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Process:
    """Runs from entering the block to leaving it, and can be killed and started again."""

    def __init__(self, command, env=None, cwd=None):
        self.command = list(map(str, command))
        self.cwd = cwd
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WHYSERVE_")}
        self.env = inherited | {"PYTHONPATH": str(ROOT)} | (env or {})
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        self.kill()
        if kind:
            lines = [line for line in self.log().splitlines() if '"status":200' not in line]
            print("\n".join(lines)[-6000:])

    def start(self):
        self.process = subprocess.Popen(
            self.command,
            env=self.env,
            cwd=self.cwd,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        try:
            wait_until(lambda: self.process.poll() is not None or self.is_ready(), 300, "a start")
            assert self.process.poll() is None, self.log()
        except BaseException:
            self.kill()
            raise
        return self

    def is_ready(self):
        return True

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        if self.process.returncode is None:
            self.signal_all(signal.SIGKILL)
            self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(90)

    def log(self):
        return os.pread(self._log.fileno(), 2**26, 0).decode(errors="replace")

    def log_lines(self):
        return [json.loads(line) for line in self.log().splitlines() if line.startswith("{")]

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def children(self):
        """The processes that run models."""
        found = []
        for member in self.family():
            with suppress(psutil.Error):
                if "whyserve.workers.child" in member.cmdline():
                    found.append(member)
        return found


class Server(Process):
    def __init__(self, registry, *flags, env=None, workers=1):
        port = free_port()
        where = ["--registry", registry, "--port", port, "--workers", workers]
        super().__init__([*WHYSERVE, "serve", *where, *flags], env)
        self.registry = registry
        self.connect(port)

    def connect(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success
        return False

    def explain(self, model_id, instances=None, headers=None, **fields):
        body = {"model_id": model_id, "instances": instances, **fields}
        reply = self.http.post("/explain", json=body, headers=headers)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))


class Worker(Process):
    def __init__(self, registry, redis_url, env=None, workers=1):
        where = ["--registry", registry, "--redis-url", redis_url, "--workers", workers]
        super().__init__([*WHYSERVE, "worker", *where], env)

    def start(self):
        self._starts = self.log().count("The worker is ready")
        return super().start()

    def is_ready(self):
        return self.log().count("The worker is ready") > self._starts


class Redis(Process):
    def __init__(self, folder, *flags):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        port = free_port()
        where = ["--port", port, "--bind", "127.0.0.1", "--dir", folder]
        super().__init__(["redis-server", "--save", "", *flags, *where])
        self.url = f"redis://127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url)

    def is_ready(self):
        with suppress(redis.RedisError):
            return self.client.ping()
        return False
