"""Errors as RFC 9457 problem documents, and back."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from whyserve.core import errors
from whyserve.core.errors import WhyserveError

STATUS: dict[type[WhyserveError], int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.RateLimited: 429,
    errors.RemoteModelError: 502,
    errors.Unavailable: 503,
    errors.TimedOut: 504,
}
_ERROR_OF_STATUS = {status: kind for kind, status in STATUS.items()}


def problem_of(error: WhyserveError, status: int | None = None) -> dict[str, Any]:
    status = status or next((STATUS[kind] for kind in STATUS if isinstance(error, kind)), 500)
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": error.code,
        "detail": error.detail,
        "errors": error.errors,
    }


def error_from(problem: Mapping[str, Any], retry_after: float | None = None) -> WhyserveError:
    kind = _ERROR_OF_STATUS.get(problem.get("status", 0), WhyserveError)
    return kind(
        problem.get("detail", ""),
        code=problem.get("code"),
        errors=problem.get("errors", ()),
        retry_after=retry_after,
    )
