"""Recognise the rankers of XGBoost, LightGBM and CatBoost, whose scores only put rows in order."""

import mmap
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from whyserve.formats.tabular.pipeline import layers

_CLASSES = {"XGBRanker", "LGBMRanker", "CatBoostRanker"}
_CATBOOST_LOSSES = (
    rb"YetiRank|PairLogit|LambdaMart|Stochastic|Query|GroupQuantile"  # how they start
)
# By format: its stored file, and how that names a ranking objective. The server's own process
# reads these for older versions, and it imports no model library.
_OBJECTIVES = {
    "xgboost": ("model.ubj", rb"\x04nameSL\0{7}[\0-\x20]rank:"),
    "lightgbm": ("model.txt", rb"\nobjective=(lambdarank|rank_xendcg)"),
    "catboost": (
        "model.cbm",
        rb'"loss_function":\{("params":\{[^}]*\},)?"type":"(' + _CATBOOST_LOSSES + rb")",
    ),
}


def is_ranker_class(model: Any) -> bool:
    """Whether a live model, or the one whose method it is, ends in a library's ranker."""
    *_, last = layers(getattr(model, "__self__", model))
    return any(each.__name__ in _CLASSES for each in type(last).__mro__)


def has_ranking_objective(format_name: str, stored_file: Callable[[str], Path]) -> bool:
    """Whether a stored model was trained to rank. `stored_file` finds one of its files by name."""
    if format_name not in _OBJECTIVES:
        return False
    name, pattern = _OBJECTIVES[format_name]
    with (
        stored_file(name).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return re.search(pattern, content) is not None
