"""A running service with a model that misbehaves on request, for the tests of jobs."""

from tests.support.models import WAIT, Stage, actor_rows, assert_explains_actor
from tests.support.servers import Redis, Server, Worker, wait_until
from whyserve import Registry

QUICK_LEASES = {"WHYSERVE_JOB_LEASE_S": "2"}


class Site:
    """A server and, on Celery, a Redis and a worker."""

    def __init__(self, engine, folder, stack, env):
        self.registry = Registry(folder / "registry")
        (folder / "stage").mkdir()
        self.stage = Stage(self.registry, folder / "stage")
        self.stack, self.env, self.flags = stack, QUICK_LEASES | env, []
        (lake := folder / "lake").mkdir()
        self.lake, self.redis = lake, None
        self.env = {"WHYSERVE_DATA_ROOTS": str(lake)} | self.env
        if engine == "celery":
            self.redis = stack.enter_context(Redis(folder, "--appendonly", "yes"))
            self.flags = ["--redis-url", self.redis.url]
        self.server = self.add_server()
        self.http = self.server.http
        self.worker = self.add_worker() if self.redis else self.server

    def add_server(self):
        return self.stack.enter_context(Server(self.registry.path, *self.flags, env=self.env))

    def add_worker(self):
        return self.stack.enter_context(Worker(self.registry.path, self.redis.url, self.env))

    def post(self, rows, model_id="actor", headers=None, **fields):
        body = {"model_id": model_id, "instances": rows, **fields}
        return self.http.post("/jobs", json=body, headers=headers)

    def start(self, rows, model_id="actor", **fields):
        return self.accepted(self.post(rows, model_id, **fields))

    def accepted(self, reply):
        assert reply.status_code == 202, reply.text
        assert reply.headers["location"] == f"/jobs/{reply.json()['id']}"
        return reply.headers["location"]

    def ended(self, job):
        wait_until(lambda: self.http.get(job).json()["finished_at"], what="the job's end")
        return self.http.get(job).json()

    def result(self, job):
        status = self.ended(job)
        assert status["status"] == "succeeded", status
        assert status["progress"]["done"] == status["progress"]["total"]
        return self.http.get(f"{job}/result").json()


class Midway:
    """A job whose model is held in a chunk in the middle."""

    def __init__(self, site):
        self.site = site
        self.rows = actor_rows(100, {70: WAIT})
        self.job = site.start(self.rows)
        (self.child,) = wait_until(site.stage.held)
        assert 0 < site.http.get(self.job).json()["progress"]["done"] < 100

    def assert_finishes(self):
        self.site.stage.release()
        assert_explains_actor(self.site.result(self.job)["explanations"], self.rows)
