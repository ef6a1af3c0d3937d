"""Celery on the Redis that the URL names, as redis-py reads it for the cache.

Celery has a reader of its own, which splits a URL at `;`, refuses redis-py's options, verifies no
certificate, and gives way to CELERY_* variables that are meant for other programs.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from celery import Celery
from kombu.transport import redis as kombu_redis
from redis.connection import parse_url

_TCP_ONLY = ("host", "port", "socket_keepalive", "socket_keepalive_options")


class RedisCelery(Celery):
    def __init__(self, redis_url: str) -> None:
        self._options = parse_url(redis_url)
        own = {"broker_transport": f"{__name__}:RedisTransport"}
        super().__init__("whyserve", backend="disabled", config_source=own, set_as_current=False)

    def connection_for_write(self, url: str | None = None, **given: Any) -> Any:
        # The address here is for Celery's log lines. The channel connects by the options.
        address = self._options.get("path") or self._options.get("host", "localhost")
        options = (given.get("transport_options") or {}) | {"redis_options": self._options}
        given |= {"port": self._options.get("port"), "transport_options": options}
        connection = super().connection_for_write(address, **given)
        # After a long outage, a worker would otherwise try only every 32 s.
        connection.ensure_connection = partial(connection.ensure_connection, interval_max=2)
        return connection

    connection_for_read = connection_for_write


class _Channel(kombu_redis.Channel):
    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        options = dict(self.connection.client.transport_options["redis_options"])
        self.connection_class: Any = options.pop("connection_class", self.connection_class)
        merged = super()._connparams(asynchronous) | options
        unused = _TCP_ONLY if "path" in options else ()
        return {name: value for name, value in merged.items() if name not in unused}


class RedisTransport(kombu_redis.Transport):
    Channel = _Channel
