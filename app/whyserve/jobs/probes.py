"""A worker's /metrics, /healthz and /readyz."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from whyserve.core.errors import InvalidInput


class _Counted(MultiProcessCollector):
    """The sums over its processes. The gauges are a server's."""

    def collect(self) -> Any:
        return [metric for metric in super().collect() if metric.type != "gauge"]


def serve_probes(host: str, port: int, is_ready: Callable[[], bool]) -> None:
    counted: Any = _Counted(None)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status = {"/metrics": 200, "/healthz": 200, "/readyz": 200 if is_ready() else 503}
            self.send_response(status.get(path, 404))
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.end_headers()
            self.wfile.write(generate_latest(counted) if path == "/metrics" else b"")

        def log_message(self, *_: Any) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise InvalidInput(
            f"Can't listen on {host}:{port}: {error.strerror}. Choose another --metrics-port."
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
