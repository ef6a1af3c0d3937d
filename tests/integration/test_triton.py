"""The tests of the Triton mock, on the real server. NVIDIA's PyTriton wheel holds it, for Linux."""

import itertools
import json
import shutil
import sys
import sysconfig
from contextlib import suppress

import httpx
import pytest

from tests.formats.remote import weighted_sum
from tests.formats.remote.test_triton import *  # noqa: F403
from tests.integration.environments import python_environment
from tests.support.servers import Process, free_port

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton runs only on Linux")

BACKEND = """
import sys
sys.path.insert(0, {packages!r})  # its embedded Python ignores PYTHONPATH

import triton_python_backend_utils as triton
from weighted_sum import weighted_sum

class TritonPythonModel:
    def execute(self, requests):
        tensors = ([triton.get_input_tensor_by_name(r, n).as_numpy() for n in {names}] for r in requests)
        return [triton.InferenceResponse([triton.Tensor("score", weighted_sum(t))]) for t in tensors]
"""  # noqa: E501


class Triton(Process):
    def __init__(self, folder):
        python, port = sysconfig.get_python_version(), free_port()
        # With numpy 2, its Python backend returns empty tensors.
        environment = python_environment("triton", "nvidia-pytriton==0.7.0", "numpy<2").parent
        packages = environment / f"lib/python{python}/site-packages"
        home = packages / "pytriton/tritonserver"
        stub = home / "python_backend_stubs" / python / "triton_python_backend_stub"
        shutil.copy(stub, home / "backends/python")
        command = [home / "bin/tritonserver", f"--backend-directory={home / 'backends'}"]
        command += [f"--model-repository={folder}", "--model-control-mode=explicit"]
        command += ["--http-address=127.0.0.1", f"--http-port={port}"]
        command += ["--allow-grpc=false", "--allow-metrics=false"]
        libraries = f"{packages / 'nvidia_pytriton.libs'}:{sysconfig.get_config_var('LIBDIR')}"
        super().__init__(command, {"PYTHONHOME": sys.base_prefix, "LD_LIBRARY_PATH": libraries})
        self.folder, self.packages, self.numbers = folder, str(packages), itertools.count()
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/v2/health/live").is_success
        return False

    def load(self, inputs, max_batch_size=0, optional=()):
        name = f"model-{next(self.numbers)}"
        version = self.folder / name / "1"
        version.mkdir(parents=True)
        shutil.copy(weighted_sum.__file__, version)
        needed = [each for each in inputs if each not in optional]
        (version / "model.py").write_text(BACKEND.format(packages=self.packages, names=needed))
        entries = [
            {"name": each, "data_type": f"TYPE_{kind}".replace("BYTES", "STRING"), "dims": dims}
            | {"optional": each in optional}
            for each, (kind, dims) in inputs.items()
        ]
        has_rows = not max_batch_size and len(entries[0]["dims"]) > 1
        output = {"name": "score", "data_type": "TYPE_FP64", "dims": [-1] * has_rows + [2]}
        config = {"backend": "python", "max_batch_size": max_batch_size}
        config |= {"input": entries, "output": [output]}
        loading = {"parameters": {"config": json.dumps(config)}}
        reply = self.http.post(f"/v2/repository/models/{name}/load", json=loading)
        assert reply.is_success, reply.text
        return {"url": f"{self.http.base_url}/v2/models/{name}/infer", "protocol": "v2"}


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    with Triton(tmp_path_factory.mktemp("triton")) as server:
        yield server.load
        server.terminate()  # or its shared memory stays behind
