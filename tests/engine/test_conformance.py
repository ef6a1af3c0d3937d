"""What every method promises, on every kind of task."""

import io
import json
from copy import deepcopy
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from tests.modalities.codons import Codons
from tests.modalities.table.example import EXAMPLES as TABLE_EXAMPLES
from tests.support.lab import Lab
from whyserve.cli.views import Preview
from whyserve.methods import METHODS
from whyserve.modalities import MODALITIES, modality_of
from whyserve.presentation import reports
from whyserve.results import KINDS, kind_of
from whyserve.results.kind import RowKind
from whyserve.results.schema import ExplainResult
from whyserve.service.verify import verify

SHAPLEY = ["linear_shap", "tree_shap", "exact_shap", "kernel_shap"]
# Each modality has its models in tests/modalities/<name>/example.py. The toy stands for a new one.
EXAMPLES = {
    kind: example
    for modality in [*MODALITIES, Codons]
    for kind, example in import_module(f"tests.modalities.{modality.name}.example").EXAMPLES.items()
}
CASES = [(kind, method) for kind, example in EXAMPLES.items() for method in example.methods]
TABLES = [case for case in CASES if case[0] in TABLE_EXAMPLES]
ROW_CASES = [case for case in CASES if isinstance(KINDS[METHODS[case[1]].result_kind], RowKind)]
ATTRIBUTING = [case for case in CASES if METHODS[case[1]].result_kind == "explanations"]
# Too few to enumerate, so that it has to sample.
OPTIONS = {"kernel_shap": {"max_evaluations": 400, "tolerance": 0}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    MODALITIES.insert(0, Codons)  # the one line that a new modality takes
    lab = Lab(tmp_path_factory.mktemp("registry"))
    for kind, example in EXAMPLES.items():
        lab.registry.register(kind, **example.registration() | {"background": 12})
    yield lab
    MODALITIES.remove(Codons)


def rows_of(kind):
    return EXAMPLES[kind].rows()


def explain(lab, kind, method, rows, **fields):
    options = OPTIONS.get(method, {}) | EXAMPLES[kind].options.get(method, {})
    return lab.explain(kind, rows, method=method, options=options, **fields)


def values(explanations):
    return np.array(
        [
            [a["attribution"] for a in sorted(e["attributions"], key=lambda a: a["feature"])]
            for e in explanations
        ]
    )


def test_every_method_and_kind_is_covered(lab):
    schemas = [lab.registry.get(kind).profile.schema for kind in EXAMPLES]
    assert {type(modality_of(schema)) for schema in schemas} == set(MODALITIES)
    assert {method for _, method in CASES} == set(METHODS)
    assert {method.result_kind for method in METHODS.values()} == set(KINDS) - {
        "cohorts",
        "changes",
    }


@pytest.mark.parametrize(("kind", "method"), CASES)
def test_a_result_has_the_one_shape_and_replays(lab, kind, method):
    by_row = (kind, method) in ROW_CASES
    result = explain(lab, kind, method, rows_of(kind) if by_row else None)
    ExplainResult.model_validate(result, extra="forbid")
    assert lab.describe(kind)["methods"][method]["usable"]
    assert result["units"] == lab.describe(kind)["units"][0]
    assert [section for section in KINDS if result.get(section)] == [METHODS[method].result_kind]
    size = abs if method == "drift" else float
    importances = [size(entry["importance"]) for entry in result["importances"]]
    assert importances == sorted(importances, reverse=True)
    assert lab.local.explain(result["request"]) == result


@pytest.mark.parametrize("section", sorted({method.result_kind for method in METHODS.values()}))
def test_every_kind_of_result_is_a_table_a_chart_and_verified(lab, section):
    kind, method = case = next(case for case in CASES if METHODS[case[1]].result_kind == section)
    result = explain(lab, kind, method, rows_of(kind) if case in ROW_CASES else None)
    assert kind_of(result) is KINDS[section]
    table = pd.read_csv(io.BytesIO(reports.render(result, "csv")))
    assert len(table) >= len(result[section])
    assert json.loads(reports.render(result, "charts"))["charts"]
    assert b"<svg" in reports.render(result, "html")
    (preview := Preview()).add(result)
    preview.show(rows=True)
    assert verify(result, lambda _: result)
    for at in (0, -1):
        changed = deepcopy(result)
        change_a_number(changed[section][at])
        assert not verify(changed, lambda _: result)


def change_a_number(holder):
    """Whether it found one to change."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, float):
            holder[key] += 1 + abs(value)
            return True
        if isinstance(value, dict | list) and change_a_number(value):
            return True
    return False


@pytest.mark.parametrize(("kind", "method"), ATTRIBUTING)
def test_a_row_gets_the_same_answer_in_any_batch_and_order(lab, kind, method):
    rows = rows_of(kind)
    together = values(explain(lab, kind, method, rows)["explanations"])
    by_row = together.reshape(len(rows), -1)
    for order in ([4, 3, 2, 1, 0], [2], [1, 4]):
        part = values(explain(lab, kind, method, [rows[at] for at in order])["explanations"])
        rounding = 1e-5 if kind in ("network", "image") else 1e-9
        np.testing.assert_allclose(part.reshape(len(order), -1), by_row[order], atol=rounding)


@pytest.mark.parametrize(("kind", "method"), ATTRIBUTING)
def test_the_residual_and_the_rest_are_what_they_say(lab, kind, method):
    rows = rows_of(kind)
    whole = explain(lab, kind, method, rows, summarize=True)
    short = explain(lab, kind, method, rows, top_k=2)["explanations"]
    for full, cut in zip(whole["explanations"], short, strict=True):
        found = [entry["attribution"] for entry in full["attributions"]]
        assert np.abs(found).tolist() == sorted(np.abs(found), reverse=True)
        assert cut["attributions"] == full["attributions"][:2]
        assert cut["rest"] == pytest.approx(sum(found[2:]))
        assert not full["exact"] or method in SHAPLEY
        if full["base_value"] is None:
            assert full["residual"] is None
            continue
        left = full["prediction"] - full["base_value"] - sum(found)
        assert full["residual"] == pytest.approx(left, abs=1e-12)
        if METHODS[method].adds_up:
            assert left == pytest.approx(0, abs=1e-4)
    top = whole["importances"][0]
    sizes = [
        abs(entry["attribution"])
        for explanation in whole["explanations"]
        for entry in explanation["attributions"]
        if (explanation["output"], entry["feature"]) == (top["output"], top["feature"])
    ]
    assert top["importance"] == pytest.approx(np.mean(sizes))


@pytest.mark.parametrize(("kind", "method"), [c for c in TABLES if c[1] in [*SHAPLEY, "deep_shap"]])
def test_a_feature_equal_to_the_background_gets_nothing(lab, kind, method):
    row, *others = rows_of(kind)
    background = [other | {"bill_length_mm": row["bill_length_mm"]} for other in others]
    for explanation in explain(lab, kind, method, [row], background=background)["explanations"]:
        found = {entry["feature"]: entry["attribution"] for entry in explanation["attributions"]}
        assert found["bill_length_mm"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("kind", "method"), [c for c in CASES if c[1] in SHAPLEY[:2]])
def test_the_exact_methods_agree_on_groups(lab, kind, method):
    groups = {"bill": ["bill_length_mm", "bill_depth_mm"]}
    quick, enumerated = (
        values(explain(lab, kind, name, rows_of(kind), groups=groups)["explanations"])
        for name in (method, "exact_shap")
    )
    assert quick.shape[1] == 5
    np.testing.assert_allclose(quick, enumerated, atol=1e-5)


def test_the_default_outputs_follow_the_task(lab):
    def outputs(kind, **fields):
        return [e["output"] for e in lab.explain(kind, rows_of(kind), **fields)["explanations"]]

    given = EXAMPLES["multiclass"].registration()
    predicted = given["model"].predict(given["data"].iloc[[0, 8, 160, 300, 47]])
    assert outputs("multiclass") == predicted.tolist()
    assert outputs("multiclass", outputs=["Gentoo", "Adelie"]) == ["Gentoo", "Adelie"] * 5
    assert outputs("binary") == lab.describe("binary")["outputs"][1:] * 5
    assert outputs("multi-output") == lab.describe("multi-output")["outputs"] * 5


def test_a_new_modality_gets_exact_values_of_its_own_parts(lab):
    (found,) = lab.explain("codons", ["GGCATAGCA"], method="exact_shap")["explanations"]
    parts = {part["text"]: part["attribution"] for part in found["attributions"][0]["parts"]}
    # The score is the square of 3 + 0 + 2, so each codon gets its own count times the total.
    assert parts == pytest.approx({"GGC": 15, "ATA": 0, "GCA": 10})


@pytest.mark.parametrize(("kind", "method"), CASES)
def test_an_explainer_gives_the_same_result_and_its_wide_table(lab, explainers, kind, method):
    rows, explainer = rows_of(kind), explainers(kind)
    options = OPTIONS.get(method, {}) | EXAMPLES[kind].options.get(method, {})
    if (kind, method) not in ROW_CASES:
        rows = None
    result = explainer.explain(rows, method=method, options=options)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert verify(result, lab.local.explain).differences == []
    if (kind, method) in ATTRIBUTING:
        table = explainer.transform(rows, method=method, options=options)
        frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
        totals = [sum(a["attribution"] for a in e["attributions"]) for e in result.explanations]
        np.testing.assert_allclose(frame.filter(like="attribution_").sum(axis=1), totals, atol=1e-6)
        assert list(frame["output"]) == [entry["output"] for entry in result.explanations]


@pytest.fixture(scope="module")
def explainers(lab):
    return cache(lab.registry.explainer)
