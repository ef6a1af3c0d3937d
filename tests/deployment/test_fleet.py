"""What replicas and workers need of each other, and what a server does without."""

import signal
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.models import Stage, actor_rows
from tests.support.servers import Redis, Server, Worker, free_port, wait_until
from whyserve import Registry

KEYS = {name: f"{name}-key-0123456789abcdef" for name in ("traced", "shared", "alone")}
TRACE = "0af7651916cd43dd8448eb211c80319c"


def as_caller(name):
    return {"Authorization": f"Bearer {KEYS[name]}"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, spans = tmp_path_factory.mktemp("fleet"), []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    Stage(registry := Registry(folder / "registry"), folder)
    with ExitStack() as stack:
        collector = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Collector))
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        stack.callback(collector.shutdown)
        redis, port = stack.enter_context(Redis(folder)), free_port()
        env = {"WHYSERVE_API_KEYS": ",".join(KEYS.values()), "WHYSERVE_RATE_LIMIT": "10/day"}
        traced = env | {"WHYSERVE_METRICS_PORT": str(port), "OTEL_BSP_SCHEDULE_DELAY": "50"}
        traced["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
        servers = [
            Server(registry.path, "--redis-url", redis.url, env=own) for own in (traced, env)
        ]
        for process in (*servers, Worker(registry.path, redis.url, traced)):
            stack.enter_context(process)
        probes = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
        yield SimpleNamespace(servers=servers, redis=redis, spans=spans, probes=probes)


@pytest.mark.parametrize(
    ("path", "names"),
    [("/explain", ["execute", "POST /explain"]), ("/jobs", ["execute", "chunk", "POST /jobs"])],
)
def test_a_trace_follows_a_request_into_its_worker(fleet, path, names):
    fleet.spans.clear()
    headers = as_caller("traced") | {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
    body = {"model_id": "actor", "instances": (rows := actor_rows(1))}
    assert fleet.servers[0].http.post(path, json=body, headers=headers).is_success

    def found():
        own = {span.name: span for span in fleet.spans if span.trace_id.hex() == TRACE}
        return own.keys() >= set(names) and [own[name] for name in names]

    spans = wait_until(found)
    assert [span.parent_span_id for span in spans[:-1]] == [span.span_id for span in spans[1:]]
    assert str(rows[0][0]) not in str(fleet.spans)


def test_a_worker_serves_its_metrics(fleet):
    body = {"model_id": "actor", "instances": actor_rows(3)}
    fleet.servers[1].http.post("/jobs", json=body, headers=as_caller("traced")).raise_for_status()
    wait_until(lambda: 'chunks_total{outcome="done"}' in fleet.probes.get("/metrics").text)
    assert "whyserve_model_evaluations_total" in fleet.probes.get("/metrics").text


def test_replicas_share_one_rate_limit(fleet):
    replies = [s.http.get("/methods", headers=as_caller("shared")) for s in fleet.servers * 6]
    assert [reply.status_code for reply in replies] == [200] * 10 + [429] * 2
    assert 86_000 < int(replies[-1].headers["retry-after"]) <= 86_400


def test_without_redis_each_counts_alone_and_a_worker_is_not_ready(fleet):
    wait_until(lambda: fleet.probes.get("/readyz").is_success)
    fleet.redis.signal_all(signal.SIGSTOP)
    replies = [fleet.servers[1].http.get("/methods", headers=as_caller("alone")) for _ in range(11)]
    wait_until(lambda: fleet.probes.get("/readyz").status_code == 503)
    assert fleet.probes.get("/healthz").is_success
    fleet.redis.signal_all(signal.SIGCONT)
    assert [reply.status_code for reply in replies] == [200] * 10 + [429]
    wait_until(lambda: fleet.probes.get("/readyz").is_success)


@pytest.mark.slow
def test_a_server_holds_no_model_library_and_no_idle_job_process(demo_server):
    with Server(demo_server.registry, env={"WHYSERVE_MAX_MODELS": "1"}) as server:
        for model_id in ("penguins", "cancer", "reviews"):
            server.explain(**server.http.get(f"/models/{model_id}").json()["example"])
        loaded = " ".join(each.path for each in server.family()[0].memory_maps())
        assert len(server.children()) == 1
    assert "/numpy/" in loaded
    heavy = ("pandas", "pyarrow", "scipy", "sklearn", "xgboost", "numba", "torch")
    assert [name for name in heavy if f"/{name}/" in loaded] == []
