import pytest
from typer.testing import CliRunner

from tests.storage.test_storage import DATA, MODEL
from whyserve import InvalidInput, Registry
from whyserve.cli import app


def copy(source, target):
    return CliRunner().invoke(app, ["copy", str(source.path), str(target.path)])


@pytest.fixture
def source(tmp_path):
    registry = Registry(tmp_path / "source")
    for rows in (8, 7, 6):
        registry.register("m", MODEL, DATA[:rows], tags={"rows": str(rows)})
    registry.set_alias("m", "champion", 2)
    registry.retire("m", 3)
    return registry


def test_a_copy_keeps_numbers_aliases_and_fingerprints(source, tmp_path):
    target = Registry(tmp_path / "target")
    assert "Copied m, version 2" in copy(source, target).output
    assert "Copied m" not in copy(source, target).output
    assert target.get("m", "champion").manifest == source.get("m", 2).manifest
    assert target.get("m", 1).rows.sample.shape == DATA.shape
    assert target.register("m", MODEL, DATA).version == 4


def test_a_number_that_is_taken_stops_the_copy_before_it_begins(source, tmp_path):
    (target := Registry(tmp_path / "target")).register("m", MODEL, DATA[:4])
    assert "nothing was copied" in copy(source, target).output
    assert (target.versions("m"), target.aliases("m")) == ([1], {})


def test_a_damaged_version_is_not_copied(source, tmp_path):
    (source.get("m", 1).folder / "rows.npz").write_bytes(b"")
    assert "damaged" in copy(source, target := Registry(tmp_path / "target")).output
    assert target.model_ids() == []


@pytest.mark.parametrize("url", ["http://127.0.0.1/models", "ftp://a/b", "s3://", "s3://a:b@c/d"])
def test_any_other_url_is_an_error(url):
    with pytest.raises(InvalidInput, match="a registry is a folder"):
        Registry(url)
