"""Published text models and tokenizers, against their pipelines as their owners call them."""

import numpy as np
import pytest
import torch
import transformers

from tests.modalities.models import only, values_of
from tests.modalities.text.truth import by_brute_force
from whyserve import Explainer

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DATA = ["a fine film", "Dull, and far too long."]


def pipeline_of(name, **settings):
    return transformers.pipeline("text-classification", name, device="cpu", **settings)


def test_sst2_reads_only_what_its_pipeline_was_built_to_read():
    pipeline = pipeline_of(SST2, truncation=True, max_length=5)
    text = "a lovely start then dreadful boring mess"
    result = Explainer(pipeline, DATA).explain(text, units="probability", outputs=["POSITIVE"])
    explanation, entry = only(result)
    assert explanation["prediction"] == pytest.approx(0.9999, abs=5e-5)

    def positive(texts):
        tops = pipeline(texts)
        return [e["score"] if e["label"] == "POSITIVE" else 1 - e["score"] for e in tops]

    truth = by_brute_force(positive, "a lovely start", entry["parts"][:3])
    np.testing.assert_allclose(values_of(entry)[:3], truth, atol=1e-5)
    assert values_of(entry)[3:].tolist() == [0] * 4


@pytest.mark.parametrize("settings", [{}, {"function_to_apply": "none"}])
def test_a_cross_encoder_reads_both_texts(settings):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    row = {"text": "Berlin population", "text_pair": "Berlin has 3,520,031 inhabitants."}
    (logit,) = np.ravel(pipeline_of(name, function_to_apply="none")(row))
    data = [{"text": "a film", "text_pair": each} for each in DATA]
    explainer = Explainer(pipeline_of(name, **settings), data)
    for method in ("exact_shap", "deeplift"):
        (explanation,) = explainer.explain([row], method=method).explanations
        assert explanation["prediction"] == pytest.approx(logit["score"], abs=1e-4)
        assert explanation["residual"] == pytest.approx(0, abs=1e-3)
        parts = {e["feature"]: len(e["parts"]) for e in explanation["attributions"]}
        assert parts == {"text": 2, "text_pair": 4}


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("openai-community/gpt2", {"n_embd": 24, "n_layer": 1}),
        ("FacebookAI/roberta-base", {"hidden_size": 24, "num_hidden_layers": 1}),
        ("FacebookAI/xlm-roberta-base", {"hidden_size": 24, "num_hidden_layers": 1}),
        ("google-bert/bert-base-multilingual-cased", {"hidden_size": 24, "num_hidden_layers": 1}),
        ("google-t5/t5-small", {"d_model": 24, "num_layers": 1, "num_decoder_layers": 1}),
    ],
)
def test_a_published_tokenizer_before_a_small_network(name, sizes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(name, initializer_range=0.2, **sizes)
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, model_max_length=int(1e30))
    pipeline = pipeline_of(network, tokenizer=tokenizer, top_k=None)
    explainer = Explainer(pipeline, DATA)
    asked = {"method": "exact_shap", "units": "probability", "outputs": ["LABEL_1"]}

    def score(texts):
        texts = [text or "<|endoftext|>" * ("gpt2" in name) for text in texts]
        return [next(e["score"] for e in own if e["label"] == "LABEL_1") for own in pipeline(texts)]

    separator = tokenizer.sep_token or tokenizer.eos_token
    for text, count in [
        ("dull", 1),
        (f"Très bien {separator} ok :)", 4),
        ("อาหารอร่อยมาก 🙂 www.a.org/b", 5),
    ]:
        _, entry = only(explainer.explain(text, **asked))
        assert len(entry["parts"]) == count
        truth = by_brute_force(score, text, entry["parts"])
        np.testing.assert_allclose(values_of(entry), truth, atol=1e-5)

    long = " ".join(["not", "good", "or", "bad"] * 150)
    explanation, _ = only(explainer.explain(long, options={"max_parts": 2}, **asked))
    cut = {"truncation": True, "max_length": 512} if "bert" in name else {}
    own = next(e["score"] for e in pipeline([long], **cut)[0] if e["label"] == "LABEL_1")
    assert explanation["prediction"] == pytest.approx(own, abs=1e-5)
