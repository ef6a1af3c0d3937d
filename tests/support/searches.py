"""Simulated searches with graded results, rankers of them, and NDCG by scikit-learn."""

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score

FEATURES = ["match", "fresh", "noise", "visits"]


def searches(count=60, seed=0, sizes=(6, 15)):
    """`match` and `fresh` make a result's grade. `visits` is the searcher's, and orders nothing."""
    rng = np.random.default_rng(seed)
    queries = np.repeat(np.arange(count), rng.integers(*sizes, count))
    rows = pd.DataFrame(rng.normal(size=(len(queries), 3)).round(3), columns=FEATURES[:3])
    rows["visits"] = rng.normal(size=count).round(3)[queries]
    worth = rows["match"] + 0.7 * rows["fresh"] + 0.3 * rng.normal(size=len(rows))
    share = worth.groupby(queries).rank(pct=True)
    rows["search"] = [f"search-{seed}-{each:04}" for each in queries]
    return rows.assign(grade=np.digitize(share, [0.5, 0.7, 0.9], right=True))


def fitted(library, rows, **settings):
    inputs, grades, queries = rows[FEATURES], rows["grade"], pd.factorize(rows["search"])[0]
    if library == "xgboost":
        from xgboost import XGBRanker

        model = XGBRanker(**{"n_estimators": 12, "max_depth": 3, "n_jobs": 1} | settings)
        return model.fit(inputs, grades, qid=queries)
    if library == "lightgbm":
        from lightgbm import LGBMRanker

        usual = {"n_estimators": 12, "num_leaves": 7, "verbose": -1, "n_jobs": 1}
        return LGBMRanker(**usual | settings).fit(inputs, grades, group=np.bincount(queries))
    from catboost import CatBoostRanker

    usual = {"iterations": 12, "depth": 3, "learning_rate": 0.3, "thread_count": 1}
    model = CatBoostRanker(**usual | settings, verbose=0, allow_writing_files=False)
    return model.fit(inputs, grades, group_id=queries)


def ndcg_by_query(rows, scores, k=None, by="search"):
    """Of the queries whose rows differ in grade."""
    groups = rows.assign(score=np.asarray(scores)).groupby(by, sort=False)
    varied = [own for _, own in groups if own["grade"].nunique() > 1]
    return np.array([ndcg_score([own["grade"]], [own["score"]], k=k) for own in varied])


def ndcg_of(model, rows, k=None):
    return ndcg_by_query(rows, model.predict(rows[FEATURES]), k).mean()


def measured(result, name="ndcg"):
    return result["details"]["metrics"][name]["value"]
