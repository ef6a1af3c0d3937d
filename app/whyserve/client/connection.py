"""HTTP calls that retry passing failures and raise typed errors."""

from http import HTTPStatus
from typing import IO, Any

import httpx
import orjson
import tenacity

from whyserve.core.errors import (
    InvalidInput,
    RateLimited,
    TimedOut,
    Unavailable,
    WhyserveError,
    describe_exception,
)
from whyserve.core.problems import error_from
from whyserve.core.python_values import plain

_CONNECT_SECONDS = 10
_LONGEST_WAIT_SECONDS = 60
_NO_ANSWER = "no_answer"  # the request may have been carried out
_backoff = tenacity.wait_exponential(0.25, max=10) + tenacity.wait_random(0, 0.25)


class Connection:
    def __init__(self, url: str, api_key: str | None, retries: int) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidInput.at(["url"], "expected an address such as http://localhost:8000")
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise InvalidInput.at(["api_key"], "a key is one line of ASCII characters")
        self.url = str(address.copy_with(userinfo=b""))
        self._retries = retries
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._http = httpx.Client(base_url=address, headers=headers)

    def close(self) -> None:
        self._http.close()

    def call(
        self,
        verb: str,
        path: str,
        *,
        body: Any = None,
        headers: dict[str, str] | None = None,
        seconds: float | None = 60,
        repeatable: bool = True,
        **request: Any,
    ) -> Any:
        """`repeatable` says that sending the request twice does no more than sending it once.

        With `into`, a file, the answer is written there.
        """
        headers = dict(headers or {})
        if body is not None:
            request["content"] = dumps(body)
            headers["Content-Type"] = "application/json"

        def is_passing(error: BaseException) -> bool:
            return (
                isinstance(error, RateLimited | Unavailable)
                and (repeatable or error.code != _NO_ANSWER)
                and (error.retry_after or 0) <= _LONGEST_WAIT_SECONDS
            )

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_passing),
            stop=tenacity.stop_after_attempt(self._retries + 1),
            wait=_pause,
            reraise=True,
        )
        timeout = httpx.Timeout(seconds, connect=_CONNECT_SECONDS)
        return retrying(self._once, verb, path, headers=headers, timeout=timeout, **request)

    def _once(self, verb: str, path: str, into: IO[bytes] | None = None, **request: Any) -> Any:
        try:
            with self._http.stream(verb, path, **request) as reply:
                if into and reply.is_success:
                    into.seek(0)
                    into.truncate()
                    return into.writelines(reply.iter_bytes())
                reply.read()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unavailable(
                f"Can't reach {self.url} ({describe_exception(error)}). "
                "Check the address, or start a server with `whyserve serve`.",
                code="unreachable",
            ) from error
        except httpx.TimeoutException as error:
            raise TimedOut(f"{self.url} didn't answer in time.") from error
        except httpx.RequestError as error:
            detail = f"{self.url} gave no whole answer ({describe_exception(error)})."
            raise Unavailable(detail, code=_NO_ANSWER) from error
        return self._read(reply)

    def _read(self, reply: httpx.Response) -> Any:
        if reply.is_success and reply.url.params.get("format") in ("notice", "html"):
            return reply.text
        try:
            document = orjson.loads(reply.content)
        except orjson.JSONDecodeError:
            document = None
        if reply.status_code == HTTPStatus.NO_CONTENT or (
            reply.is_success and isinstance(document, dict)
        ):
            return document
        raise self._error(reply, document)

    def _error(self, reply: httpx.Response, problem: Any) -> WhyserveError:
        if not (isinstance(problem, dict) and {"code", "detail"} <= problem.keys()):
            moved = f" to {reply.headers['Location']}" if reply.has_redirect_location else ""
            problem = {
                "detail": f"{self.url} answered {reply.status_code} {reply.reason_phrase}{moved}, "
                "and not as whyserve does. Check the address, and any proxy on the way."
            }
        pause = reply.headers.get("Retry-After", "")
        retry_after = float(pause) if pause.isdecimal() else None
        return error_from(problem | {"status": reply.status_code}, retry_after)


def query_of(fields: dict[str, Any]) -> dict[str, Any]:
    """Those that are given, as JSON values."""
    return {name: value for name, value in plain(fields).items() if value is not None}


def dumps(body: Any) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError as error:
        raise InvalidInput(f"The request can't be sent as JSON: {error}.") from None


def _pause(state: Any) -> float:
    return float((state.outcome.exception().retry_after or 0) + _backoff(state))
