"""A parser that fails by accident is logged and run again, and never costs a model its methods."""

import pytest
from sklearn.ensemble import RandomForestRegressor, VotingRegressor

from tests.formats.exactness import assert_exact, numbers, reason_against
from whyserve.core.errors import Unavailable
from whyserve.formats.tabular.predictor import TabularPredictor
from whyserve.model.checks import accepts
from whyserve.model.verify import verify

TABLE, TARGET = numbers()
FOREST = RandomForestRegressor(3, max_depth=4, random_state=0).fit(TABLE, TARGET)
SECRET = "the income 41234"


@pytest.fixture
def failing(monkeypatch):
    """Makes the next calls of a parser raise, and returns the list of the errors so raised."""

    def fail(error, times=None, parser="parse_structure"):
        sound, raised = getattr(TabularPredictor, parser), []

        def parse(*arguments):
            if len(raised) == times:
                return sound(*arguments)
            raised.append(error)
            raise error(SECRET)

        monkeypatch.setattr(TabularPredictor, parser, parse)
        return raised

    return fail


@pytest.mark.parametrize("parser", ["parse_encoding", "parse_structure"])
@pytest.mark.parametrize("error", [MemoryError, RuntimeError])
def test_a_failure_at_loading_is_logged_without_values_and_tried_again(
    lab, failing, caplog, error, parser
):
    model_id = lab.register(FOREST, TABLE)
    assert failing(error, 1, parser) == []
    assert_exact(lab, model_id, FOREST.predict, TABLE[:2], TABLE[-4:], method="tree_shap")
    assert error.__name__ in caplog.text
    assert "41234" not in caplog.text


def test_while_memory_is_short_other_methods_answer_and_attempts_are_spaced(
    lab, failing, monkeypatch
):
    model_id, now = lab.register(FOREST, TABLE), [0.0]
    monkeypatch.setattr("whyserve.registry.loading.monotonic", lambda: now[0])
    raised = failing(MemoryError, 3)
    for seed in range(5):
        with pytest.raises(Unavailable, match="Try again"):
            lab.explain(model_id, TABLE[:1], seed=seed)
    assert len(raised) == 3
    assert lab.explain(model_id, TABLE[:1], method="exact_shap")["explanations"][0]["exact"]
    now[0] += 60
    assert_exact(lab, model_id, FOREST.predict, TABLE[:2], TABLE[-4:], method="tree_shap")


@pytest.mark.parametrize("error", [MemoryError, RuntimeError])
def test_one_failure_at_registration_is_not_stored(lab, failing, error):
    failing(error, 1)
    assert lab.describe(lab.register(FOREST, TABLE))["auto"] == "tree_shap"


def test_a_registration_that_keeps_running_out_of_memory_is_refused(lab, failing):
    failing(MemoryError)
    with pytest.raises(Unavailable, match="MemoryError"):
        lab.registry.register("starved", FOREST, TABLE)
    assert "starved" not in lab.registry.model_ids()


def test_a_model_that_its_parser_cannot_read_is_served_as_a_black_box(lab, failing):
    raised = failing(KeyError)
    model_id = lab.register(FOREST, TABLE)
    assert "KeyError" in reason_against(lab, model_id, "tree_shap")
    assert_exact(lab, model_id, FOREST.predict, TABLE[:2], TABLE[-4:], method="exact_shap")
    assert len(raised) == 2  # both at registration


def test_a_wrapper_keeps_its_members_trees_when_its_own_encoding_cannot_be_read(lab, failing):
    vote = VotingRegressor([("forest", FOREST)]).fit(TABLE, TARGET)
    predictor = lab.context(lab.register(vote, TABLE)).model.predictor
    failing(KeyError, 1, "parse_encoding")  # the wrapper's is parsed before its members'
    model = verify(predictor, TABLE.to_numpy())
    assert model.parse_errors == (KeyError,)
    assert model.capabilities["trees"].units == ("value",)


def test_a_probe_that_runs_out_of_memory_is_not_taken_for_a_refused_one():
    with pytest.raises(MemoryError):
        accepts(lambda rows: bytearray(2**62), TABLE)
