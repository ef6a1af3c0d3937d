"""The model behind the stored URLs. A URL is part of a fingerprint, so it can't name a port."""

import socket
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from tests.formats.remote.model_server import ModelServer

HOST = "model.invalid"


def scores(rows):
    first, second, third = np.asarray(rows, dtype=float).T
    return np.tanh(first) * second + 0.5 * third


@contextmanager
def serving():
    """In this block and this process, HOST is a model server on loopback."""
    server, resolve = ModelServer(), socket.getaddrinfo
    server.predict = scores

    def to_server(host, port, *rest, **named):
        address = server.server_address if host == HOST else (host, port)
        return resolve(*address, *rest, **named)

    try:
        with patch("socket.getaddrinfo", to_server):
            yield
    finally:
        server.stop()
