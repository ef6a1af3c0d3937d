"""An HTTP client that takes far less time than the servers that it measures."""

import json
import re
import selectors
import socket
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def request(path, body):
    content = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content


def drive(url, requests, connections, seconds):
    """Keeps a request in flight on each connection. Returns the latencies, and the rate."""
    address, latencies = urlsplit(url), []
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(connections):
            link = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(link, selectors.EVENT_READ, exchange := _Exchange(link))
            exchange.send(next(requests))
        start = time.perf_counter()
        while selector.get_map():
            for key, _ in selector.select():
                if key.data.receive():
                    latencies.append((now := time.perf_counter()) - key.data.sent)
                    if now < start + seconds:
                        key.data.send(next(requests))
                    else:
                        selector.unregister(key.fileobj)
    return latencies, len(latencies) / (now - start)


class _Exchange:
    def __init__(self, link):
        self._link = link

    def send(self, message):
        self._reply, self.sent = b"", time.perf_counter()
        self._link.sendall(message)

    def receive(self):
        """Whether the reply is whole."""
        part = self._link.recv(2**16)
        assert part, "the server closed the connection"
        self._reply += part
        head, ended, body = self._reply.partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), self._reply
        return ended and len(body) == int(_LENGTH.search(head)[1])
