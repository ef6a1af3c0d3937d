"""A new version keeps its predecessor's policy, and the alias `default` says which is live."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

from tests.storage.test_storage import Memory, registry_on
from whyserve import InvalidInput, Registry
from whyserve.core.errors import DataWarning
from whyserve.registry import registry as registry_module
from whyserve.service.compare.changes import replayed_changes
from whyserve.service.compare.schema import CompareRequest
from whyserve.service.compare.versions import settle

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
STATUS = np.where(DATA.sum(axis=1) + np.random.default_rng(1).normal(size=200) > 1, "bad", "good")
FIRST, SECOND = (LogisticRegression(C=C).fit(DATA, STATUS) for C in (0.02, 10))
DECISION = {"output": "bad", "threshold": 0.3, "above": "decline", "below": "approve"}
POLICY = {
    "decision": DECISION | {"adverse": "above"},
    "id_column": "key",
    "reasons": {"a": {"text": "a is too high"}, "rest": {"code": "R"}},
    "groups": {"rest": ["b", "c"]},
    "backgrounds": {"approved": DATA[STATUS == "good"][:7]},
    "actions": {"fixed": ["c"], "constraints": {"b": {"max": 1}}},
}


@pytest.fixture
def registry(lab):
    lab.registry.register("m", FIRST, DATA, **POLICY)
    return lab.registry


def test_a_second_version_with_no_spec_answers_as_one_with_the_whole_spec(lab, registry):
    second = registry.register("m", SECOND, DATA)
    assert second.inherited == lab.describe("m")["inherited"] == list(POLICY)
    assert second.fingerprint == registry.register("other", SECOND, DATA, **POLICY).fingerprint
    assert registry.get("m", 1).inherited == []
    assert registry.register("m", SECOND, DATA, if_changed=True).version == 2
    assert registry.register("m", FIRST, DATA).fingerprint == registry.get("m", 1).fingerprint


@pytest.mark.parametrize("name", ["decision", "id_column", "reasons", "backgrounds", "actions"])
def test_none_drops_a_field_for_good(registry, name):
    others = [each for each in POLICY if each != name]
    assert registry.register("m", SECOND, DATA, **{name: None}).inherited == others
    assert registry.register("m", SECOND, DATA).inherited == others


def test_a_given_field_replaces_the_whole_of_the_earlier_one(registry):
    second = registry.register("m", SECOND, DATA, reasons={"a": {"code": "A"}})
    assert "reasons" not in second.inherited
    assert list(second.manifest.spec.reasons) == ["a"]


@pytest.mark.parametrize(
    ("name", "data", "labels", "spec"),
    [
        ("decision", DATA, STATUS == "bad", {}),
        ("groups", DATA[["a", "b"]], STATUS, {}),
        ("reasons", DATA.rename(columns={"a": "z"}), STATUS, {}),
        ("reasons", DATA, STATUS, {"groups": None}),
        ("actions", DATA[["a", "b"]], STATUS, {"groups": {"rest": ["b"]}, "backgrounds": None}),
        ("backgrounds", DATA.assign(d=DATA["a"] ** 2), STATUS, {}),
        ("id_column", DATA.assign(key=DATA["a"] ** 2), STATUS, {}),
    ],
)
def test_a_field_that_no_longer_fits_refuses_the_version_by_name(
    registry, name, data, labels, spec
):
    with pytest.raises(InvalidInput, match=f"inherits `{name}` from version 1") as refusal:
        registry.register("m", LogisticRegression().fit(data, labels), data, **spec)
    assert refusal.value.errors[0]["loc"][:2] == ["spec", name]
    assert registry.versions("m") == [1]


def test_a_background_does_not_pass_on_a_column_that_was_never_stored(lab):
    steps = make_column_transformer(("passthrough", ["a", "b"]))
    narrow = make_pipeline(steps, Ridge()).fit(DATA, DATA["a"])
    lab.registry.register("m", narrow, DATA, backgrounds={"few": 3})
    assert lab.registry.register("m", narrow, DATA).inherited == ["backgrounds"]
    with pytest.raises(InvalidInput, match="inherits `backgrounds`"):
        lab.registry.register("m", Ridge().fit(DATA, DATA["a"]), DATA)


def test_a_models_own_threshold_gives_way_to_its_successors(lab):
    for threshold, spec in [(0.3, {"decision": {"adverse": "below"}}), (0.6, {})]:
        model = FixedThresholdClassifier(FIRST, threshold=threshold).fit(DATA, STATUS)
        decision = lab.registry.register("m", model, DATA, **spec).profile.decision
        assert (decision.threshold, decision.adverse) == (threshold, "below")
    assert lab.registry.register("m", SECOND, DATA).profile.decision == decision


def test_a_damaged_version_passes_on_the_policy_of_the_one_before(registry):
    (registry.register("m", SECOND, DATA).folder / "manifest.json").write_text("{")
    with pytest.warns(DataWarning, match="Version 2 is damaged, so this one inherits from .* 1"):
        assert Registry(registry.path).register("m", SECOND, DATA).inherited == list(POLICY)


def test_a_registration_that_is_overtaken_inherits_the_newer_policy(registry, monkeypatch):
    build, stricter = registry_module.build_version, POLICY["decision"] | {"threshold": 0.1}

    def overtaken(*arguments):
        monkeypatch.undo()
        Registry(registry.path).register("m", FIRST, DATA, decision=stricter)
        return build(*arguments)

    monkeypatch.setattr(registry_module, "build_version", overtaken)
    third = registry.register("m", SECOND, DATA)
    assert (third.version, third.profile.decision.threshold) == (3, 0.1)


def test_in_a_bucket_a_registration_waits_for_a_new_policy_on_its_way(tmp_path, monkeypatch):
    uploading, seen = threading.Event(), threading.Event()

    class Slow(Memory):
        is_remote, location = True, "memory:"

        def put_if_absent(self, key, content):
            if key == "m/versions/1/manifest.json":
                uploading.set()
                assert seen.wait(60)
            return super().put_if_absent(key, content)

        def claimed_at(self, prefix):
            threading.Timer(0.1, seen.set).start()
            return super().claimed_at(prefix)

    registry = registry_on(Slow(tmp_path), monkeypatch)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(registry.register, "m", FIRST, DATA, **POLICY)
        assert uploading.wait(60)
        second = registry.register("m", SECOND, DATA)
    assert (second.version, second.inherited) == (2, list(POLICY))


def test_the_default_alias_decides_what_is_live(lab, registry):
    def live():
        return lab.explain("m", DATA[:1], ids=[1])["model"]["version"], lab.describe("m")["version"]

    registry.set_alias("m", "default", 1)
    registry.register("m", SECOND, DATA, id_column=None)
    assert (live(), registry.get("m", "latest").version) == ((1, 1), 2)
    assert "version 1" in repr(registry.explainer("m"))
    assert registry.register("m", SECOND, DATA, if_changed=True).version == 2
    registry.delete_alias("m", "default")
    assert live() == (2, 2)


RISKS = [model.predict_proba(DATA)[:, 0] for model in (FIRST, SECOND)]


@pytest.mark.parametrize(
    ("spec", "threshold"),
    [
        ({}, 0.3),
        ({"decision": None}, 0.5),
        ({"decision": POLICY["decision"] | {"threshold": 0.4, "above": "refer"}}, 0.4),
        ({"decision": {"output": "good", "threshold": 0.8, "adverse": "below"}}, 0.2),
    ],
)
def test_comparing_versions_holds_each_to_its_own_decision(lab, registry, spec, threshold):
    registry.register("m", SECOND, DATA, **spec)
    asked = CompareRequest(model_id="m", versions=[1, 2], instances=DATA.to_dict("records"))
    result = replayed_changes(settle(lab.service, asked), lab.local.explain)
    expected = (RISKS[0] >= 0.3) != (RISKS[1] >= threshold)
    assert [entry["changed"] for entry in result["changes"]] == expected.tolist()
    assert 0 < result["details"]["changed"] == expected.sum()
