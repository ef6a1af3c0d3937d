import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tests.modalities.models import bag_of_words, corpus, only, values_of
from tests.modalities.text.truth import by_brute_force
from tests.support.truth import shapley_values
from whyserve import Explainer, WhyserveError

REVIEW = "The screen is lovely, lovely, but delivery was slow and awful."


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sublinear_tf": True, "stop_words": "english"},
        {"binary": True, "norm": "l1"},
        {"ngram_range": (1, 2)},
        {"analyzer": "char", "ngram_range": (2, 3)},
    ],
    ids=str,
)
def test_exact_values_of_words_are_those_of_removing_them(lab, options):
    model, text = bag_of_words(**options), "The screen is lovely, lovely, but slow and awful."
    result = lab.explain(lab.register(model, corpus()[0]), [text], method="exact_shap")
    explanation, entry = only(result)
    assert [part["text"] for part in entry["parts"]] == re.findall(r"\w+", text)
    truth = by_brute_force(model.decision_function, text, entry["parts"])
    np.testing.assert_allclose(values_of(entry), truth, atol=1e-9)
    assert explanation["exact"]
    assert explanation["prediction"] == pytest.approx(model.decision_function([text])[0])
    assert entry["attribution"] == pytest.approx(truth.sum())


@pytest.fixture(scope="module")
def reviews(lab):
    return lab.register(bag_of_words(), corpus()[0], labels=corpus()[1])


def test_sampled_words_lie_within_their_error_bars(lab, reviews):
    text = REVIEW + " Support is great"
    truth = values_of(only(lab.explain(reviews, [text], method="exact_shap"))[1])
    options, misses = {"max_evaluations": 400, "tolerance": 0}, []
    for seed in range(10):
        _, entry = only(
            lab.explain(reviews, [text], method="kernel_shap", options=options, seed=seed)
        )
        misses += [*(abs(values_of(entry) - truth) > 2 * values_of(entry, "stderr") + 1e-12)]
    assert np.mean(misses) < 0.12
    _, entry = only(lab.explain(reviews, [text], method="lime"))
    assert np.corrcoef(values_of(entry), truth)[0, 1] > 0.98
    np.testing.assert_array_equal(values_of(entry, "stderr") > 0, truth != 0)


@pytest.mark.parametrize("count", [22, 50])
def test_a_small_budget_keeps_its_error_bars_and_beats_plain_walks(lab, count):
    """Each phrase pays only if all its words are there, so they share its worth evenly."""
    rng, words = np.random.default_rng(0), [f"w{at}" for at in range(count)]
    phrases = np.array([rng.permutation(count) < 1 + at % 4 for at in range(8 * count)])
    worths = rng.normal(size=len(phrases))
    truth = worths / phrases.sum(axis=1) @ phrases

    def worth(present):
        return (1.0 * ~present @ phrases.T == 0) @ worths

    def score(texts):
        return worth(np.array([np.isin(words, text.split()) for text in texts]))

    def by_walks():
        places = [rng.permutation(count) for _ in range(300 // count)]
        places += [count - 1 - each for each in places]
        steps = np.arange(count + 1)[:, None]
        return np.mean([np.diff(worth(each < steps))[each] for each in places], axis=0)

    model_id = lab.register(score, [" ".join(words[at:]) for at in range(8)])
    asked = {"method": "kernel_shap", "options": {"max_evaluations": 600, "tolerance": 0}}
    entries = [
        only(lab.explain(model_id, [" ".join(words)], seed=s, **asked))[1] for s in range(30)
    ]
    errors = np.array([values_of(entry) - truth for entry in entries])
    assert np.mean(abs(errors) > 1.96 * np.array([values_of(e, "stderr") for e in entries])) < 0.07
    walks = np.mean([(by_walks() - truth) ** 2 for _ in entries])
    assert np.mean(errors**2) < 0.8 * walks


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("slow 👩‍👩‍👧 slow", ["slow", "👩‍👩‍👧", "slow"]),
        ("𝒜 cafe\u0301 isn't naïve", ["𝒜", "cafe\u0301", "isn't", "naïve"]),
        ("这部电影很好 ok", ["这", "部", "电影", "很好", "ok"]),
        ("อาหารอร่อยมากแต่บริการแย่", ["อาหาร", "อร่อย", "มาก", "แต่", "บริการ", "แย่"]),
        ("slow [SEP] lovely</s>", ["slow", "lovely"]),
        ("see https://a.org/b_(c)?d=1.", ["see", "https://a.org/b_(c)?d=1"]),
        ("<b>awful</b>\r\n", ["b", "awful", "b"]),
        ("?!", []),
        ("", []),
    ],
)
@pytest.mark.parametrize("method", ["auto", "lime"])
def test_offsets_fit_the_string_as_sent(lab, reviews, text, words, method):
    explanation, entry = only(lab.explain(reviews, [text], method=method))
    assert entry["value"] == text
    assert [text[part["start"] : part["end"]] for part in entry["parts"]] == words
    assert explanation["prediction"] == pytest.approx(bag_of_words().decision_function([text])[0])


def test_a_long_text_goes_by_sentence_and_says_so(lab, reviews):
    result = lab.explain(reviews, [" ".join([REVIEW] * 30)])
    explanation, entry = only(result)
    assert [part["text"] for part in entry["parts"]] == [REVIEW[:-1]] * 30
    assert "sentences" in str(result["warnings"])
    assert explanation["residual"] == pytest.approx(0, abs=1e-9)


def test_a_text_past_the_limit_is_refused(lab, reviews):
    with pytest.raises(WhyserveError, match="characters"):
        lab.explain(reviews, ["word " * 200_000])


def test_a_table_is_explained_in_words_and_columns_together(lab):
    texts, labels = corpus()
    stars = np.random.default_rng(0).integers(1, 6, len(texts))
    data = pd.DataFrame({"review": texts, "stars": stars})
    encode = make_column_transformer((TfidfVectorizer(), "review"), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(data, labels)
    model_id = lab.register(model, data, free_text=["review"], background=data[:5])
    words = ["lovely", "but", "slow"]
    result = lab.explain(model_id, [{"review": " ".join(words), "stars": 5}])
    found = {entry["feature"]: entry for entry in result["explanations"][0]["attributions"]}

    def worth(mask):
        text = " ".join(word for word, stays in zip(words, mask, strict=False) if stays)
        rows = data[:5].assign(review=text, **({"stars": 5} if mask[3] else {}))
        return model.decision_function(rows).mean()

    truth = shapley_values(lambda masks: np.array([*map(worth, masks)]), 4)
    np.testing.assert_allclose(values_of(found["review"]), truth[:3], atol=1e-9)
    assert found["stars"]["attribution"] == pytest.approx(truth[3])


def test_a_function_of_strings_gets_strings(lab):
    def exclaimed(texts):
        return np.array([text.count("wow") + 0.5 * ("bad" in text) for text in texts])

    model_id = lab.register(exclaimed, ["wow", "bad wow", "fine"])
    _, entry = only(lab.explain(model_id, ["wow bad so wow bad"]))
    np.testing.assert_allclose(values_of(entry), [1, 0.25, 0, 1, 0.25], atol=1e-12)


def test_counts_in_a_linear_model_give_each_word_its_weight(lab):
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(*corpus())
    weights = dict(zip(model[0].get_feature_names_out(), model[1].coef_[0], strict=True))
    _, entry = only(lab.explain(lab.register(model, corpus()[0]), [" ".join([REVIEW] * 5)]))
    truth = [weights.get(part["text"].lower(), 0) for part in entry["parts"]]
    np.testing.assert_allclose(values_of(entry), truth, atol=1e-8)


@pytest.mark.parametrize(
    ("text", "signal"),
    [
        ("it came today :)", ":)"),
        ("it came:-( today", ":-("),
        ("we <3 it", "<3"),
        ("go to http://win-big.biz/now?id=7, friend", "http://win-big.biz/now?id=7"),
        ("write to a.b@win.biz.", "a.b@win.biz"),
        ("so #blessed", "#blessed"),
        ("อาหารอร่อยมาก", "อร่อย"),
    ],
)
def test_a_signal_that_is_one_word_gets_all_the_credit(text, signal):
    explainer = Explainer(lambda texts: [2.0 * (signal in each) for each in texts], [text, "a b"])
    _, entry = only(explainer.explain(text))
    credited = {part["text"]: part["attribution"] for part in entry["parts"]}
    assert credited == pytest.approx(dict.fromkeys(credited, 0) | {signal: 2})


@pytest.mark.parametrize("most", [1, 2, 50])
def test_special_tokens_stay_whatever_is_removed(most):
    def separators(texts):
        return [text.count("[SEP]") + 0.1 * text.count("b") for text in texts]

    asked = {"method": "exact_shap", "options": {"max_parts": most}}
    result = Explainer(separators, ["a b", "c"]).explain("a [SEP] b c [SEP] b", **asked)
    explanation, entry = only(result)
    assert explanation["base_value"] == 2
    assert entry["attribution"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    "container",
    [tuple, np.array, pd.Series, pd.Index, pl.Series, pa.array, partial(np.array, dtype=object)],
)
@pytest.mark.parametrize("is_function", [False, True])
def test_texts_in_any_container_give_words(container, is_function):
    model, texts = bag_of_words(), ["lovely but slow", "awful"]
    given = (lambda own: model.decision_function([*own])) if is_function else model
    result = Explainer(given, container(corpus()[0][:30])).explain(container(texts))
    for at, text in enumerate(texts):
        _, entry = only(result, at)
        assert entry["feature"] == "text"
        truth = by_brute_force(model.decision_function, text, entry["parts"])
        np.testing.assert_allclose(values_of(entry), truth, atol=1e-9)


def test_a_file_of_texts_before_a_vectorizer_gives_words(tmp_path):
    pd.DataFrame(dict(zip(["review", "y"], corpus(), strict=True))).to_csv(
        file := tmp_path / "reviews.csv", index=False
    )
    _, entry = only(Explainer(bag_of_words(), file, target="y").explain("lovely but slow"))
    assert (entry["feature"], len(entry["parts"])) == ("review", 3)


def test_a_series_of_categories_stays_one_feature():
    prices = {"red": 1.0, "blue": 3.0}
    explainer = Explainer(lambda colours: colours.map(prices), pd.Series([*prices], name="colour"))
    _, entry = only(explainer.explain([["blue"]]))
    assert (entry["attribution"], "parts" in entry) == (1, False)


def test_a_function_that_reads_its_batchs_padding_is_refused_though_the_sample_hides_it():
    def padded_mean(texts):
        longest = max(len(text.split()) for text in texts)
        return [text.count("good") / max(longest, 1) for text in texts]

    with pytest.raises(WhyserveError, match="longer or shorter texts"):
        Explainer(padded_mean, ["so good", "not bad", "good good"])


def test_a_function_that_cannot_take_an_empty_text():
    data = ["so good", "not bad"]
    by_character = Explainer(lambda texts: [t.count("o") / len(t) for t in texts], data)
    assert only(by_character.explain("good"))[1]["attribution"] == 0.5
    by_word = Explainer(lambda texts: [t.count("o") / len(t.split()) for t in texts], data)
    with pytest.raises(WhyserveError, match="must also take one that has none"):
        by_word.explain("so good")


def test_masking_needs_a_mask_token(lab, reviews):
    with pytest.raises(WhyserveError, match="mask token"):
        lab.explain(reviews, [REVIEW], method="kernel_shap", options={"absent": "mask"})
