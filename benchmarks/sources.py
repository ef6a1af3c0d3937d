"""The sources of SmolLM2's answers, beside ContextCite at its defaults, and by its two measures.

A third of the questions have two sources that agree, and a third two that conflict. Both explain
the model's own greedy answer, which is written before the clock starts.
"""

import os
import sys
import time
import warnings
from contextlib import redirect_stderr
from itertools import compress
from statistics import fmean
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from scipy.stats import sem, spearmanr

from benchmarks.harness import Measurement
from tests.modalities.generation.models import ROW, message_of, parts_of, prompt_ids
from tests.pretrained.questions import KINDS, in_float32, question
from whyserve import Explainer

QUESTIONS = int(os.environ.get("QUESTIONS", 30))
SOURCES, FRESH_COALITIONS, TOP = 16, 32, (1, 3, 5)


def _of_context_cite(pipeline, row):
    # These two only split texts, and importing it would have nltk download a file.
    sys.modules.update({name: mock.Mock() for name in ("nltk", "spacy.lang.en")})
    from context_cite import ContextCiter

    def context(mask=None):
        return "\n\n".join(row["sources"] if mask is None else compress(row["sources"], mask))

    partitioner = SimpleNamespace(context=context(), num_sources=SOURCES, get_context=context)
    citer = ContextCiter(
        pipeline.model,
        pipeline.tokenizer,
        context(),
        row["question"],
        prompt_template=message_of("{query}", ["{context}"]),
        partitioner=partitioner,
    )
    citer._cache["output"] = citer._get_prompt_ids(return_prompt=True)[1] + row["answer"]
    with warnings.catch_warnings(action="ignore"), redirect_stderr(mock.Mock()):
        return citer.get_attributions(verbose=False)


def _scorer(pipeline, row):
    """The answer's log-probability after some of the sources, from one plain call."""
    answer, known = pipeline.tokenizer(row["answer"], add_special_tokens=False)["input_ids"], {}

    def score(mask):
        if (key := mask.tobytes()) not in known:
            prompt = prompt_ids(pipeline, row["question"], compress(row["sources"], mask))
            with torch.inference_mode():
                ids = torch.tensor([prompt + answer[:-1]])
                logits = pipeline.model(ids, logits_to_keep=len(answer)).logits[0]
            known[key] = logits.log_softmax(dim=1)[range(len(answer)), answer].sum().item()
        return known[key]

    return score


def _judged(values, score, fresh):
    places = np.argsort(np.argsort(-values))
    drops = [score(places >= 0) - score(places >= k) for k in TOP]
    return [*drops, spearmanr(fresh @ values, [*map(score, fresh)]).statistic]


def run():
    pipeline = in_float32(max_new_tokens=24)
    explainer = Explainer(pipeline, [ROW])
    contenders = {
        "whyserve": lambda row: parts_of(explainer.explain(row, progress=False, timeout_s=600))[0],
        "ContextCite": lambda row: _of_context_cite(pipeline, row),
    }
    seconds, judged = ({name: [] for name in contenders} for _ in range(2))
    for seed in range(QUESTIONS):
        row = question(seed, SOURCES, KINDS[seed % len(KINDS)])[0]
        chat = [{"role": "user", "content": message_of(**row)}]
        row["answer"] = pipeline(chat, do_sample=False)[0]["generated_text"][-1]["content"]
        score = _scorer(pipeline, row)
        fresh = np.random.default_rng([1, seed]).random((FRESH_COALITIONS, SOURCES)) < 0.5
        for name, explain in contenders.items():
            start = time.process_time()
            values = np.array(explain(row))
            seconds[name].append(time.process_time() - start)
            judged[name].append(_judged(values, score, fresh))

    ours, theirs = (np.array(own).T for own in judged.values())
    measures = [*(f"drop without the top {k}" for k in TOP), "rank correlation"]
    note = "; ".join(
        f"{name} {a.mean():.3g} against {b.mean():.3g}, ± {sem(a - b):.2g}"
        for name, a, b in zip(measures, ours, theirs, strict=True)
    )
    own, peer = map(fmean, seconds.values())
    work = f"{QUESTIONS} questions of {SOURCES} sources"
    yield Measurement(work, "s", own, {"ContextCite": peer}, 2.5, note)
