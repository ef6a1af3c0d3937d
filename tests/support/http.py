"""An HTTP server on loopback, whose replies a test writes."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def http_server(answer):
    """Yields its URL. `answer(request)` gives a status, headers and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def respond(self):
            self.length = int(self.headers.get("content-length", 0))
            if (reply := answer(self)) is None:
                self.close_connection = True
                return
            status, headers, body = reply
            self.send_response_only(status)
            for name, value in ({"content-length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
