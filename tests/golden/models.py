"""A small model for each route to an explanation, as the arguments of `register`.

They must be the same on every CPU. So leaves are large enough to have no tied splits, solvers run
to convergence, and networks take their weights from numpy and are never trained.
"""

from functools import cache

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tests.support.data import as_numbers, breast_cancer, credit, impute_and_one_hot

NUMBERS = ["Seniority", "Age", "Income", "Amount", "Price"]
TEXTS = ["The screen is lovely, and it was not slow!", "awful and slow, awful 🙂 quokka"]
_TREES = {"max_depth": 3, "min_samples_leaf": 25, "random_state": 0}


@cache
def loans():
    """(table, labels): five numbers with some gaps, and two columns of strings."""
    table, labels = credit()
    return table[[*NUMBERS, "Home", "Records"]][:400], labels[:400]


def _logistic():
    return LogisticRegression(solver="newton-cholesky", tol=1e-12)


def _boosting():
    return ensemble.GradientBoostingClassifier(n_estimators=6, learning_rate=0.5, **_TREES)


def _fitted(model, table, labels, **spec):
    return {"model": model.fit(table, labels), "data": table, "labels": labels} | spec


def _on_loans(*steps, labels=None, **spec):
    table, status = loans()
    labels = status if labels is None else labels
    return _fitted(make_pipeline(impute_and_one_hot(), *steps), table, labels, **spec)


def _amounts():
    """A positive target that no one column gives away."""
    return credit()[0]["Expenses"][:400].astype(float)


def _jobs():
    """Three classes."""
    return credit()[0]["Job"][:400].where(lambda job: job.isin(["fixed", "freelance"]), "other")


def boosting():
    decision = {"output": "bad", "threshold": 0.3, "above": "decline", "below": "approve"}
    return _on_loans(_boosting(), decision=decision, backgrounds={"few": loans()[0][50:55]})


def forest():
    return _on_loans(ensemble.RandomForestClassifier(4, **_TREES), labels=_jobs())


def two_outputs():
    labels = np.column_stack([_amounts(), loans()[1] == "bad"])
    return _on_loans(ensemble.ExtraTreesRegressor(3, **_TREES), labels=labels)


def histogram():
    model = ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4, **_TREES)
    return _fitted(model, as_numbers(loans()[0]), _amounts())


def isolation():
    model = ensemble.IsolationForest(n_estimators=4, max_samples=32, random_state=0)
    return _on_loans(model) | {"labels": None}


def _with_categories():
    return loans()[0].astype({"Home": "category", "Records": "category"})


def xgboost():
    from xgboost import XGBClassifier

    settings = {"max_depth": 3, "min_child_weight": 8, "enable_categorical": True, "n_jobs": 1}
    model = XGBClassifier(n_estimators=4, **settings)
    return _fitted(model, _with_categories(), pd.factorize(_jobs(), sort=True)[0])


def wide_xgboost():
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=25, max_depth=3, colsample_bytree=0.3, n_jobs=1)
    return _fitted(model, *breast_cancer())


def lightgbm():
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=4, num_leaves=6, min_data_per_group=10, verbose=-1)
    return _fitted(model.set_params(n_jobs=1), _with_categories(), loans()[1])


def catboost():
    from catboost import CatBoostClassifier

    table, labels = loans()
    settings = {"cat_features": ["Home", "Records"], "allow_writing_files": False, "verbose": 0}
    model = CatBoostClassifier(8, depth=4, thread_count=1, **settings)
    return _fitted(model, table.fillna({"Home": "other"}), labels)


def logistic():
    return _on_loans(StandardScaler(), _logistic())


def softmax():
    return _on_loans(StandardScaler(), _logistic(), labels=_jobs())


def poisson():
    model = PoissonRegressor(solver="newton-cholesky", tol=1e-12)
    return _on_loans(StandardScaler(), model, labels=_amounts())


def sigmoid_calibration():
    return _on_loans(CalibratedClassifierCV(_boosting(), cv=2, ensemble=False))


def isotonic_calibration():
    return _on_loans(CalibratedClassifierCV(_boosting(), method="isotonic", cv=2))


def voting():
    trees = ensemble.RandomForestRegressor(2, **_TREES)
    return _on_loans(
        ensemble.VotingRegressor([("trees", trees), ("line", Ridge())]), labels=_amounts()
    )


def _mixing(step, last):
    table, labels = loans()
    mixed = make_pipeline(SimpleImputer(), StandardScaler(), step)
    columns = make_column_transformer((mixed, NUMBERS[:3]), remainder=impute_and_one_hot())
    return _fitted(make_pipeline(columns, StandardScaler(), last), table, labels)


def components_then_trees():
    return _mixing(PCA(2), _boosting())


def components_then_weights():
    return _mixing(PCA(2), _logistic())


def products_then_weights():
    return _mixing(PolynomialFeatures(include_bias=False), _logistic())


def neighbours():
    return _on_loans(StandardScaler(), KNeighborsClassifier(15))


def wide_function():
    table, _ = breast_cancer()
    scale = table.max().to_numpy()

    def score(rows):
        scaled = np.asarray(rows, dtype=float) / scale
        return np.tanh(scaled[:, :10].sum(axis=1) - 4) * scaled[:, 10:].max(axis=1)

    return {"model": score, "data": table}


def tensor_function():
    squares = np.random.default_rng(0).uniform(size=(30, 2, 3)).round(2)
    return {"model": lambda rows: np.log1p(rows).prod(axis=1).sum(axis=1), "data": squares}


def perceptron():
    given = _on_loans(StandardScaler(), MLPClassifier([5], max_iter=1, tol=1, random_state=0))
    network, rng = given["model"][-1], np.random.default_rng(0)
    for weights in (*network.coefs_, *network.intercepts_):
        weights[:] = rng.uniform(-1, 1, weights.shape).round(2)
    return given


def _seeded(network):
    """torch's own random numbers depend on the CPU's vector instructions."""
    import torch

    rng = np.random.default_rng(0)
    for _, weights in sorted(network.named_parameters()):
        weights.data = torch.tensor(rng.uniform(-0.7, 0.7, weights.shape), dtype=torch.float32)
    return network.eval()


def gated_embeddings():
    from torch import nn

    from whyserve.nn import SENet

    ids = pd.DataFrame(np.random.default_rng(0).integers(6, size=(40, 4)), columns=list("abcd"))
    layers = [nn.Embedding(6, 3), SENet(4), nn.Flatten(), nn.Linear(12, 4), nn.Tanh()]
    network = _seeded(nn.Sequential(*layers, nn.Linear(4, 1)))
    return {"model": network, "data": ids, "inputs": {"ids": list(ids)}, "categorical": list(ids)}


def _convolutions(channels):
    from torch import nn

    features = [nn.Conv2d(channels, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    features += [nn.Conv2d(4, 5, 3, padding=1), nn.GELU()]
    return _seeded(nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(5, 3)))


def tensor_network():
    squares = np.random.default_rng(0).uniform(-1, 1, (20, 1, 4, 4)).round(3).astype("float32")
    return {"model": _convolutions(1), "data": squares, "task": "classification"}


def _reviews():
    rng = np.random.default_rng(0)
    words = ["the", "screen", "is", "was", "and", "not", "slow", "awful", "lovely", "quick"]
    picks = rng.integers(len(words), size=(120, 6))
    liked = (picks > 7).sum(axis=1) + rng.integers(2, size=120) > np.isin(picks, [6, 7]).sum(axis=1)
    return [" ".join(words[at] for at in row) for row in picks], np.where(liked, "good", "bad")


def tf_idf():
    return _fitted(make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), _logistic()), *_reviews())


def word_counts():
    return _fitted(make_pipeline(CountVectorizer(), _logistic()), *_reviews())


def text_in_a_table():
    texts, labels = _reviews()
    table = pd.DataFrame({"review": texts, "stars": np.arange(len(texts)) % 5})
    columns = make_column_transformer((TfidfVectorizer(), "review"), remainder="passthrough")
    return _fitted(make_pipeline(columns, _logistic()), table, labels, free_text=["review"])


def transformer():
    import transformers
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    special = {
        f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")
    }
    tokens = [*special.values(), "the", "screen", "is", "and", "not", "slow", "aw", "##ful", "!"]
    core = Tokenizer(models.WordPiece({t: at for at, t in enumerate(tokens)}, unk_token="[UNK]"))
    core.normalizer = normalizers.BertNormalizer()
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    reader = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, model_max_length=24, **special
    )
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=len(tokens), intermediate_size=8, id2label={0: "bad", 1: "good"}, **sizes
    )
    network = _seeded(transformers.BertForSequenceClassification(config))
    model = transformers.pipeline("text-classification", network, tokenizer=reader, device="cpu")
    return {"model": model, "data": _reviews()[0][:8]}


def language_network():
    from tests.modalities.generation.models import ROW, tiny

    return {"model": tiny(), "data": [ROW]}


@cache
def images():
    """Blocks of colour with some noise, 12 pixels a side."""
    from PIL import Image

    rng = np.random.default_rng(0)
    blocks = rng.integers(230, size=(10, 3, 3, 3)).repeat(4, axis=1).repeat(4, axis=2)
    return [Image.fromarray(a) for a in (blocks + rng.integers(20, size=blocks.shape)).astype("u1")]


def image_network():
    image = {"size": [12, 12], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.25]}
    return {"model": _convolutions(3), "data": images(), "image": image, "task": "classification"}


def image_function():
    def redness(batch):
        pixels = np.stack([np.asarray(image) for image in batch]) / 255
        return pixels[:, :6, :, 0].mean(axis=(1, 2)) * pixels[:, :, 6:, 1].mean(axis=(1, 2))

    return {"model": redness, "data": images()}
