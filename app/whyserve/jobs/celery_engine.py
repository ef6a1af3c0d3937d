"""The engine with Redis: Celery carries chunks to `whyserve worker` processes."""

from __future__ import annotations

import logging

from kombu.exceptions import OperationalError
from redis import RedisError

from whyserve.jobs.broker import RedisCelery
from whyserve.jobs.redis_store import REDIS_SECONDS, RedisStore

TASK = "whyserve.run_chunk"


class CeleryEngine:
    def __init__(self, redis_url: str, store: RedisStore) -> None:
        self._store = store
        self.app = RedisCelery(redis_url)
        self.app.conf.update(
            accept_content=["json"],
            task_ignore_result=True,
            task_acks_late=True,
            task_reject_on_worker_lost=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_enable_remote_control=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_redirect_stdouts=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_channel_error_retry=True,  # a full or read-only Redis refuses to pop
            broker_connection_timeout=REDIS_SECONDS,
            broker_transport_options={
                # Leases send lost chunks again. An acknowledgement that had to reach Redis could
                # fail, and the consumer would then count that message against its limit for ever.
                "ack_emulation": False,
                "global_keyprefix": "whyserve:celery:",
                "socket_connect_timeout": REDIS_SECONDS,
                "socket_timeout": 5 * REDIS_SECONDS,
                "socket_keepalive": True,
            },
        )

    def capacity(self) -> int:
        return self._store.live_slots()

    def send(self, job_id: str, chunk: int) -> None:
        try:
            self.app.send_task(TASK, (job_id, chunk), queue=self._store.namespace)
        except (OperationalError, RedisError) as error:
            log = logging.getLogger(__name__)
            log.warning("A chunk could not be sent (%s); it will be again", type(error).__name__)
