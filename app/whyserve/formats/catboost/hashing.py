"""The number by which CatBoost knows a category's text."""

from typing import Any

import numpy as np
from cachetools import LRUCache

from whyserve.core.arrays import Floats
from whyserve.core.errors import require
from whyserve.formats.catboost.trees import exported

_KEPT = 100_000


class TextHashes:
    """CatBoost's hash of each category's text. It tells them only in an export, so a copy of one
    tree is exported for new texts.
    """

    def __init__(self, model: Any) -> None:
        self._stump = model.copy()
        self._stump.shrink(1)
        self._known: LRUCache[str, float] = LRUCache(_KEPT)

    def of(self, texts: list[str]) -> Floats:
        found = {text: self._known[text] for text in texts if text in self._known}
        if new := [text for text in texts if text not in found]:
            found |= self._ask(new)
            self._known.update({text: found[text] for text in new})
        return np.array([found[text] for text in texts])

    def _ask(self, texts: list[str]) -> dict[str, float]:
        categories = self._stump.get_cat_feature_indices()
        table = np.zeros((len(texts), len(self._stump.feature_names_)), dtype=object)
        table[:, categories] = np.array(texts, dtype=object)[:, None]
        pool = require("catboost", "catboost").Pool(table, cat_features=categories, thread_count=1)
        listed = exported(self._stump, pool)["features_info"]["cat_features_hash"]
        return {each["value"]: float(np.uint32(each["hash"]).view(np.int32)) for each in listed}
