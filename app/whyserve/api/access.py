"""Who is calling, and whether they may."""

from __future__ import annotations

import hashlib
import ipaddress
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.requests import Request

from whyserve.cache.memory import Cache
from whyserve.config.settings import Settings
from whyserve.core.errors import Forbidden, InvalidInput, RateLimited, Unauthorized

# No stranger can point one of these names at this machine, as they can a public domain.
_PRIVATE_SUFFIXES = (".local", ".internal", ".svc")
_PERIODS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400}


@dataclass(frozen=True)
class Caller:
    """`owner` is stored with jobs and records: a key's name or its hash, or empty without keys."""

    owner: str
    is_admin: bool
    private_cache: bool = False
    former_owners: tuple[str, ...] = ()  # the hashes of its name's keys, in use or not

    @property
    def sees(self) -> tuple[str, ...] | None:
        """Whose jobs and records it may read; None for everyone's."""
        return None if self.is_admin else (self.owner, *self.former_owners)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._callers = _callers_by_hash(settings)
        self._anyone = Caller("", is_admin=True)
        self.rate = settings.rate_limit
        self._windows: dict[str, tuple[int, float]] = {}  # by owner: the count, and its end
        self._serves_host = lru_cache(64)(self._is_own_host)
        if not (self._callers or settings.no_auth or is_loopback(settings.host)):
            raise InvalidInput(
                f"Refusing to listen on {settings.host} without keys. Set WHYSERVE_API_KEYS and "
                "WHYSERVE_ADMIN_KEYS, or pass --no-auth if the network itself is closed."
            )

    def check_site(self, host: str, origin: str | None) -> None:
        """Without keys, this is all that stops a web page from driving the service."""
        if self._callers:
            return
        if not self._serves_host(host):
            raise Forbidden(
                "Without keys, the service doesn't answer under this host name. Set keys, or "
                "list the name in --allowed-hosts.",
                code="foreign_host",
            )
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise Forbidden(
                "Without keys, the service doesn't answer pages of another origin.",
                code="foreign_origin",
            )

    def identify(self, authorization: bytes) -> Caller:
        return self._by_key(authorization) if self._callers else self._anyone

    async def check_rate(self, owner: str, cache: Cache) -> None:
        """Replicas count together in Redis. Without it, or while it is down, each counts alone."""
        most, _, period = str(self.rate).partition("/")
        count, end = self._windows.get(owner, (0, 0))
        if end <= (now := time.monotonic()):
            count, end = 0, now + _PERIODS[period]
        self._windows[owner] = count + 1, end
        count, left = await cache.count(owner, _PERIODS[period]) or (count + 1, end - now)
        if count > int(most):
            raise RateLimited(
                f"Each key is limited to {most} requests per {period}. Try again shortly.",
                retry_after=left,
            )

    def _by_key(self, authorization: bytes) -> Caller:
        scheme, _, key = authorization.partition(b" ")
        # Hashes are compared, so the time taken says nothing of a key.
        if scheme.lower() == b"bearer" and (caller := self._callers.get(_hashed(key.strip()))):
            return caller
        raise Unauthorized("Send a known API key as `Authorization: Bearer KEY`.")

    def _is_own_host(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        allowed = (pattern.lower() for pattern in self._settings.allowed_hosts)
        if is_loopback(name) or any(fnmatchcase(name, pattern) for pattern in allowed):
            return True
        private = "." not in name or name.endswith(_PRIVATE_SUFFIXES) or _address(name) is not None
        return self._settings.no_auth and private


def _callers_by_hash(settings: Settings) -> dict[str, Caller]:
    names = {_hashed(key.encode()): name for key, name in settings.key_names.items()}
    callers = {}
    for key in (*settings.api_keys, *settings.admin_keys):
        name = names.get(hashed := _hashed(key.encode()))
        callers[hashed] = Caller(
            f"name:{name}" if name else hashed,
            is_admin=key in settings.admin_keys,
            private_cache=not settings.shared_cache,
            former_owners=tuple(other for other in names if names[other] == name),
        )
    return callers


def caller_of(request: Request) -> Caller:
    return request.scope["caller"]


def require_admin(request: Request) -> Caller:
    if not (caller := caller_of(request)).is_admin:
        raise Forbidden("This needs an admin key, one of WHYSERVE_ADMIN_KEYS.", code="admin_only")
    return caller


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost" or host.endswith(".localhost")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _hashed(key: bytes) -> str:
    return hashlib.sha256(b"whyserve key " + key).hexdigest()
