import json

import numpy as np
import pytest
import torch
from captum.attr import LayerIntegratedGradients

from tests.modalities.models import (
    WINDOW,
    only,
    text_pipeline,
    values_of,
)
from tests.support.lab import Lab
from whyserve import WhyserveError

TEXTS = ["the screen is lovely", "slow and awful", "was it ok"]
TEXT = "The screen is dim, and slow!"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("registry"))


@pytest.fixture(scope="module")
def pipeline():
    return text_pipeline()


@pytest.fixture(scope="module")
def bert(lab, pipeline):
    return lab.register(pipeline, TEXTS)


def good(pipeline, given, **more):
    scores = pipeline(given, top_k=2, **more)
    return next(entry["score"] for entry in scores if entry["label"] == "good")


@pytest.mark.parametrize("method", ["auto", "deep_shap", "deeplift", "integrated_gradients"])
def test_words_add_up_to_the_pipelines_own_answer(lab, pipeline, bert, method):
    result = lab.explain(bert, [TEXT], method=method, units="probability", outputs=["good"])
    explanation, entry = only(result)
    assert explanation["prediction"] == pytest.approx(good(pipeline, TEXT), abs=1e-5)
    assert [part["text"] for part in entry["parts"]] == [
        "The",
        "screen",
        "is",
        "dim",
        "and",
        "slow",
    ]
    moved = explanation["prediction"] - explanation["base_value"]
    assert values_of(entry).sum() == pytest.approx(moved, abs=1e-4)


@pytest.mark.parametrize(("absent", "left"), [("remove", " , !"), ("mask", "[MASK] [MASK], !")])
def test_the_base_value_is_the_text_without_its_words(lab, pipeline, bert, absent, left):
    fields = {"method": "exact_shap", "options": {"absent": absent}, "units": "probability"}
    explanation, _ = only(lab.explain(bert, ["was slow, !"], outputs=["good"], **fields))
    assert explanation["base_value"] == pytest.approx(good(pipeline, left), abs=1e-5)


def test_integrated_gradients_agree_with_captum(lab, pipeline, bert):
    ids = pipeline.tokenizer("the screen is dim", return_tensors="pt")["input_ids"]
    masked = ids.clone()
    masked[0, 1:-1] = pipeline.tokenizer.mask_token_id
    peer = LayerIntegratedGradients(
        lambda given: pipeline.model(given).logits.softmax(-1),
        pipeline.model.get_input_embeddings(),
    )
    tokens = peer.attribute(ids, masked, target=1, n_steps=48)[0].sum(-1).detach().numpy()
    fields = {"method": "integrated_gradients", "units": "probability", "outputs": ["good"]}
    _, entry = only(lab.explain(bert, ["the screen is dim"], **fields))
    np.testing.assert_allclose(values_of(entry), [*tokens[1:4], tokens[4:7].sum()], atol=1e-5)


@pytest.mark.parametrize("method", ["kernel_shap", "deep_shap"])
def test_words_past_the_window_get_nothing_and_a_warning(lab, bert, method):
    result = lab.explain(bert, ["slow " * 40], method=method)
    values, read = values_of(only(result)[1]), WINDOW - 2
    assert len(values) == 40
    assert values[:read].all()
    assert not values[read:].any()
    assert f"first {5 * read - 1} characters" in str(result["warnings"])


def test_it_is_stored_as_safetensors_and_no_pickle(lab, bert):
    endings = {file.suffix for file in (lab.registry.path / bert).rglob("*") if file.is_file()}
    assert ".safetensors" in endings
    assert not endings & {".pkl", ".bin", ".pt", ".py"}


def test_a_saved_folder_registers_and_its_code_is_never_run(lab, pipeline, bert, tmp_path):
    pipeline.save_pretrained(tmp_path)
    ours, theirs = (lab.explain(each, [TEXT]) for each in (lab.register(tmp_path, TEXTS), bert))
    assert ours["explanations"] == theirs["explanations"]

    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "config.json").read_text())
    own = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"model_type": "own", "auto_map": own})
    )
    with pytest.raises(WhyserveError):
        lab.register(tmp_path, TEXTS)
    assert not (tmp_path / "ran").exists()


def test_a_pipeline_in_training_mode_is_refused(lab):
    pipeline = text_pipeline()
    pipeline.model.train()
    with torch.random.fork_rng([]), pytest.raises(WhyserveError, match="eval mode"):
        lab.register(pipeline, TEXTS)
