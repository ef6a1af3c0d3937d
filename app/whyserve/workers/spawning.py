"""Start the interpreters that become worker processes. This imports nothing that takes time."""

import os
import socket
import subprocess
import sys

Spawned = tuple["subprocess.Popen[bytes]", socket.socket]

# One thread each, so that processes don't fight over cores.
_THREAD_CAPS = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
_ahead: list[Spawned] = []


def spawn_ahead(count: int, module: str) -> None:
    """For the next pool. They import a module while this process imports its own."""
    _ahead.extend(_spawn(0, module) for _ in range(count))


def spawn(niceness: int) -> Spawned:
    return _ahead.pop() if _ahead and not niceness else _spawn(niceness)


def _spawn(niceness: int, *modules: str) -> Spawned:
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-m", "whyserve.workers.child"]
    with theirs:
        process = subprocess.Popen(
            [*command, str(theirs.fileno()), str(niceness), *modules],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,
            stdout=sys.__stderr__,
            env=os.environ | _THREAD_CAPS,
        )
    return process, ours
