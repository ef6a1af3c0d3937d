import json
from copy import deepcopy

import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.data import credit
from tests.support.lab import Lab
from whyserve import InvalidInput, NotFound
from whyserve.results.revisions import CORRECTIONS
from whyserve.service.verify import Verdict, verify

ROWS, LABELS = (table.head(60) for table in credit())
ROWS_BY_HAND = {"background": ROWS.tail(5), "groups": {"Loan": ["Amount", "Time"]}}


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        (ROWS[28:31], {"reasons": {"count": 2}, "top_k": 3, "background": "approved"}),
        (ROWS[28:31], {"outputs": ["bad", "good"], "summarize": True, **ROWS_BY_HAND}),
        (ROWS[:2], {"method": "kernel_shap", "seed": 5, "options": {"max_evaluations": 2000}}),
        (ROWS[:2], {"method": "lime", "units": "probability"}),
        (ROWS[:1].assign(Home="castle", Notes="ignored"), {}),
        (ROWS, {"method": "permutation", "labels": LABELS}),
        (ROWS, {"method": "feature_selection", "labels": LABELS}),
        (None, {"method": "tree_importance"}),
    ],
)
def test_a_saved_result_holds(lender, rows, fields):
    saved = json.loads(json.dumps(lender.explain("credit", rows, **fields)))
    assert verify(saved, lender.local.explain).differences == []


@pytest.fixture(scope="module")
def saved(lender):
    return lender.explain("credit", ROWS[:2], reasons={"count": 3}, summarize=True)


@pytest.mark.parametrize(
    ("path", "change", "named"),
    [
        ("explanations.1.attributions.2.attribution", lambda x: x + 1e-4, "instance 1"),
        ("explanations.0.attributions.0.value", lambda _: 1, "value"),
        ("explanations.0.attributions", lambda entries: entries[:-1], "absent"),
        ("explanations.0.prediction", lambda x: x + 1e-3, "prediction"),
        ("explanations.0.base_value", lambda _: None, "base_value"),
        ("explanations.0.reasons", lambda reasons: reasons[::-1], "reasons, 1"),
        ("explanations.0.reasons", lambda reasons: reasons[:-1], "reasons, 3"),
        ("explanations.0.reasons.0.text", lambda _: "Something else", "Something else"),
        ("explanations", lambda explanations: explanations[:1], "explanations"),
        ("importances.0.importance", lambda x: 2 * x, "importances"),
        ("model.fingerprint", lambda _: "sha256:0", "fingerprint"),
        ("units", lambda _: "probability", "units"),
        ("request.instances.0.Income", lambda x: x + 1, "Income, value"),
    ],
)
def test_any_change_is_found_and_named(lender, saved, path, change, named):
    changed = holder = deepcopy(saved)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = change(holder[last])
    verdict = verify(changed, lender.local.explain)
    assert not verdict
    assert named in "\n".join(verdict.differences)


def test_rounding_and_the_cache_are_not_changes(lender, saved):
    changed = deepcopy(saved)
    changed["explanations"][0]["cached"] = True
    changed["explanations"][0]["attributions"][0]["attribution"] *= 1 + 1e-7
    assert verify(changed, lender.local.explain)


def test_a_section_that_no_replay_has_does_not_hold(lender, saved):
    verdict = verify(saved | {"forecasts": [{"value": 0.5}]}, lender.local.explain)
    assert [text.split(":")[0] for text in verdict.differences] == ["forecasts"]


def test_a_feature_named_value_may_round_as_any_other(lab):
    data = pd.DataFrame({"value": [0.0, 1.0, 2.0]})
    saved = lab.explain(lab.register(LinearRegression().fit(data, [0, 1, 2]), data), data)
    (entry,) = saved["explanations"][2]["attributions"]
    entry["attribution"] *= 1 + 1e-7
    assert verify(saved, lab.local.explain)
    entry["value"] *= 1 + 1e-7
    assert not verify(saved, lab.local.explain)


def test_it_replays_the_version_that_decided(lab, tmp_path):
    data = pd.DataFrame({"a": [0.0, 1.0, 2.0]})
    lab.registry.register("m", LinearRegression().fit(data, [0, 1, 2]), data)
    saved = lab.explain("m", data)
    other = Lab(tmp_path / "other")
    for registry in (lab.registry, other.registry):
        registry.register("m", LinearRegression().fit(data, [0, 2, 4]), data)
    assert verify(saved, lab.local.explain)
    assert "fingerprint" in verify(saved, other.local.explain).differences[0]
    lab.registry.retire("m", 1)
    with pytest.raises(NotFound, match="no version '1'"):
        verify(saved, lab.local.explain)


def test_what_cannot_be_replayed_says_why(lender, saved):
    without_rows = saved | {"request": saved["request"] | {"instances": []}}
    for document, cause in [({"a": 1}, "not a whyserve result"), (without_rows, "hold its rows")]:
        with pytest.raises(InvalidInput, match=cause):
            verify(document, lender.local.explain)


@pytest.fixture
def resampled(lender):
    """A saved result of kernel_shap, and a later revision that draws other samples."""
    fields = {"method": "kernel_shap", "options": {"max_evaluations": 2000}, "units": "probability"}
    saved = lender.explain("credit", ROWS[:3], reasons={}, summarize=True, **fields)

    def later(request):
        result = lender.local.explain(request | {"seed": 1})
        return result | {"seed": 0, "revision": {"kernel_shap": 2}}

    return saved | {"revision": {"kernel_shap": 1}}, later


def test_a_sampled_result_of_an_earlier_revision_is_held_to_both_error_bars(resampled):
    saved, later = resampled
    assert not verify(saved | {"revision": {"kernel_shap": 2}}, later)
    for earlier in (saved, {name: saved[name] for name in saved if name != "revision"}):
        verdict = verify(earlier, later)
        assert verdict.differences == []
        assert "from revision 1 to 2" in verdict.notes[0] and "error bars" in verdict.notes[0]
    first = saved["explanations"][1]["attributions"][0]
    first["attribution"] += 20 * first["stderr"]
    saved["explanations"][2]["prediction"] += 1e-4
    far, prediction = verify(saved, later).differences
    assert first["feature"] in far and "instance 2" in prediction


def test_an_exact_result_is_held_to_rounding_and_a_correction_is_named(lender, monkeypatch):
    saved = lender.explain("credit", ROWS[:1])
    assert saved["revision"] == {"tree_shap": 1, "kernel_shap": 2}

    def later(request):
        return lender.local.explain(request) | {"revision": {"tree_shap": 3, "kernel_shap": 2}}

    assert verify(saved, later) == Verdict([], [])
    monkeypatch.setitem(CORRECTIONS, ("tree_shap", 2), "it lost a tree.")
    saved["explanations"][0]["attributions"][0]["attribution"] += 1e-3
    verdict = verify(saved, later)
    assert not verdict
    assert verdict.notes[-1] == "tree_shap was corrected in its revision 2: it lost a tree."
