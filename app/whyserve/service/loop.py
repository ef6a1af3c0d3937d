"""Keep the event loop free for replies: move work to a thread, put it off, or limit its time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from whyserve.core.errors import TimedOut
from whyserve.engine.request import DEFAULT_TIMEOUT_SECONDS

T = TypeVar("T")


async def off_loop(is_large: bool, function: Callable[..., T], *arguments: Any) -> T:
    """Large work goes to a thread, so that the event loop still answers probes."""
    return await asyncio.to_thread(function, *arguments) if is_large else function(*arguments)


def after_reply(function: Callable[..., None], *arguments: Any) -> None:
    """Do bookkeeping in the loop's next turn: after this turn's writes, before another request."""
    asyncio.get_running_loop().call_soon(function, *arguments)


@asynccontextmanager
async def time_limit(seconds: float | None) -> AsyncIterator[None]:
    """Stop the work in the block with `TimedOut`. None is the default of `timeout_s`."""
    seconds = seconds or DEFAULT_TIMEOUT_SECONDS
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimedOut(
            f"The work took more than {seconds:g} s and was stopped. Finished rows stay cached. "
            "Raise timeout_s, or use POST /jobs."
        ) from None
