"""A small model server on loopback, which speaks each protocol and can be made to misbehave."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

PATHS = {"v1": "/v1/models/m:predict", "v2": "/v2/models/m/infer", "mlflow": "/invocations"}
V2_TYPES = {"FP64": "float64", "FP32": "float32", "INT64": "int64", "BOOL": "bool", "BYTES": None}


@dataclass
class Reply:
    body: object = None  # JSON data, bytes, or a generator of chunks
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    body: dict
    headers: dict
    client_port: int


def read_rows(body):
    """A DataFrame where the call names its columns, else an array."""
    if "dataframe_split" in body:
        return pd.DataFrame(**body["dataframe_split"])
    rows = body.get("instances") or body["inputs"]
    if not isinstance(rows[0], dict):
        return np.array(rows, dtype=float)
    if "instances" in body:
        return pd.DataFrame(rows)
    if body.get("parameters", {}).get("content_type") == "pd":
        return pd.DataFrame(
            {i["name"]: pd.Series(i["data"], dtype=V2_TYPES[i["datatype"]]) for i in rows}
        )
    (tensor,) = rows
    return np.array(tensor["data"], V2_TYPES[tensor["datatype"]]).reshape(tensor["shape"])


def v2_output(name, values):
    datatype = {"f": "FP64", "i": "INT64"}.get(values.dtype.kind, "BYTES")
    data = values.ravel().tolist()
    return {"name": name, "shape": values.shape, "datatype": datatype, "data": data}


class ModelServer(ThreadingHTTPServer):
    """Answers with `predict(rows)`, unless `answer(body)` gives a Reply of its own."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.predict = None
        self.answer = lambda body: None
        self.pages = {}  # what GET answers, by path
        self.calls = []
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def remote(self, protocol="v1", **fields):
        url = f"http://127.0.0.1:{self.server_port}{PATHS[protocol]}"
        return {"url": url, "protocol": protocol, **fields}

    def reply_to(self, path, body):
        try:
            if reply := self.answer(body):
                return reply
            scores = np.asarray(self.predict(read_rows(body)))
        except Exception as error:
            return Reply({"error": repr(error)}, 400)
        if path == PATHS["v2"]:
            return Reply({"model_name": "m", "outputs": [v2_output("output-0", scores)]})
        return Reply({"predictions": scores.tolist()})

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self.send(Reply(page) if page else Reply({"error": "not found"}, 404))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.stopping.is_set():
            self.close_connection = True
            return
        self.server.calls.append(Call(body, dict(self.headers), self.client_address[1]))
        self.send(self.server.reply_to(self.path, body))

    def send(self, reply):
        if hasattr(reply.body, "__next__"):
            chunks, framing = reply.body, {"Connection": "close"}
        else:
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            chunks, framing = [body], {"Content-Length": len(body)}
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(reply.status)
            for name, value in (framing | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass
