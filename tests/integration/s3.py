"""An S3 server of the tests' own: SeaweedFS, from conda-forge."""

import json
import uuid
from contextlib import suppress

import obstore

from tests.integration.environments import conda_environment
from tests.support.loopback import DEAD_PROXY
from tests.support.servers import Process, free_port

KEY, SECRET, BUCKET = "tests", "secret-of-the-tests", "registry"


class S3(Process):
    def __init__(self, folder):
        self._weed = conda_environment("seaweedfs", "seaweedfs") / "weed"
        (data := folder / "s3").mkdir()
        user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        (data / "users.json").write_text(
            json.dumps({"identities": [user | {"actions": ["Admin"]}]})
        )
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        flags = ports | {"dir": data, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3": "true"}
        flags |= {"s3.config": data / "users.json", "s3.port.iceberg": 0, "volume.max": 50}
        flags |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64}
        flags |= {"volume.preStopSeconds": 0, "master.electionTimeout": "1s"}
        command = [self._weed, "server", *(f"-{k}={v}" for k, v in flags.items())]
        super().__init__(command, DEAD_PROXY, cwd=data)
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self.store = obstore.store.S3Store(
            BUCKET,
            endpoint=self.url,
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def is_ready(self):
        """SeaweedFS makes a bucket at its first object."""
        with suppress(obstore.exceptions.BaseError, FileNotFoundError):
            self.store.put("ready", b"x" * 10_000)
            return len(self.store.get("ready").bytes()) > 0
        return False

    def location(self):
        return f"s3://{BUCKET}/{uuid.uuid4().hex}/models"

    def variables(self, local_dir):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "WHYSERVE_LOCAL_DIR": str(local_dir),
        }
