"""A small classifier of reviews. They are made from phrases here, so it needs no download."""

import itertools
from typing import Any

_THINGS = ("the battery", "the screen", "delivery", "the price", "support", "the sound", "setup")
_GOOD = ("excellent", "great", "quick", "reliable", "lovely", "better than expected")
_BAD = ("awful", "slow", "broken", "disappointing", "poor", "worse than expected")
_ENDINGS = {
    "positive": ("I would buy it again.", "Recommended."),
    "negative": ("I sent it back.", "Avoid."),
}


def reviews() -> dict[str, Any]:
    import numpy as np
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    rng, texts, labels = np.random.default_rng(0), [], []
    for label in itertools.islice(itertools.cycle(_ENDINGS), 600):
        own, other = (_GOOD, _BAD) if label == "positive" else (_BAD, _GOOD)
        first, second, third = rng.choice(_THINGS, 3, replace=False)
        aside = f", though {third} was {rng.choice(other)}" if rng.random() < 0.4 else ""
        opinion = (
            f"{first.capitalize()} is {rng.choice(own)} and {second} was {rng.choice(own)}{aside}."
        )
        texts.append(f"{opinion} {rng.choice(_ENDINGS[label])}" if rng.random() < 0.5 else opinion)
        labels.append(label)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)
    return {"model": model, "data": texts, "labels": labels}
