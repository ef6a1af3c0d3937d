"""Keeps the tests on loopback, and away from whatever cloud account this machine has."""

import os
import socket
import socketserver
import threading
from contextlib import contextmanager

import pytest

LOOPBACK = ("127.0.0.1", "localhost", "::1")
PROVIDERS = ("AWS_", "AZURE_", "GOOGLE_")
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY")
UNFENCED = dict(os.environ)  # for package installers


class Fence:
    """Refuses other connections, and notes them so that the test fails.

    Child processes, and libraries such as obstore that open sockets outside Python, are given a
    proxy that passes nothing on.
    """

    def __enter__(self):
        self._attempts = attempts = []

        class Refuse(socketserver.StreamRequestHandler):
            def handle(self):
                attempts.append(self.rfile.readline().decode().strip())

        self._proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refuse)
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()
        self._raise()
        return self

    def _raise(self):
        self._patch = patch = pytest.MonkeyPatch()
        for name in [name for name in os.environ if name.startswith(PROVIDERS)]:
            patch.delenv(name)
        for name in PROXIES:
            patch.setenv(name, f"http://127.0.0.1:{self._proxy.server_address[1]}")
        patch.setenv("NO_PROXY", ",".join(LOOPBACK))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # for boto3
        for name in ("connect", "connect_ex"):
            patch.setattr(socket.socket, name, self._checked(getattr(socket.socket, name)))

    def __exit__(self, *_):
        self._patch.undo()
        self._proxy.shutdown()
        self._proxy.server_close()

    @contextmanager
    def lowered(self):
        self._patch.undo()
        yield
        self._raise()

    def take_attempts(self):
        taken, self._attempts[:] = self._attempts[:], []
        return taken

    def _checked(self, connect):
        def checked(connection, address):
            if isinstance(address, tuple) and address[0] not in LOOPBACK:
                self._attempts.append(address)
                raise ConnectionRefusedError(f"{address[0]} is not loopback")
            return connect(connection, address)

        return checked
