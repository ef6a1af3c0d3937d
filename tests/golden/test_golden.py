"""A method's numbers change only with its revision. `pins.py` says how to rewrite them."""

from copy import deepcopy

import pytest

from tests.golden import pins
from tests.golden.cases import CASES, Runner
from tests.support.lab import Lab
from whyserve.methods import METHODS

PINNED = pins.read()


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return Runner(Lab(tmp_path_factory.mktemp("golden")))


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_those_of_their_revision(runner, case):
    pinned, found = PINNED[case], pins.entry_of(runner.result(case))
    advice = f"run `python -m tests.golden.pins {pinned['method']}`"
    assert found["revision"] == pinned["revision"], advice
    assert list(pins.differences(case, pinned, found)) == []


def test_every_method_is_pinned():
    assert {entry["method"] for entry in PINNED.values()} == set(METHODS)


def test_changed_numbers_are_rewritten_only_under_a_new_revision():
    case = "boosting auto"
    pinned, changed = PINNED[case], deepcopy(PINNED[case])
    changed["fields"]["explanations.attributions.attribution"][-1] += 1e-6
    assert any(pins.differences(case, pinned, changed))
    assert pins.rewritten(case, pinned, changed) == pinned
    raised = changed | {"revision": "later"}
    assert pins.rewritten(case, pinned, raised) == raised
