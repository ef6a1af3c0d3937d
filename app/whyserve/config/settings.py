"""Everything that an operator can set, each also as a WHYSERVE_* environment variable."""

import math
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _names_by_key(value: Any) -> Any:
    """From NAME=KEY,NAME=KEY. No message quotes a part, which may be a key."""
    if not isinstance(value, str):
        return value
    names: dict[str, str] = {}
    for entry in _split(value):
        name, _, key = (part.strip() for part in entry.partition("="))
        if not (re.fullmatch(r"[\w.@-]{1,100}", name) and key.strip("=")):
            raise ValueError("each entry is NAME=KEY, with letters, digits and . _ @ - in the name")
        if names.setdefault(key, name) != name:
            raise ValueError("one key has two names")
    return names


def _usable_by_redis(url: str) -> str:
    from redis import ConnectionPool, RedisError

    try:
        ConnectionPool.from_url(url).make_connection()  # opens nothing yet
    except (TypeError, RedisError) as error:
        raise ValueError(f"redis-py does not take one of its options: {error}") from None
    except ValueError:  # its message may quote a part of the password
        raise ValueError(
            "its port or an option can't be read. In a password, write / ? # as %2F %3F %23"
        ) from None
    return url


CommaSeparated = Annotated[list[str], NoDecode, BeforeValidator(_split)]
NamesByKey = Annotated[dict[str, str], NoDecode, BeforeValidator(_names_by_key)]
RedisUrl = Annotated[str, Field(pattern=r"^(rediss?|unix)://"), AfterValidator(_usable_by_redis)]


class WorkerSettings(BaseSettings):
    """Read by each computing process from its environment."""

    model_config = SettingsConfigDict(env_prefix="WHYSERVE_", env_ignore_empty=True)

    max_models: int = Field(8, ge=1)
    table_mb: int = Field(256, ge=1)
    device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d{1,2})?)$")
    local_dir: Path = Path("~/.cache/whyserve")  # for a registry in an object store
    local_mb: int = Field(4096, ge=1)


class Settings(WorkerSettings):
    registry: Annotated[str, BeforeValidator(os.fspath)] = "models"
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(min(os.cpu_count() or 1, 4), ge=1)
    redis_url: RedisUrl | None = Field(None, repr=False)
    demo: bool = False
    metrics_port: int | None = Field(None, ge=1, le=65535)

    record: bool = False
    database_url: str | None = Field(None, pattern=r"^(postgres(ql)?://|sqlite:///.)", repr=False)
    decision_retention_s: float | None = Field(None, gt=0)

    no_auth: bool = False
    api_keys: CommaSeparated = Field([], repr=False)
    admin_keys: CommaSeparated = Field([], repr=False)
    key_names: NamesByKey = Field({}, repr=False)
    allowed_hosts: CommaSeparated = []
    shared_cache: bool = False
    trust_uploads: bool = False
    remote_hosts: CommaSeparated = []
    data_roots: CommaSeparated = []

    rate_limit: str | None = Field(None, pattern=r"^[1-9]\d*/(second|minute|hour|day)$")
    max_queue: int = Field(256, ge=0)
    max_body_mb: int = Field(32, ge=1)
    max_upload_mb: int = Field(1024, ge=1)
    cache_mb: int = Field(128, ge=0)
    cache_ttl_s: int = Field(7 * 86_400, ge=1)

    max_jobs: int = Field(200, ge=1)
    job_retention_s: float = Field(7 * 86_400, gt=0)
    job_lease_s: float = Field(10, gt=0)
    job_chunk_timeout_s: float = Field(20, gt=0)

    @property
    def cached_seconds(self) -> int:
        """A cached row must not outlast its record."""
        return min(self.cache_ttl_s, math.ceil(self.decision_retention_s or self.cache_ttl_s))
