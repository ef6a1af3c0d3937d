"""A running service for the job and soak benchmarks, and what it takes of the machine."""

import threading
from contextlib import ExitStack, suppress

import psutil

from tests.support.servers import Redis, Server, Worker, wait_until


class Site(ExitStack):
    """With no `celery_workers`, jobs run on the server's own processes."""

    def __init__(self, folder, celery_workers, redis_flags=()):
        super().__init__()
        self._folder, self._celery_workers, self._redis_flags = folder, celery_workers, redis_flags

    def __enter__(self):
        registry, flags, self.workers = self._folder / "registry", [], []
        if self._celery_workers:
            self.redis = self.enter_context(Redis(self._folder, *self._redis_flags))
            flags = ["--redis-url", self.redis.url]
            for _ in range(self._celery_workers):
                self.worker = self.enter_context(Worker(registry, self.redis.url))
                self.workers.append(self.worker)
        self.server = self.enter_context(Server(registry, *flags))
        return self

    def finish(self, reply):
        """Waits for the job that the reply accepted, and gives the path of its result."""
        job, http = reply.raise_for_status().headers["location"], self.server.http
        wait_until(lambda: http.get(job).json()["finished_at"], 1800)
        assert http.get(job).json()["status"] == "succeeded"
        return f"{job}/result"

    def megabytes(self):
        """The resident memory of the server, the workers and their children. Not Redis's."""
        total = 0
        for process in (self.server, *self.workers):
            for member in process.family():
                with suppress(psutil.Error):
                    total += member.memory_info().rss
        return total / 2**20


class MemoryLog(list):
    """A site's memory, read again and again while the block runs."""

    def __init__(self, site, every_seconds):
        self._site, self._seconds, self._stop = site, every_seconds, threading.Event()
        self._reader = threading.Thread(target=self._read)

    def __enter__(self):
        self._reader.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._reader.join()

    def _read(self):
        while not self._stop.wait(self._seconds):
            self.append(self._site.megabytes())
