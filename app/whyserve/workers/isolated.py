"""Open an upload in a process of its own, since a file may crash a library or keep it busy."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from whyserve.core.errors import InvalidInput, TimedOut, Unavailable
from whyserve.workers.pool import ProcessPool

T = TypeVar("T")

UPLOAD_SECONDS = 600


async def run_in_subprocess(function: Callable[..., T], *arguments: Any) -> T:
    process = ProcessPool(1)
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            return await process.run(function, *arguments)
    except TimeoutError:
        raise TimedOut(
            f"Taking in the upload took more than {UPLOAD_SECONDS} s, and was stopped. "
            "The command line has no such limit with --registry."
        ) from None
    except Unavailable as error:
        if error.code not in ("worker_crashed", "worker_failed"):
            raise
        raise InvalidInput(
            "The upload crashed the process that opened it, so nothing was stored.",
            code="unreadable_upload",
        ) from error
    finally:
        await process.close()
