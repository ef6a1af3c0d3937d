"""One HTTP call to a model server: bounded in time and size, and retried when that may help."""

import json
import os
import re
import ssl
import time
import weakref
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx
import tenacity

from whyserve.core.errors import RemoteModelError, TimedOut, describe_exception
from whyserve.formats.scores import Unusable
from whyserve.model.remote import RemoteSpec

MAX_REPLY_BYTES = 16 * 2**20
QUOTED_CHARACTERS = 400

_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_CONTENT_STATUSES = {400, 415, 422, 500}  # servers also answer 500 to rows that they can't read
# MLServer and Triton say so with 400 or 404, while a model is still loading.
_LOADING = re.compile(r"is not ready|not at ready state|no available versions")
_HINTS = {
    401: "Check token_env in the remote spec, and the token in that variable.",
    403: "Check token_env in the remote spec, and the token in that variable.",
    404: "The remote spec needs the full predict URL.",
    405: "The remote spec needs the full predict URL.",
    413: "Lower batch_size in the remote spec.",
    429: "Try again later, or lower concurrency in the remote spec.",
}
_backoff = tenacity.wait_exponential(multiplier=0.1, max=5) + tenacity.wait_random(0, 0.05)


class CallFailed(RemoteModelError):
    status: int | None = None
    passing = False  # the same call may work later
    about_content = False  # the rows may work if they are written another way


class Transport:
    def __init__(self, spec: RemoteSpec) -> None:
        self.spec = spec
        self.who = f"The model server at {spec.address}"
        self._client = httpx.Client(
            # A compressed reply could unpack to any size.
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
            timeout=spec.timeout_s,
            limits=httpx.Limits(max_keepalive_connections=spec.concurrency),
            follow_redirects=False,
            trust_env=False,  # neither proxies nor .netrc: rows go to the registered host alone
            verify=_trusted_authorities(),
        )
        weakref.finalize(self, self._client.close)

    def post(self, content: bytes) -> Any:
        return self._retried("POST", self.spec.url, content)

    def call_beside(self, ending: str, route: str, content: bytes | None = None) -> Any:
        """Another route of the same model, if the predict URL has the protocol's own ending.

        It is a GET, unless there is `content` to post.
        """
        address, mark, query = self.spec.url.partition("?")
        if not address.endswith(ending):
            return {}
        url = address.removesuffix(ending) + route + mark + query
        return self._retried("GET" if content is None else "POST", url, content)

    def _retried(self, method: str, url: str, content: bytes | None = None) -> Any:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_worth_retrying),
            wait=_pause,
            stop=tenacity.stop_after_attempt(self.spec.retries + 1),
            reraise=True,
        )
        return retrying(self._call, method, url, content)

    def _is_worth_retrying(self, error: BaseException) -> bool:
        if not isinstance(error, CallFailed):
            return False
        return error.passing and (error.retry_after or 0) <= self.spec.timeout_s

    def _call(self, method: str, url: str, content: bytes | None = None) -> Any:
        """The parsed reply of a single try."""
        deadline = time.monotonic() + self.spec.timeout_s
        token = self._token()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            with self._client.stream(method, url, content=content, headers=headers) as response:
                reply = _read(response, deadline)
        except httpx.TimeoutException:
            raise TimedOut(
                f"{self.who} didn't answer within {self.spec.timeout_s:g} s. If it is only slow, "
                "raise timeout_s or lower batch_size in the remote spec.",
                code="remote_model_timeout",
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            cause = self.without_token(describe_exception(error))
            failure = CallFailed(f"{self.who} is down or can't be reached. {cause}")
            failure.passing = True
            failure.about_content = isinstance(error, httpx.RemoteProtocolError | httpx.ReadError)
            raise failure from None
        if not response.is_success:
            raise self._refusal(response, reply)
        try:
            return json.loads(reply)
        except (ValueError, RecursionError):
            raise Unusable("something that is not JSON") from None

    def _token(self) -> str | None:
        if self.spec.token_env is None:
            return None
        token = os.environ.get(self.spec.token_env, "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise RemoteModelError(
                f"{self.who} needs a token. Set {self.spec.token_env} to it, on one line, "
                "wherever whyserve registers or computes.",
                code="remote_token_missing",
            )
        return token

    def without_token(self, text: str) -> str:
        """The text with the token taken out, since servers quote the headers that they refuse."""
        token = self._token()
        return text.replace(token, "[token]") if token else text

    def _refusal(self, response: httpx.Response, reply: bytes) -> CallFailed:
        status = response.status_code
        if 300 <= status < 400:
            return CallFailed(
                f"{self.who} answered {status}, and redirects are not followed. "
                "Register the final URL."
            )
        said = _shortened(self.without_token(_error_text(reply)))
        is_loading = bool(_LOADING.search(said))
        hint = "" if is_loading else _HINTS.get(413 if "batch-size" in said else status, "")
        failure = CallFailed(
            f"{self.who} answered {status}: {said!r}. {hint}".strip(),
            retry_after=_retry_after(response.headers.get("Retry-After", "")),
        )
        failure.status = status
        failure.passing = is_loading or status in _PASSING_STATUSES
        failure.about_content = not is_loading and status in _CONTENT_STATUSES
        return failure


@cache
def _trusted_authorities() -> ssl.SSLContext:
    """The system's, or those in SSL_CERT_FILE. They are slow to load."""
    return ssl.create_default_context()


def _read(response: httpx.Response, deadline: float) -> bytes:
    reply = bytearray()
    for chunk in response.iter_raw():
        reply += chunk
        if len(reply) > MAX_REPLY_BYTES:
            raise Unusable(f"more than {MAX_REPLY_BYTES >> 20} MiB in one call; lower batch_size")
        if time.monotonic() > deadline:  # the client's own timeout starts again with each chunk
            raise httpx.ReadTimeout("")
    return bytes(reply)


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(getattr(error, "retry_after", None) or 0, _backoff(state))


def _retry_after(header: str) -> float | None:
    """The header holds either seconds or a date."""
    if header.isdecimal():
        return float(header[:9])
    try:
        return max(0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError, OverflowError):
        return None


def _error_text(reply: bytes) -> str:
    try:
        body = json.loads(reply)
        said = next(body[key] for key in ("error", "detail", "message") if key in body)
        return str(said.get("message", said) if isinstance(said, dict) else said)
    except (ValueError, TypeError, RecursionError, StopIteration):
        return reply.decode(errors="replace")


def _shortened(text: str) -> str:
    """A reply cut to length. Both ends are kept, since some servers put the cause last."""
    text, half = " ".join(text.split()), QUOTED_CHARACTERS // 2
    return text if len(text) <= QUOTED_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
