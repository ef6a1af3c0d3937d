"""A worker process: read a call from the socket, run it, write back what came of it."""

import logging
import os
import pickle
import signal
import socket
import struct
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from whyserve.core.errors import Unavailable, WhyserveError
from whyserve.core.imports import importing

LENGTH = struct.Struct("<Q")


def frame(message: Any) -> bytes:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(payload)) + payload


def _outcome(call: Callable[[], Any]) -> tuple[bool, Any]:
    try:
        return True, call()
    except WhyserveError as error:
        return False, error
    except Exception as error:
        # The message may quote a feature value, so only the place is logged.
        place = "".join(traceback.format_tb(error.__traceback__))
        logging.getLogger(__name__).error("%s in a worker\n%s", type(error).__name__, place)
        detail = f"The worker failed with {type(error).__name__}. The server's log says where."
        return False, Unavailable(detail, code="worker_failed")


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns only when the parent's end closes
    os._exit(0)


def main(descriptor: int, niceness: int) -> None:
    # The parent decides when work stops, so that it can drain on a signal to the whole group.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")  # libraries quote feature values in theirs
    os.nice(niceness)
    channel = socket.socket(fileno=descriptor)
    channel.setblocking(True)
    incoming = channel.makefile("rb")
    while header := incoming.read(LENGTH.size):
        with importing():
            call = pickle.loads(incoming.read(*LENGTH.unpack(header)))
        channel.sendall(frame(_outcome(call)))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
