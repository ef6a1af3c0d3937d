"""One URL means the same to the cache, the job store and Celery's broker."""

import asyncio
import subprocess

import pytest
import redis
from kombu.exceptions import OperationalError
from pydantic import ValidationError

from tests.support.servers import Redis, free_port
from whyserve.cache.redis import RedisCache
from whyserve.config.settings import Settings
from whyserve.jobs.celery_engine import CeleryEngine
from whyserve.jobs.redis_store import RedisStore

PASSWORD = "se;cr+et"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Plain, over TLS with a self-signed certificate for 127.0.0.1, and on a socket."""
    folder, tls_port = tmp_path_factory.mktemp("redis"), free_port()
    certificate, key, socket = folder / "cert.pem", folder / "key.pem", folder / "socket"
    sign = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*sign.split(), *files], check=True, capture_output=True)
    tls = ["--tls-port", tls_port, "--tls-cert-file", certificate, "--tls-key-file", key]
    user = ["--user", "ann", "on", f">{PASSWORD}", "~*", "&*", "+@all"]
    server = Redis(folder, *tls, "--tls-auth-clients", "no", "--unixsocket", socket, *user)
    with server:
        server.client.config_set("requirepass", PASSWORD)
        plain = server.url.split("/")[2]
        server.names = {"plain": plain, "tls": tls_port, "ca": certificate, "socket": socket}
        yield server


def filled(server, url):
    return url.format(password=PASSWORD, quoted="se%3Bcr%2Bet", **server.names)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{password}@{plain}/2",
        "redis://ann:{quoted}@{plain}/1?db=2",
        "redis://{plain}?password={quoted}&db=2",
        "redis://:{password}@{plain}/2?protocol=2&socket_timeout=30&client_name=ours",
        "redis://:{password}@{plain}/2?protocol=3",
        "unix://{socket}?password={quoted}&db=2",
        "rediss://:{password}@127.0.0.1:{tls}/2?ssl_ca_certs={ca}",
        "rediss://:{password}@127.0.0.1:{tls}/2?ssl_cert_reqs=none",
    ],
)
def test_the_cache_and_the_broker_reach_the_same_database(server, url, tmp_path, monkeypatch):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", filled(server, "redis://:{quoted}@{plain}/5"))
    monkeypatch.setenv("CELERY_CONFIG_MODULE", "another_program.settings")
    server.client.flushall()
    url = Settings(redis_url=filled(server, url)).redis_url
    store = RedisStore(url, tmp_path)
    engine = CeleryEngine(url, store)

    asyncio.run(RedisCache(url, 60).put({b"key": b"value"}))
    engine.send("job", 7)

    keyspace = server.client.info("keyspace")
    assert list(keyspace) == ["db2"]
    assert keyspace["db2"]["expires"] == 1  # the cache's entry
    with engine.app.connection_for_read() as connection:
        message = connection.default_channel.basic_get(store.namespace, no_ack=True)
    assert message.decode()[0] == ["job", 7]


@pytest.mark.parametrize(
    "url",
    [
        "rediss://:{password}@127.0.0.1:{tls}",
        "rediss://:{password}@localhost:{tls}?ssl_ca_certs={ca}",  # signed for another name
    ],
)
def test_the_broker_verifies_certificates_as_redis_py_does(server, url, tmp_path):
    url = filled(server, url)
    with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
        redis.Redis.from_url(url).ping()
    app = CeleryEngine(url, RedisStore(url, tmp_path)).app
    for connection in (app.connection_for_read(), app.connection_for_write()):
        with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
            connection.ensure_connection(max_retries=0)
        assert PASSWORD not in connection.as_uri()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://127.0.0.1?virtual_host=2", "virtual_host"),
        ("rediss://127.0.0.1?ssl_cert_reqs=CERT_NONE", "CERT_NONE"),
        ("redis://:hunter/2@127.0.0.1", "%2F"),
    ],
)
def test_a_url_that_cannot_work_is_refused_at_the_start(url, cause):
    with pytest.raises(ValidationError) as refusal:
        Settings(redis_url=url)
    message = refusal.value.errors()[0]["msg"]
    assert cause in message
    assert "hunter" not in message
