"""Starts a server for the other examples."""

import subprocess
import sys
from contextlib import contextmanager

from whyserve import Client


@contextmanager
def serving(registry):
    """A client of `whyserve serve`, which would normally be running already."""
    command = [sys.executable, "-m", "whyserve", "serve", "--port", "0", "--workers", "1"]
    with subprocess.Popen([*command, "--registry", registry], stdout=subprocess.PIPE) as server:
        try:
            url = next(line for line in server.stdout if b"Explorer:" in line).split()[-1]
            with Client(url.decode()) as client:
                yield client
        finally:
            server.terminate()
