"""The messages between the pool and a worker: a kind, a call's number, and a pickle or nothing."""

import pickle
import struct
from typing import Any

HEADER = struct.Struct("<BQQ")

# To a worker that runs nothing. DROP ends a paused call.
START, RESUME, DROP = range(3)
# To a worker that runs a call. One that comes after the call has ended or paused is void.
PAUSE, STOP = range(3, 5)
# From a worker. LOADING says whether it is in a stretch that has no checkpoints.
DONE, PAUSED, LOADING = range(5, 8)


def frame(kind: int, number: int = 0, content: Any = None) -> bytes:
    payload = b"" if content is None else pickle.dumps(content, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(kind, number, len(payload)) + payload
