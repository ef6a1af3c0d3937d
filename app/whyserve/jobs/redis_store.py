"""The schedules of unfinished jobs, in Redis. Calls block, so make them in a thread."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from whyserve.core.cached import cached_property
from whyserve.core.errors import Unavailable
from whyserve.jobs.schedule import Schedule
from whyserve.jobs.stores import Change, T
from whyserve.storage import open_storage
from whyserve.storage.files import storing

REDIS_SECONDS = 2.0
_SLOT_SECONDS = 5
_NAMESPACE = "namespace"


def namespace_of(jobs_location: str) -> str:
    """Named by the registry, so that a worker never takes a job whose files it can't see."""
    storage = open_storage(jobs_location)
    with storing("Jobs"):
        if storage.modified(_NAMESPACE) is None:
            storage.put_if_absent(_NAMESPACE, uuid.uuid4().hex.encode())
        return f"whyserve:jobs:{storage.get(_NAMESPACE).decode()}"


class RedisStore:
    """No key expires, so a `volatile-*` eviction policy takes none."""

    def __init__(self, url: str, jobs_location: str) -> None:
        self._redis: Any = redis.Redis.from_url(
            url,
            decode_responses=True,
            socket_timeout=REDIS_SECONDS,
            socket_connect_timeout=REDIS_SECONDS,
            retry=Retry(NoBackoff(), 1),
        )
        self._location = jobs_location

    @cached_property
    def namespace(self) -> str:
        return namespace_of(self._location)

    def ids(self) -> list[str]:
        with _reaching():
            return list(self._redis.smembers(self._key("active")))

    def add(self, job_id: str, schedule: Schedule) -> None:
        with _reaching(), self._redis.pipeline() as both:
            both.set(self._key(job_id), schedule.model_dump_json(), nx=True)
            both.sadd(self._key("active"), job_id).execute()

    def update(self, job_id: str, change: Change[T]) -> T | None:
        key = self._key(job_id)

        def attempt(watching: Any) -> T | None:
            if (found := watching.get(key)) is None:
                return None
            outcome = change(schedule := Schedule.model_validate_json(found), self._now())
            if (changed := schedule.model_dump_json()) != found:
                watching.multi()
                watching.set(key, changed)
            return outcome

        with _reaching():
            return self._redis.transaction(attempt, key, value_from_callable=True)

    def remove(self, job_id: str) -> None:
        with _reaching(), self._redis.pipeline() as both:
            both.delete(self._key(job_id)).srem(self._key("active"), job_id).execute()

    def announce(self, slots: list[str]) -> None:
        """Say that these worker processes are taking chunks."""
        with _reaching():
            self._redis.zadd(self._key("slots"), dict.fromkeys(slots, self._now()))

    def live_slots(self) -> int:
        with _reaching():
            self._redis.zremrangebyscore(self._key("slots"), 0, self._now() - _SLOT_SECONDS)
            return self._redis.zcard(self._key("slots"))

    def _now(self) -> float:
        seconds, microseconds = self._redis.time()
        return seconds + microseconds / 1e6

    def _key(self, name: str) -> str:
        return f"{self.namespace}:{name}"


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise Unavailable(
            f"Jobs can't be recorded, since Redis failed ({type(error).__name__}). Try again.",
            code="jobs_unavailable",
        ) from error
