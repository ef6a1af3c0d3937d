"""Wide tables are checked by groups of columns, with the results that each alone would give."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from whyserve import InvalidInput
from whyserve.formats import portable
from whyserve.formats.tabular.arithmetic import TracedColumn
from whyserve.formats.tabular.pipeline import Steps
from whyserve.formats.tabular.trials import inputs_of_outputs
from whyserve.modalities import parse_rows

RANDOM = np.random.default_rng(0)


def wide(width):
    """A model, and its data. Half of each kind of column takes a missing or unknown value."""
    numbers = pd.DataFrame(RANDOM.normal(size=(40, width))).add_prefix("n")
    texts = pd.DataFrame(RANDOM.choice([*"ab"], (40, width // 5))).add_prefix("t")
    columns = make_column_transformer(
        (StandardScaler(), [*numbers][::2]),
        (SimpleImputer(), [*numbers][1::2]),
        (OneHotEncoder(), [*texts][: width // 10]),
        (OneHotEncoder(handle_unknown="ignore"), [*texts][width // 10 :]),
    )
    data = pd.concat([numbers, texts], axis=1)
    return make_pipeline(columns, LinearRegression()).fit(data, RANDOM.normal(size=40)), data


def test_the_steps_do_not_run_once_for_each_column(lab, monkeypatch):
    calls, run = [], Steps.run
    monkeypatch.setattr(Steps, "run", lambda *given: calls.append(1) or run(*given))
    lab.register(*wide(300))
    assert len(calls) < 150


def test_the_portable_export_takes_and_refuses_what_the_steps_do(lab):
    model, data = wide(100)
    version = lab.registry.get(lab.register(model, data))
    copy = portable.PortablePredictor(version.folder / portable.FILE, version.profile, {})

    def predict(rows):
        return copy.predict(parse_rows(version.profile.schema, rows), "value")[:, 0]

    odd = data.assign(n1=np.nan, n99=np.nan, t10="new", t19=None)
    np.testing.assert_allclose(predict(odd), model.predict(odd))
    for change in ({"n98": np.nan}, {"t9": "new"}):
        with pytest.raises(InvalidInput, match=next(iter(change))):
            predict(data.assign(**change))


def test_the_inputs_of_a_wide_step_are_found_in_few_calls():
    calls = []

    def make(rows):
        calls.append(1)
        rare = np.where(rows[3] == rows[3].max(), rows[200], 0)
        return rows.assign(ratio=rows[7] / rows[135], rare=rare, one=1).rename(columns=str)

    table = pd.DataFrame(RANDOM.normal(size=(50, 300)))
    traces = [*map(TracedColumn, range(300))]
    found = inputs_of_outputs(FunctionTransformer(make), table, make(table), traces)
    expected = [*([at] for at in range(300)), [7, 135], [3, 200], []]
    assert [[traced.source for traced in each] for each in found] == expected
    assert len(calls) < 100
