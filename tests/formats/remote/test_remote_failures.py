"""A server that misbehaves gives an error that says how, and never a number."""

import itertools
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import numpy as np
import pytest

from tests.formats.remote.model_server import ModelServer, Reply, read_rows
from whyserve import Forbidden, RemoteModelError, TimedOut
from whyserve.model.remote import RemoteSpec, check_allowed

pytestmark = pytest.mark.usefixtures("no_waiting")

TOKEN_VARIABLE, TOKEN = "WHYSERVE_REMOTE_TOKEN_TEST", "made-up-for-this-test"


def predicting(cell):
    return lambda body: Reply({"predictions": [cell] * len(read_rows(body))})


def failing_first(*replies):
    pending = list(replies)
    return lambda body: pending.pop(0) if pending else None


BAD_ANSWERS = {
    "too few rows": (lambda body: Reply({"predictions": [0.5]}), "wrong shape"),
    "no predictions": (lambda body: Reply({"result": [0.5]}), "wrong shape"),
    "a bare number": (lambda body: Reply(0.5), "wrong shape"),
    "uneven rows": (lambda body: Reply({"predictions": [[0.5], [0.5, 0.1]]}), "wrong shape"),
    "empty rows": (predicting([]), "wrong shape"),
    "NaN": (predicting(float("nan")), "NaN"),
    "null": (predicting(None), "NaN"),
    "infinity": (predicting(float("inf")), "infinity"),
    "text labels": (predicting("good"), "labels"),
    "true and false": (predicting(True), "labels"),
    "a web page": (lambda body: Reply(b"<html>Sign in</html>"), "not JSON"),
    "endless": (lambda body: Reply(itertools.repeat(b" " * 2**20)), "more than 16 MiB"),
    "error": (lambda body: Reply({"error": "out of memory"}, 500), "500.*out of memory"),
    "detail": (lambda body: Reply({"detail": "bad column"}, 422), "422.*bad column"),
    "plain text": (lambda body: Reply(b"no upstream", 503), "503.*no upstream"),
}


@pytest.mark.parametrize("fault", BAD_ANSWERS)
def test_a_bad_answer_is_named_at_registration_and_later(lab, model_server, numbers, fault):
    model_id = lab.register(None, numbers, remote=model_server.remote())
    model_server.answer, message = BAD_ANSWERS[fault]
    with pytest.raises(RemoteModelError, match=message):
        lab.explain(model_id, numbers[:1])
    with pytest.raises(RemoteModelError, match=message):
        lab.register(None, numbers, remote=model_server.remote())
    assert lab.registry.model_ids() == [model_id]


@pytest.mark.parametrize(
    ("protocol", "way_out"),
    [("v1", "PREDICT_PROBA"), ("v2", "output_name"), ("mlflow", "pyfunc_predict_fn")],
)
@pytest.mark.parametrize("kind", [int, float])
def test_numbered_labels_are_noticed(lab, model_server, numbers, protocol, way_out, kind):
    model_server.predict = lambda rows: (np.asarray(rows)[:, 0] > 0).astype(kind)
    with pytest.raises(RemoteModelError, match=f"class labels.*{way_out}"):
        lab.register(None, numbers, remote=model_server.remote(protocol))


def test_a_regression_may_predict_whole_numbers(lab, model_server, numbers):
    model_server.predict = lambda rows: (rows[:, 0] > 0).astype(int)
    model_id = lab.register(None, numbers, remote=model_server.remote(), task="regression")
    assert lab.explain(model_id, [[1, 0, 0]])["explanations"][0]["prediction"] == 1


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda rows: np.ones(len(rows), dtype=int), "class labels"),
        (lambda rows: np.full((len(rows), 4), 0.25), "4 scores a row, not 2"),
        (lambda rows: np.full((len(rows), 2), 3.5), "outside 0 to 1"),
    ],
)
def test_a_classifier_must_keep_giving_probabilities(lab, model_server, numbers, predict, message):
    model_server.predict = lambda rows: np.tile([0.3, 0.7], (len(rows), 1))
    model_id = lab.register(None, numbers, remote=model_server.remote())
    model_server.predict = predict
    with pytest.raises(RemoteModelError, match=message):
        lab.explain(model_id, numbers[:1])


def test_a_server_that_reorders_rows_is_refused(lab, model_server, numbers):
    model_server.predict = lambda rows: rows[::-1, 0]
    with pytest.raises(RemoteModelError, match="other rows of the batch"):
        lab.register(None, numbers, remote=model_server.remote())


def test_a_server_that_is_down_is_named(lab, model_server, numbers):
    model_id = lab.register(None, numbers, remote=model_server.remote())
    model_server.stop()
    with pytest.raises(RemoteModelError, match=f"{model_server.server_port} is down"):
        lab.explain(model_id, numbers[:1])


@pytest.mark.parametrize("manner", ["silent", "dripping"])
def test_a_slow_server_times_out_and_is_not_asked_again(lab, model_server, numbers, manner):
    def drip():
        while not model_server.stopping.wait(0.02):
            yield b" "

    slow = {"silent": lambda _: model_server.stopping.wait() and None}
    model_server.answer = slow.get(manner, lambda _: Reply(drip()))
    with pytest.raises(TimedOut, match=r"within 0\.5 s"):
        lab.register(None, numbers, remote=model_server.remote(timeout_s=0.5))
    assert len(model_server.calls) <= 1


def test_passing_failures_are_retried_with_growing_pauses(lab, model_server, numbers, no_waiting):
    model_server.answer = failing_first(*(Reply(b"", status) for status in (503, 502, 500)))
    lab.register(None, numbers, remote=model_server.remote())
    assert len(no_waiting) == 3
    assert 0 < no_waiting[0] < no_waiting[1] < no_waiting[2]


def test_retry_after_is_honoured_as_seconds_or_a_date(lab, model_server, numbers, no_waiting):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=500), usegmt=True)
    waits = ("3", date, "soon")
    model_server.answer = failing_first(*(Reply(b"", 429, {"Retry-After": w}) for w in waits))
    lab.register(None, numbers, remote=model_server.remote(timeout_s=600))
    assert no_waiting == [3, pytest.approx(450, abs=50), pytest.approx(0.5, abs=0.5)]


def test_a_long_retry_after_is_passed_on_to_the_caller(lab, model_server, numbers):
    model_server.answer = lambda body: Reply(b"", 503, {"Retry-After": 3600})
    with pytest.raises(RemoteModelError) as caught:
        lab.register(None, numbers, remote=model_server.remote())
    assert (caught.value.retry_after, len(model_server.calls)) == (3600, 1)


@pytest.mark.parametrize(("status", "calls"), [(503, 3), (400, 1), (401, 1), (404, 1)])
def test_tries_are_bounded(lab, model_server, numbers, status, calls):
    model_server.answer = lambda body: Reply(b"", status)
    with pytest.raises(RemoteModelError, match=str(status)):
        lab.register(None, numbers, remote=model_server.remote(retries=2, layout="arrays"))
    assert len(model_server.calls) == calls


def test_a_model_that_changes_during_the_work_is_not_explained(lab, model_server, numbers):
    model_id = lab.register(None, numbers, remote=model_server.remote())
    original, calls = model_server.predict, itertools.count()
    model_server.predict = lambda rows: original(rows) * (1 if next(calls) < 2 else 1.01)
    with pytest.raises(RemoteModelError) as caught:
        lab.explain(model_id, numbers[:1])
    assert caught.value.code == "remote_model_changed"


def test_a_replica_with_another_model_is_noticed_between_the_checks(lab, model_server, numbers):
    model_id = lab.register(None, numbers, remote=model_server.remote(batch_size=50))
    original, calls = model_server.predict, itertools.count()
    model_server.predict = lambda rows: original(rows) * (1.01 if next(calls) == 3 else 1)
    with pytest.raises(RemoteModelError, match="differs between replicas"):
        lab.explain(model_id, numbers[:1])


def test_another_model_at_the_same_url_has_another_fingerprint(lab, model_server, numbers):
    first = lab.registry.register("m", None, numbers, remote=model_server.remote())
    model_server.predict = lambda rows: rows[:, 0]
    second = lab.registry.register("m", None, numbers, remote=model_server.remote())
    assert first.fingerprint != second.fingerprint


@pytest.fixture
def bystander():
    server = ModelServer()
    yield server
    server.stop()


def test_redirects_are_not_followed(lab, model_server, bystander, numbers):
    model_server.answer = lambda body: Reply(b"", 307, {"Location": bystander.remote()["url"]})
    with pytest.raises(RemoteModelError, match="redirects are not followed"):
        lab.register(None, numbers, remote=model_server.remote())
    assert not bystander.calls


def test_proxies_in_the_environment_are_ignored(lab, model_server, bystander, numbers, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{bystander.server_port}")
    monkeypatch.setenv("no_proxy", "")
    lab.register(None, numbers, remote=model_server.remote())
    assert model_server.calls
    assert not bystander.calls


def test_the_token_is_sent_but_never_stored_or_shown(lab, model_server, numbers, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, f"{TOKEN}\n")
    model_id = lab.register(None, numbers, remote=model_server.remote(token_env=TOKEN_VARIABLE))
    shown = [lab.describe(model_id), lab.explain(model_id, numbers[:1])]
    model_server.answer = lambda body: Reply({"error": f"{TOKEN} has expired"}, 401)
    with pytest.raises(RemoteModelError, match="has expired") as caught:
        lab.explain(model_id, numbers[:1])
    assert {call.headers["Authorization"] for call in model_server.calls} == {f"Bearer {TOKEN}"}
    stored = [path.read_bytes() for path in lab.registry.path.rglob("*") if path.is_file()]
    assert TOKEN not in repr([shown, stored, caught.value])


def test_an_unset_token_is_named_before_any_call(lab, model_server, numbers):
    with pytest.raises(RemoteModelError, match=f"Set {TOKEN_VARIABLE}"):
        lab.register(None, numbers, remote=model_server.remote("v2", token_env=TOKEN_VARIABLE))
    assert not model_server.calls


@pytest.mark.parametrize(
    "fields",
    [
        {"token_env": "WHYSERVE_ADMIN_KEYS"},
        {"token_env": "HOME"},
        {"token": TOKEN},
        {"url": f"http://user:{TOKEN}@models.test/predict"},
        {"url": f"http://models.test/predict?api_key={TOKEN}"},
        {"url": "ftp://models.test/predict"},
        {"url": "http://models.test\\.other.test/predict"},
        {"url": "http://models.test:99999/predict"},
        {"url": "http://models.test/a b"},
        {"url": "models.test/predict"},
        {"protocol": "mlflow", "layout": "lists"},
        {"batch_size": 0},
    ],
)
def test_an_unsafe_spec_is_refused_without_quoting_it(fields):
    with pytest.raises(ValueError, match="validation error") as caught:
        RemoteSpec(**{"url": "http://models.test/predict", "protocol": "v1"} | fields)
    assert TOKEN not in str(caught.value)


ALLOWED = ["models.test", "Other.test:8080", "*.svc.test", "tls.test:443", "[::1]:9000"]


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [
        ("http://MODELS.test:1234", True),
        ("http://other.test:8080", True),
        ("http://credit.prod.svc.test", True),
        ("https://tls.test", True),
        ("http://[::1]:9000", True),
        ("http://[::1]", False),
        ("http://tls.test", False),
        ("http://other.test:8081", False),
        ("http://models.test.elsewhere.test", False),
        ("http://notsvc.test", False),
        ("http://elsewhere.test/models.test", False),
    ],
)
def test_only_listed_hosts_are_allowed(origin, allowed):
    spec = RemoteSpec(url=f"{origin}/predict", protocol="v1")
    for hosts in [[]] if allowed else [[], ALLOWED]:
        with pytest.raises(Forbidden, match="--remote-hosts"):
            check_allowed(spec, hosts)
    if allowed:
        check_allowed(spec, ALLOWED)
