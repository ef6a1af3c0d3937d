"""The client against a scripted server, for failures that a healthy one doesn't give."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from whyserve import (
    Client,
    Conflict,
    InvalidInput,
    RateLimited,
    RemoteModelError,
    TimedOut,
    Unavailable,
    WhyserveError,
)

RESULT = {"explanations": [{"instance": 0}], "request": {"instances": [[1]]}}
DROPPED = None


def problem(status, **headers):
    return status, {"status": status, "code": f"code_{status}", "detail": "the cause"}, headers


def job(status, **fields):
    return 200, {"id": "7", "status": status, "progress": {"done": 0, "total": 1}, **fields}, {}


class Scripted(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls.append(f"{self.command} {self.path}")
        self.server.keys.append(self.headers.get("Idempotency-Key"))
        if (reply := self.server.replies.pop(0)) is DROPPED:
            return
        status, document, headers = reply
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write((document if isinstance(document, str) else json.dumps(document)).encode())

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses


@pytest.fixture
def server(pauses):
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.calls, server.keys = [], []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.url = f"http://127.0.0.1:{server.server_port}"

        def explain(*replies, prefix="", **fields):
            server.replies = list(replies)
            with Client(server.url + prefix, retries=2) as client:
                return client.explain("m", [[1]], **fields)

        server.explain = explain
        yield server
        server.shutdown()


def test_it_waits_as_long_as_it_is_told_and_tries_again(server, pauses):
    replies = problem(429, Retry_After="7"), (503, "<h1>Down</h1>", {}), (200, RESULT, {})
    assert server.explain(*replies) == RESULT
    assert 7 <= pauses[0] < 8
    assert 0 < pauses[1] < 1


@pytest.mark.parametrize(
    ("reply", "kind", "calls"),
    [
        (problem(503), Unavailable, 3),
        (problem(429), RateLimited, 3),
        (DROPPED, Unavailable, 3),
        (problem(429, Retry_After="3600"), RateLimited, 1),
        (problem(422), InvalidInput, 1),
        (problem(502), RemoteModelError, 1),
        ((200, "<h1>Sign in</h1>", {}), WhyserveError, 1),
    ],
)
def test_it_gives_up_with_a_typed_error(server, reply, kind, calls):
    with pytest.raises(WhyserveError) as caught:
        server.explain(*[reply] * 3)
    assert (type(caught.value), len(server.calls)) == (kind, calls)


@pytest.mark.parametrize("status", [413, 504])
def test_work_too_large_or_slow_for_one_call_becomes_a_job(server, status):
    first = RESULT | {"page": {"next": "/jobs/7/result?offset=1"}}
    replies = problem(status), job("queued"), job("succeeded"), (200, first, {}), (200, RESULT, {})
    assert len(server.explain(*replies, prefix="/behind/proxy").explanations) == 2
    assert server.calls[-1] == "GET /behind/proxy/jobs/7/result?offset=1"


def test_the_callers_own_time_limit_holds(server):
    with pytest.raises(TimedOut):
        server.explain(problem(504), timeout_s=1)


def test_a_job_sent_twice_has_one_key(server):
    server.explain(DROPPED, job("succeeded"), (200, RESULT, {}), job=True)
    assert server.keys[0] == server.keys[1] is not None


def test_a_job_that_ends_badly_raises(server):
    with pytest.raises(RemoteModelError, match="the cause"):
        server.explain(job("running"), job("failed", error=problem(502)[1]), job=True)
    with pytest.raises(Conflict, match="cancelled"):
        server.explain(job("running"), job("cancelled"), job=True)


def test_an_interrupt_cancels_the_job(server, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(time, "sleep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        server.explain(job("running"), job("cancelled"), job=True)
    assert server.calls == ["POST /jobs", "DELETE /jobs/7"]


def test_a_stopped_server_and_a_bad_address_say_what_to_do(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(Unavailable, match="whyserve serve"):
        server.explain()
    with pytest.raises(InvalidInput, match="http://"):
        Client("localhost:8000")
