"""SmolLM2 behind real OpenAI-compatible servers, against brute force on its own network."""

import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.integration.environments import conda_environment, install, python_environment
from tests.modalities.generation.models import CHAT, ROW, message_of, parts_of, truth_of
from tests.pretrained.questions import SMOLLM, in_float32
from tests.support.servers import Process, free_port
from whyserve import Explainer, InvalidInput, RemoteModelError

SERVER = ["fastapi", "uvicorn", "sse-starlette", "starlette-context", "pydantic-settings"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The pipeline, and the same weights as a GGUF file."""
    folder = tmp_path_factory.mktemp("smollm")
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    install(Path(sys.executable).with_name("hf"), "download", SMOLLM, *files, "--local-dir", folder)
    pipeline = in_float32(str(folder))
    pipeline.tokenizer.chat_template = CHAT  # with no system message, which would double the time
    pipeline.model.config.save_pretrained(folder)
    pipeline.tokenizer.save_pretrained(folder)
    weights = {name: each.detach().numpy() for name, each in pipeline.model.named_parameters()}
    np.savez(folder / "weights.npz", **weights)
    script = Path(__file__).with_name("write_gguf.py")
    subprocess.run([python_environment("gguf", "gguf") / "python", script, folder], check=True)
    return pipeline, folder / "model.gguf"


@pytest.fixture(scope="module")
def programs():
    return conda_environment("llama", "llama-cpp-python=0.3.16", "llama.cpp=*=cpu*", *SERVER)


class LanguageServer(Process):
    def __init__(self, command, file):
        self.url = f"http://127.0.0.1:{(port := free_port())}/v1"
        address = ["--model", file, "--host", "127.0.0.1", "--port", port]
        super().__init__([*command, *address], {}, file.parent)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/models", trust_env=False).is_success
        return False


@contextmanager
def serving(command, file):
    with LanguageServer(command, file) as server:
        remote = {"url": server.url, "protocol": "openai", "model": "smollm", "chat": False}
        yield remote | {"timeout_s": 120}


def prompt_of(pipeline):
    chat = [{"role": "user", "content": message_of("{question}", ["{sources}"])}]
    return pipeline.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)


def test_llama_cpp_python_gives_the_values_of_the_network(model, programs):
    pipeline, file = model
    command = [
        programs / "python",
        "-m",
        "llama_cpp.server",
        "--n_ctx",
        512,
        "--n_threads",
        1,
        "--n_threads_batch",
        1,
    ]
    pieces = ["It was built in 1874.", " Anna Weiss drew it."]
    row = ROW | {"sources": ["The bridge was built in 1874.", "Anna Weiss drew it."]}
    with serving(command, file) as remote:
        explainer = Explainer(None, [row], remote=remote, prompt=prompt_of(pipeline))
        result = explainer.explain(row, options={"per": "sentence"}, timeout_s=600)
        np.testing.assert_allclose(parts_of(result), truth_of(pipeline, row, pieces), atol=0.05)
        assert "1874" in explainer.explain(row | {"answer": None}).explanations[0]["answer"]
        with pytest.raises(InvalidInput, match="window"):
            explainer.explain(row | {"sources": [" ".join(ROW["sources"]) * 12]})


def test_llama_cpps_own_server_is_refused(model, programs):
    pipeline, file = model
    with (
        serving([programs / "llama-server", "--threads", 1], file) as remote,
        pytest.raises(RemoteModelError, match="can't score a given answer"),
    ):
        Explainer(None, [ROW], remote=remote, prompt=prompt_of(pipeline))
