"""The manifests and the image, as far as they can be checked with no cluster and no engine."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.integration.environments import conda_environment, python_environment
from tests.support.loopback import with_network
from tests.support.servers import ROOT, WHYSERVE, Server
from whyserve.demo.requests import EXPLAIN_EXAMPLES

AS_THE_IMAGES_USER = ["setpriv", "--reuid=10001", "--regid=10001", "--clear-groups"]


def test_the_manifests_build_and_fit_kubernetes_own_schemas(tmp_path):
    kustomize = conda_environment("kustomize", "kustomize") / "kustomize"
    (built := tmp_path / "all.yaml").write_bytes(
        subprocess.check_output([kustomize, "build", ROOT / "deploy"])
    )
    validate = python_environment("schemas", "kubernetes-validate") / "kubernetes-validate"
    subprocess.run([validate, "--strict", built], check=True)
    found = list(yaml.safe_load_all(built.read_text()))
    templates = [each["spec"]["template"] for each in found if each["kind"] == "Deployment"]
    assert len(templates) == 2
    for template in templates:
        (container,) = template["spec"]["containers"]
        assert template["spec"]["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]
        subprocess.run([*WHYSERVE, *container["args"], "--help"], check=True, capture_output=True)
    selectors = [each["spec"]["selector"] for each in found if "selector" in each.get("spec", {})]
    for selector in selectors:
        wanted = selector.get("matchLabels", selector).items()
        assert sum(wanted <= each["metadata"]["labels"].items() for each in templates) == 1


def build_context(folder):
    """.dockerignore shuts out everything, and then lets some names in."""
    first, *rules = (ROOT / ".dockerignore").read_text().split()
    assert first == "*"
    left_out = shutil.ignore_patterns(*(rule[3:] for rule in rules if rule.startswith("**/")))
    folder.mkdir()
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=left_out)
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become the image's user")
def test_the_dockerfiles_steps_give_a_demo_that_runs_without_root():
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).chmod(0o755)
        context = build_context(root / "context")
        text = re.sub(
            r"(?<![\w/])/(opt|src|models|home)\b", rf"{root}/\1", (ROOT / "Dockerfile").read_text()
        )
        # torch comes from where this machine's pip finds it.
        text = text.replace('--index-url "$TORCH_INDEX" ', "").replace("\\\n", "")
        # The base image's Python, in a place where the image's user may read it.
        (version,) = set(re.findall(r"^FROM python:([\d.]+)", text, re.MULTILINE))
        base = conda_environment("base", f"python={version}", under=root)
        env, here, stages, said = {"PATH": f"{base}:{os.environ['PATH']}"}, root, 0, {}
        for step, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            stages, said[step] = stages + (step == "FROM"), rest
            if step == "ENV":
                env |= dict(pair.split("=") for pair in rest.replace("$PATH", env["PATH"]).split())
            elif step == "WORKDIR":
                (here := Path(rest)).mkdir(parents=True, exist_ok=True)
            elif step == "COPY" and stages == 1:
                *sources, target = rest.split()
                subprocess.run(["cp", "-r", *sources, here / target], cwd=context, check=True)
            elif step == "RUN" and stages == 1:  # the last stage's would change this machine
                subprocess.run(rest, shell=True, cwd=here, env=with_network() | env, check=True)
        shutil.rmtree(root / "src")
        (root / "models").mkdir()
        os.chown(root / "models", int(said["USER"]), -1)

        server = Server(env["WHYSERVE_REGISTRY"])
        command = [*json.loads(said["ENTRYPOINT"]), *json.loads(said["CMD"])]
        server.command, server.cwd = [*AS_THE_IMAGES_USER, *command, "--demo"], here
        server.env = env | {"HOME": str(here), "WHYSERVE_HOST": "127.0.0.1"}
        server.env |= {"WHYSERVE_PORT": server.url.rpartition(":")[2], "WHYSERVE_WORKERS": "1"}
        with server:
            assert server.family()[0].uids().effective == 10001
            for example in EXPLAIN_EXAMPLES.values():
                assert server.http.post("/explain", json=example["value"]).is_success, example
            picture = server.http.post("/explain?format=png", json=example["value"])
            assert picture.content.startswith(b"\x89PNG")
            assert server.http.get("/static/main.js").is_success
