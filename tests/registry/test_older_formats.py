"""Versions that releases stored, beside what registration writes today."""

import json
import zipfile

import pytest

from tests.stored.archives import FORMAT_1_WIDE, FORMAT_2
from tests.stored.models import NUMBERS, VALUES
from whyserve import Registry
from whyserve.formats.pickling import load_object
from whyserve.registry import bundle
from whyserve.registry.copying import copy_registry


@pytest.fixture(
    params=[(FORMAT_1_WIDE, "histogram"), (FORMAT_2, "later-histogram")], ids=["1", "2"]
)
def old(request, tmp_path):
    """A registry with one model, and its version."""
    archive, model_id = zipfile.ZipFile(request.param[0]), request.param[1]
    names = [name for name in archive.namelist() if name.startswith(f"registry/{model_id}/")]
    archive.extractall(tmp_path / "old", names)
    registry = Registry(tmp_path / "old" / "registry")
    return registry, registry.get(model_id)


def test_the_same_training_again_stores_nothing(old):
    registry, version = old
    model = load_object(version.folder / "model" / "estimator.pkl")
    again, other = (
        registry.register(
            version.model_id, model, NUMBERS, labels=VALUES, background=rows, if_changed=True
        )
        for rows in (8, 9)
    )
    assert (again.version, again.fingerprint, other.version) == (1, version.fingerprint, 2)
    assert json.loads((other.folder / "manifest.json").read_bytes())["format_version"] == 3


def test_a_copy_keeps_the_manifest_as_it_was_stored(old, lab):
    registry, version = old
    stored = (version.folder / "manifest.json").read_bytes()
    assert [*copy_registry(registry, lab.registry)] == [(version.model_id, 1, True)]
    copied = lab.registry.get(version.model_id)
    assert (copied.folder / "manifest.json").read_bytes() == stored
    assert copied.fingerprint == json.loads(stored)["fingerprint"]


def test_an_older_client_s_upload_is_the_same_version(old, tmp_path):
    registry, version = old
    bundle.pack(version, sent := tmp_path / "sent")  # it holds the stored manifest
    assert json.loads(zipfile.Path(sent, "manifest.json").read_bytes())["format_version"] < 3
    with registry.staging() as staging:
        bundle.unpack(sent, staging / "version", trust=True)
        assert registry.publish(version.model_id, staging / "version", if_changed=True).version == 1
