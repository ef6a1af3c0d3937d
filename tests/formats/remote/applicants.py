"""A small part of the credit data, with strings and gaps, and a model of it."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.data import credit, impute_and_one_hot
from tests.support.lab import attributions


@cache
def applicants():
    features, labels = credit()
    kept = features[["Seniority", "Home", "Job", "Income", "Amount"]]
    with_gaps = kept.index[kept[["Home", "Job"]].isna().any(axis=1)]
    rows = kept.index[:300].union(with_gaps)
    return kept.loc[rows].reset_index(drop=True), labels[rows].reset_index(drop=True)


def awkward_rows():
    """A whole row, one with a gap in a number, one with a gap in a string, a new category."""
    table, _ = applicants()
    rows = table.head(4).copy()
    rows.loc[1, "Income"], rows.loc[2, "Home"], rows.loc[3, "Job"] = np.nan, np.nan, "pilot"
    return rows


@cache
def scorecard():
    return make_pipeline(impute_and_one_hot(), StandardScaler(), LogisticRegression()).fit(
        *applicants()
    )


def assert_same_explanations(result, expected, atol=1e-9):
    pd.testing.assert_frame_equal(attributions(result), attributions(expected), rtol=0, atol=atol)
    for ours, theirs in zip(result["explanations"], expected["explanations"], strict=True):
        assert ours["output"] == theirs["output"]
        assert abs(ours["prediction"] - theirs["prediction"]) <= atol
