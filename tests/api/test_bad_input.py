import codecs
import gzip
import json

import pytest

from tests.support.problems import problem
from whyserve.demo.requests import COMPARE_EXAMPLES, EXPLAIN_EXAMPLES, FIRST_REQUEST, PENGUIN
from whyserve.methods import METHODS


def second_row(**changes):
    return {"instances": [PENGUIN, PENGUIN | changes]}


@pytest.mark.parametrize(
    ("fields", "loc", "cause"),
    [
        (second_row(body_mass_g="heavy"), ["instances", 1, "body_mass_g"], "expected a number"),
        (second_row(body_mass_g=float("nan")), ["instances", 1, "body_mass_g"], "null"),
        (second_row(body_mass_g=float("inf")), ["instances", 1, "body_mass_g"], "Infinity"),
        (second_row(body_mass_g=[1]), ["instances", 1, "body_mass_g"], "a list"),
        (second_row(body_mass_g=1e300), ["instances", 1], "refused"),
        (second_row(island=3.5), ["instances", 1, "island"], "expected text"),
        ({"instances": [{"Island": "Dream"}]}, ["instances", 0, "island"], "rename 'Island'"),
        ({"instances": [[1, 2]]}, ["instances", 0], "6 columns"),
        ({"instances": [1, 2]}, ["instances", 0], "an object or an array"),
        ({"instances": []}, ["instances"], "at least one row"),
        ({"instances": None}, ["instances"], "give rows"),
        ({"seed": float("nan")}, ["seed"], "NaN"),
        ({"top_k": 0}, ["top_k"], "greater than"),
        ({"topk": 3}, ["topk"], "Extra"),
        ({"method": "shap"}, ["method"], "kernel_shap"),
        ({"method": "deep_shap"}, ["method"], "not a neural network"),
        ({"method": "tree_shap", "units": "probability"}, ["method"], "exact only in"),
        ({"method": "lime", "options": {"sample": 5}}, ["options", "sample"], "samples"),
        ({"method": "lime", "options": {"samples": -1}}, ["options", "samples"], "greater"),
        ({"outputs": ["Emperor"]}, ["outputs", 0], "Adelie"),
        ({"units": "log_value"}, ["units"], "probability"),
        ({"background": "approved"}, ["background"], "adelie"),
        ({"background": [[1]]}, ["background", 0], "6 columns"),
        ({"groups": {"g": ["wing"]}}, ["groups", "g"], "wing"),
        ({"model_id": "../penguins"}, ["model_id"], "letters"),
    ],
)
def test_a_fault_is_placed_and_explained(demo_server, fields, loc, cause):
    reply = demo_server.http.post("/explain", content=json.dumps(FIRST_REQUEST | fields))
    fault = problem(reply, 422)["errors"][0]
    assert fault["loc"] == loc
    assert cause in fault["message"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"null", b"\xff\xfe", b'{"model_id": "\\ud800"}', b'{"\\ud800": NaN}'],
)
def test_what_is_not_a_json_object_is_refused(demo_server, body):
    problem(demo_server.http.post("/explain", content=body), 422)


def test_a_body_saved_with_a_byte_order_mark_is_read(demo_server):
    body = codecs.BOM_UTF8 + json.dumps(FIRST_REQUEST).encode()
    assert demo_server.http.post("/explain", content=body).status_code == 200


def test_unknown_things_are_named(demo_server):
    post = demo_server.http.post
    problem(post("/explain", json=FIRST_REQUEST | {"model_id": "x"}), 404, "model_not_found")
    problem(post("/explain", json=FIRST_REQUEST | {"model_version": 9}), 404, "version_not_found")
    problem(post("/explain?format=pdf", json=FIRST_REQUEST), 422)
    problem(post("/nowhere"), 404)
    problem(demo_server.http.get("/explain"), 405)
    problem(demo_server.http.get("/models/..%2F..%2Fetc"), 404)
    problem(demo_server.http.get("/jobs/..%2Fpenguins"), 404)


def test_extra_columns_and_new_categories_get_a_warning(demo_server):
    warnings = demo_server.explain("penguins", [PENGUIN | {"id": 7, "island": "Ross"}])["warnings"]
    assert ["'id'" in warnings[0], "'Ross'" in warnings[1]] == [True, True]


def test_nesting_is_limited_but_brackets_in_text_are_text(demo_server):
    for depth in (33, 300, 1_000_000):
        body = b'{"model_id": "penguins", "options": ' + b"[" * depth + b"]" * depth + b"}"
        problem(demo_server.http.post("/explain", content=body), 422, "too_deep")
    island = '\\"' + "[" * 99 + "\\"
    assert demo_server.explain("penguins", [PENGUIN | {"island": island, "sex": island}])


def test_size_and_work_are_limited(demo_server):
    post = demo_server.http.post
    assert "32 MB" in problem(post("/explain", content=b" " * 33 * 2**20), 413)["detail"]
    problem(post("/explain", content=(b" " * 2**20 for _ in range(33))), 413)
    many = b'{"model_id": "penguins", "instances": [%s[]]}'
    assert "values" in problem(post("/explain", content=many % (b"[]," * 10**7)), 413)["detail"]
    assert "/jobs" in problem(post("/explain", content=many % (b"[]," * 10**5)), 413)["detail"]
    costly = {"method": "kernel_shap", "options": {"max_evaluations": 10**7}}
    body = {"model_id": "cancer", "instances": [[0] * 30] * 20_000} | costly
    problem(post("/explain", json=body), 413, "too_much_work")
    bomb = gzip.compress(b" " * 2**26)
    problem(post("/explain", content=bomb, headers={"Content-Encoding": "gzip"}), 422)


def test_swagger_has_a_working_example_for_each_method_with_its_nulls(demo_server):
    paths = demo_server.http.get("/openapi.json").json()["paths"]
    for path, expected in {"/explain": EXPLAIN_EXAMPLES, "/compare": COMPARE_EXAMPLES}.items():
        examples = paths[path]["post"]["requestBody"]["content"]["application/json"]["examples"]
        examples.pop("sources", None)  # it is run where a language model is registered
        assert examples == expected
        for example in examples.values():
            assert demo_server.http.post(path, json=example["value"]).status_code == 200, example
    listed = [method["name"] for method in demo_server.http.get("/methods").json()["methods"]]
    assert set(listed) == {"auto", *METHODS} <= set(EXPLAIN_EXAMPLES)
    assert PENGUIN["sex"] is None
