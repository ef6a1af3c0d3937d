"""The HTML report."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from tests.presentation.hostile import CLASSES, CLOSER, MARKUP, NUMBERS
from whyserve.core.wording import number
from whyserve.presentation import reports


class Report(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(content.decode())
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])

    def fact(self, name):
        return self.texts[self.texts.index(name) + 1]


def report_of(result):
    return Report(reports.render(result, "html"))


def test_it_says_where_its_numbers_came_from(credit):
    options = {"max_evaluations": 2000, "tolerance": 1e-9}
    result = credit(
        1, method="kernel_shap", options=options, units="probability", seed=7, reasons={}
    )
    report, (explanation,) = report_of(result), result["explanations"]
    assert report.fact("Model version") == "1"
    assert report.fact("Fingerprint") == result["model"]["fingerprint"]
    assert report.fact("Method") == "kernel_shap"
    assert report.fact("Units") == "probability"
    assert report.fact("Seed") == "7"
    assert report.fact("Compared with") == "the background: default, 20 rows"
    assert report.fact("Converged") == "no"
    assert int(report.fact("Evaluations")) == explanation["diagnostics"]["evaluations"]
    assert float(report.fact("Prediction (probability)")) == pytest.approx(
        explanation["prediction"], abs=1e-6
    )
    told = [*result["warnings"], *(reason["text"] for reason in explanation["reasons"])]
    assert len(told) > 4
    assert all(text in report.text for text in told)


def test_it_is_one_file_in_which_names_stay_text(hostile):
    report = report_of(hostile(5, summarize=True, reasons={}) | {"warnings": [CLOSER]})
    assert not {"script", "img", "i", "iframe", "a"} & set(report.tags)
    assert not [name for name, _ in report.attributes if name.startswith("on") or name == "src"]
    assert [value for name, value in report.attributes if name.endswith("href")] == ["data:,"]
    assert {*NUMBERS, CLOSER} <= set(report.texts)
    assert f"Row 0: {CLASSES[1]}" in report.texts
    assert any(text.startswith(f"{MARKUP} ") for text in report.texts)


def test_charts_in_one_page_share_no_id(digits):
    report = report_of(digits(2, (8, 8)))
    ids = [value for name, value in report.attributes if name == "id"]
    used = {value[5:-1] for _, value in report.attributes if value and value.startswith("url(#")}
    assert len(ids) == len(set(ids)) >= 4
    assert used == set(ids)


def test_a_long_result_has_a_line_for_every_row(credit):
    report = report_of(result := credit(120, top_k=2))
    assert report.fact("Rows") == "120"
    assert "Each of the 120 explanations has a line" in report.text
    for explanation in result["explanations"]:
        at = report.texts.index(f"Row {explanation['instance']}")
        output, prediction, largest = report.texts[at + 1 : at + 4]
        assert (output, prediction) == (explanation["output"], number(explanation["prediction"]))
        assert largest.startswith(explanation["attributions"][0]["feature"])


def test_a_dataset_method_has_its_importances_and_details(credit):
    result = credit(method="permutation", options={"repeats": 2})
    report = report_of(result)
    assert report.fact("Metric") == "auc"
    assert report.tags.count("svg") == 1
    assert report.tags.count("tr") == 1 + len(result["importances"])


WITHOUT_THE_EXTRA = """
import json, sys
sys.modules["vl_convert"] = None
from whyserve import InvalidInput
from whyserve.presentation import reports
result = json.load(sys.stdin)
assert json.loads(reports.render(result, "charts"))["charts"]
print(reports.render(result, "html").decode())
try:
    reports.render(result, "png")
except InvalidInput as error:
    print(error.detail)
"""


def test_without_the_charts_extra_only_pictures_are_refused(credit):
    command, given = [sys.executable, "-c", WITHOUT_THE_EXTRA], json.dumps(credit(1)).encode()
    report = Report(subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout)
    assert "svg" not in report.tags
    assert "Seniority" in report.texts
    assert "For charts in this report" in report.text
    assert "[charts]" in report.texts[-1]
