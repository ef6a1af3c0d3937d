"""One exception tree, translated to problem+json and back at the HTTP boundary."""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Self, TypedDict

MAX_FAULTS = 20


class Fault(TypedDict):
    """One thing wrong with an input, and the path to it."""

    loc: list[str | int]
    message: str


class WhyserveError(Exception):
    """`detail` names the cause and the way out; `code` is stable for programs to match."""

    code = "error"

    def __init__(
        self,
        detail: str,
        *,
        code: str | None = None,
        errors: Sequence[Fault] = (),
        retry_after: float | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.errors = list(errors)
        self.retry_after = retry_after


class InvalidInput(WhyserveError):
    """The request, the data or the model can't work as given."""

    code = "invalid_input"

    @classmethod
    def at(cls, loc: Sequence[str | int], message: str, code: str | None = None) -> Self:
        return cls.of([Fault(loc=list(loc), message=message)], code)

    @classmethod
    def of(cls, faults: Sequence[Fault], code: str | None = None) -> Self:
        first = faults[0]
        where = ".".join(map(str, first["loc"]))
        detail = f"{where}: {first['message']}" if where else first["message"]
        if len(faults) > 1:
            detail += " (and more, see errors)"
        return cls(detail, code=code, errors=faults[:MAX_FAULTS])

    @classmethod
    def from_pydantic(cls, errors: Sequence[Any], *prefix: str | int) -> Self:
        return cls.of([Fault(loc=[*prefix, *e["loc"]], message=e["msg"]) for e in errors])


class Unauthorized(WhyserveError):
    """The API key is absent or unknown."""

    code = "unauthorized"


class Forbidden(WhyserveError):
    """The caller is known, but may not do this."""

    code = "forbidden"


class NotFound(WhyserveError):
    """There is no such model, version, alias or job."""

    code = "not_found"


class Conflict(WhyserveError):
    """The request is sound, but the present state doesn't allow it."""

    code = "conflict"


class TooLarge(WhyserveError):
    """The input is past a stated limit."""

    code = "too_large"


class RateLimited(WhyserveError):
    """The caller sent too many requests. Try again after `retry_after` seconds."""

    code = "rate_limited"


class RemoteModelError(WhyserveError):
    """A model behind a URL is down, or gave an answer that can't be used."""

    code = "remote_model_error"


class Unavailable(WhyserveError):
    """The service can't answer now: it is full, a worker crashed, or storage failed."""

    code = "unavailable"


class TimedOut(WhyserveError):
    """The work took longer than it was given."""

    code = "timeout"


class Unsupported(Exception):
    """A model can't be read as trees, a network or the like. The message is the reason."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InvalidInput(
            f"This needs {error.name}, which is not installed. "
            f'In the whyserve folder, run: pip install ".[{extra}]"',
            code="missing_extra",
        ) from error


def describe_exception(error: BaseException) -> str:
    """A library's exception as one short line."""
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[0][:400]}"


class DataWarning(UserWarning):
    """Something about the data or the model had to be guessed."""
