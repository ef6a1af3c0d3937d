"""Gradient methods on networks that pool one token, decode, or pad their own input."""

import numpy as np
import pytest
import torch

from tests.formats.transformers.architectures import ARCHITECTURES, tiny
from tests.modalities.models import only, values_of
from whyserve import Explainer, WhyserveError

DATA = ["the film is lovely", "slow and awful", "not good"]
TEXT = "not lovely, and slow"
IN_CI = {"bart", "t5", "longformer", "llama", "xlnet"}
# DeepLIFT has no rule for BLOOM's own GELU or for routing. Registration lets a tenth go missing.
NO_RULE = {("bloom", "deeplift"): 0.1, ("mixtral", "deeplift"): 0.1}
SMOOTH = {"initializer_range": 0.1, "init_std": 0.1}


def along_the_path(pipeline, shares):
    """The log-odds with each word's embedding a share of the way from its baseline.

    The words' rows of the table itself are rewritten, so the pipeline is called as always.
    """
    reader, table = pipeline.tokenizer, pipeline.model.get_input_embeddings().weight
    ids = reader.convert_tokens_to_ids(TEXT.replace(",", "").split())
    kept = table.detach().clone()
    baseline = 0 if reader.mask_token is None else kept[reader.mask_token_id]
    table.data[ids] = baseline + shares[:, None] * (kept[ids] - baseline)
    logits = pipeline.model(**reader(TEXT, return_tensors="pt")).logits[0]
    (gradient,) = torch.autograd.grad(odds := logits[1] - logits[0], table)
    table.data[:] = kept
    return odds.item(), (gradient[ids] * (kept[ids] - baseline)).sum(dim=1).numpy()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in IN_CI))
        for name in ARCHITECTURES
        if name != "funnel"
    ],
)
def test_gradient_methods_add_up_or_are_off_with_a_reason(name):
    pipeline = tiny(name, SMOOTH)
    explainer, asked = Explainer(pipeline, DATA), {"outputs": ["LABEL_1"]}
    start, end = (along_the_path(pipeline, torch.full([4], share))[0] for share in (0.0, 1.0))
    for method, allowed in (("deeplift", 0.01), ("integrated_gradients", 0.05)):
        try:
            explanation, entry = only(explainer.explain(TEXT, method=method, **asked))
        except WhyserveError as error:
            assert name not in IN_CI and error.status == 422, error
            continue
        assert explanation["prediction"] == pytest.approx(end, abs=1e-5)
        assert explanation["base_value"] == pytest.approx(start, abs=1e-5)
        if name == "mt5" and explanation["diagnostics"].get("converged") is False:
            continue  # its path is too rough for the default steps, and the result says so
        allowed = NO_RULE.get((name, method), allowed) * abs(values_of(entry)).sum() + 1e-6
        assert abs(explanation["residual"]) <= allowed, method


@pytest.mark.parametrize("name", ["bart", "llama"])
def test_integrated_gradients_are_the_integral_through_the_table(name):
    pipeline = tiny(name, SMOOTH)
    edges = np.concatenate([[0], np.geomspace(1e-4, 1, 120)])
    middles = (edges[1:] + edges[:-1]) / 2
    slopes = [along_the_path(pipeline, torch.full([4], share))[1] for share in middles]
    result = Explainer(pipeline, DATA).explain(
        TEXT, method="integrated_gradients", outputs=["LABEL_1"]
    )
    truth = np.diff(edges) @ slopes
    np.testing.assert_allclose(values_of(only(result)[1]), truth, atol=0.01 * abs(truth).sum())


def test_a_decoder_with_a_table_of_its_own_has_none_and_says_why():
    pipeline = tiny("bart", {"tie_word_embeddings": False})
    explainer = Explainer(pipeline, DATA)
    with pytest.raises(WhyserveError, match="one table of embeddings"):
        explainer.explain(TEXT, method="deeplift")
    assert only(explainer.explain(TEXT))[0]["exact"]
