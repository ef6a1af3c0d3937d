"""DistilBERT's words and ResNet-18's superpixels, beside lime and shap on the same game.

Each estimator gets 600 model calls. Its error is its variance over seeds.
"""

import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import shap
import transformers
from lime.lime_base import LimeBase

from benchmarks.harness import Measurement
from tests.pretrained.published import SENTENCES, distilbert, instance, photos, resnet
from tests.support.lab import Lab
from whyserve.engine.execute import computing
from whyserve.engine.request import ExplainRequest
from whyserve.formats.torch.program import Program
from whyserve.modalities import modality_of, parse_rows
from whyserve.service.work import Address, loaded_model

CALLS = 600
WORD_SEEDS, PICTURE_SEEDS = range(10), range(3)  # a picture takes three times as long


def run():
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        forward = (transformers.DistilBertForSequenceClassification, "forward")
        words = lab.register(distilbert(), SENTENCES)
        yield from _measure("DistilBERT", lab, words, SENTENCES[0], forward, WORD_SEEDS)
        pictures, cat = lab.register(resnet(), photos()), instance(photos()[0])
        forward = (Program, "__call__")
        yield from _measure("ResNet-18", lab, pictures, cat, forward, PICTURE_SEEDS)


def _measure(name, lab, model_id, row, forward, seeds):
    inside, network, outputs = [], getattr(*forward), []

    def timed(*arguments, **more):
        start = time.perf_counter()
        found = network(*arguments, **more)
        inside.append(time.perf_counter() - start)
        return found

    def ours(method, seed, **options):
        result = lab.explain(
            model_id, [row], method=method, seed=seed, options=options, timeout_s=600
        )
        (explanation,) = result["explanations"]
        outputs.append(explanation["output"])
        return [part["attribution"] for part in explanation["attributions"][0]["parts"]]

    ours("lime", 0, samples=32)
    with mock.patch.object(*forward, timed):
        start = time.perf_counter()
        kernel = [ours("kernel_shap", s, max_evaluations=CALLS, tolerance=0) for s in seeds]
        seconds = time.perf_counter() - start
    lime = [ours("lime", seed, samples=CALLS) for seed in seeds]

    profile = lab.registry.get(model_id).profile
    rows, output = parse_rows(profile.schema, [row]), profile.outputs.index(outputs[0])
    plan = lab.service.plan(ExplainRequest(model_id=model_id))
    with computing(loaded_model(Address.of(plan.version)), plan, rows) as context:
        masker = modality_of(profile.schema).masker
        parts = masker(context, masker.options()).mask(context, rows.values[0])

        def game(masks):
            return parts.space.score(np.asarray(masks, float))[:, output]

        count = len(parts.row)
        theirs = {peer: [peer(game, count, seed) for seed in seeds] for peer in (_shap, _lime)}

    name = f"{name}, {count} parts"
    outside = 1 - sum(inside) / seconds
    note = f"{seconds / len(seeds):.1f} s a row, {outside:.1%} of it outside the model"
    unit = "squared error"
    yield Measurement(
        f"{name}, kernel_shap", unit, _error(kernel), {"shap": _error(theirs[_shap])}, 3, note
    )
    yield Measurement(f"{name}, lime", unit, _error(lime), {"lime": _error(theirs[_lime])}, 3)


def _error(runs):
    return float(np.var(runs, axis=0, ddof=1).mean())


def _shap(game, count, seed):
    np.random.seed(seed)
    explainer = shap.KernelExplainer(game, np.zeros((1, count)))
    return explainer.shap_values(np.ones(count), nsamples=CALLS, l1_reg=False, silent=True)


def _lime(game, count, seed):
    """With fair coins and the kernel of lime's picture explainer."""
    masks = np.random.default_rng(seed).integers(0, 2, (CALLS, count))
    masks[0] = 1
    distances = 1 - np.sqrt(masks.mean(axis=1))
    fit = LimeBase(lambda d: np.sqrt(np.exp(-(d**2) / 0.25**2))).explain_instance_with_data
    weights = fit(masks, game(masks)[:, None], distances, 0, count, feature_selection="none")[1]
    return [value for _, value in sorted(weights)]
