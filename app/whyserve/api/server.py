"""Run the HTTP server until it is told to stop."""

from __future__ import annotations

import signal
import socket
import sys
from contextlib import closing, suppress

import uvicorn

from whyserve.api.access import Access
from whyserve.api.app import create_app
from whyserve.config.settings import Settings
from whyserve.core.errors import InvalidInput, Unavailable
from whyserve.decisions.log import DecisionLog
from whyserve.registry import Registry
from whyserve.telemetry.logs import configure_logs

DRAIN_SECONDS = 60


class Server(uvicorn.Server):
    """Checks the settings and takes the port when it is made, so a mistake shows at once."""

    def __init__(self, settings: Settings) -> None:
        _check_log(settings)
        app = create_app(settings, Access(settings))
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                ws="none",
                lifespan="on",
                timeout_keep_alive=75,  # past the 60 s of the usual load balancers
                timeout_graceful_shutdown=DRAIN_SECONDS,
            )
        )
        self._socket = _bind(settings.host, settings.port)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        self._greeting = ""

    def run_with(self, greeting: str) -> None:
        """Print the greeting once requests are answered."""
        self._greeting = greeting
        configure_logs()
        # Uvicorn raises the signal again once it has drained. That is a clean exit.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: sys.exit(0))
        self.run([self._socket])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            print(self._greeting, flush=True)


def _check_log(settings: Settings) -> None:
    """Refuse a log that can never be used. One that is only down is tried again at each use."""
    if settings.record or settings.database_url:
        log = DecisionLog(settings.database_url, Registry(settings.registry).shared_folder)
        with closing(log), suppress(Unavailable):
            log.identity()


def _bind(host: str, port: int) -> socket.socket:
    """Bound but not listening, so that no client waits on a server that is still starting."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    bound = socket.socket(family, proto=socket.IPPROTO_TCP)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        raise InvalidInput(
            f"Can't listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    return bound
