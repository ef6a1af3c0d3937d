import json

import numpy as np
import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients
from tokenizers import normalizers

from tests.formats.transformers.architectures import scores_of, tiny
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


class Shouting(transformers.TextClassificationPipeline):
    def preprocess(self, inputs, **settings):
        return super().preprocess(inputs.replace("!!!", "awful"), **settings)


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"pipeline_class": Shouting}, "preprocess"), ({"text_pair": "is it good"}, "text_pair")],
)
def test_what_cannot_be_carried_over_is_refused_by_name(lab, settings, named):
    with pytest.raises(WhyserveError, match=named):
        lab.register(tiny("bert", **settings), TEXTS)


def test_a_change_that_only_a_probe_shows_is_refused(lab):
    def on_long_texts(_, given, found):
        return 2 * found if given[0].shape[1] > 20 else found

    pipeline = tiny("llama")
    pipeline.model.get_input_embeddings().register_forward_hook(on_long_texts)
    with pytest.raises(WhyserveError, match="otherwise than the pipeline on a"):
        lab.register(pipeline, TEXTS)


def test_what_was_set_on_a_tokenizer_is_carried_over(lab):
    pipeline = tiny("bert", truncation=True, max_length=5)
    pipeline.tokenizer.truncation_side = "left"
    pipeline.tokenizer.backend_tokenizer.normalizer = normalizers.Replace("so", "not")
    text, asked = "the film was so very good", {"units": "probability", "outputs": ["LABEL_0"]}
    result = lab.explain(lab.register(pipeline, TEXTS), [text], **asked)
    assert only(result)[0]["prediction"] == pytest.approx(scores_of(pipeline, [text])[0], abs=1e-6)
    assert "only the last" in str(result["warnings"])


def test_a_pipeline_that_has_been_called_is_the_same_version(lab):
    pipeline = tiny("bert", truncation=True, max_length=5)
    versions = [lab.registry.register("same", pipeline, TEXTS, if_changed=True) for _ in range(2)]
    assert [each.version for each in versions] == [1, 1]


def test_unread_words_cost_no_model_calls(lab):
    model_id = lab.register(tiny("bert", truncation=True, max_length=5), TEXTS)
    short, long = (
        only(lab.explain(model_id, ["not slow and" + rest], method="exact_shap"))
        for rest in ("", " dull" * 500)
    )
    assert long[0]["diagnostics"] == short[0]["diagnostics"]
    np.testing.assert_allclose(values_of(long[1]), [*values_of(short[1]), *[0] * 500], atol=1e-6)


def test_a_text_that_would_be_read_whole_has_a_limit(lab):
    with pytest.raises(WhyserveError, match=r"limit is 4,096.*truncation=True"):
        lab.explain(lab.register(tiny("t5"), TEXTS), ["slow " * 5_000])


def test_a_pipeline_in_training_mode_is_refused(lab):
    pipeline = text_pipeline()
    pipeline.model.train()
    with torch.random.fork_rng([]), pytest.raises(WhyserveError, match="eval mode"):
        lab.register(pipeline, TEXTS)
