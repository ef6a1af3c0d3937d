"""Sources of an answer, against plain calls of the owner's network."""

import json
import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

from tests.modalities.generation.models import (
    ANSWER,
    CHAT,
    QUESTION,
    ROW,
    SOURCES,
    WINDOW,
    message_of,
    parts_of,
    prompt_ids,
    scores_of,
    shapley,
    tiny,
    token_scores,
    truth_of,
)
from whyserve import Explainer, InvalidInput
from whyserve.core import pacing
from whyserve.formats.transformers.generation import model as generator
from whyserve.formats.transformers.generation import scoring
from whyserve.modalities.generation.sentences import sentences_in, trimmed
from whyserve.modalities.generation.support import is_supported
from whyserve.service.verify import verify

SENTENCES = ["It was built in 1874.", " Anna Weiss drew it."]
OPEN = {"question": QUESTION, "sources": SOURCES}


@pytest.fixture(scope="module")
def pipeline():
    return tiny()


@pytest.fixture(scope="module")
def explainer(pipeline):
    return Explainer(pipeline, [ROW, OPEN])


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4)


def predictor_of(explainer):
    return explainer._snapshot.loaded.model.predictor


def replayed(explainer, result):
    def explain(request):
        own = {k: v for k, v in request.items() if k not in ("model_id", "model_version")}
        return explainer.explain(own.pop("instances"), **own)

    return verify(json.loads(json.dumps(result)), explain)


@pytest.mark.parametrize("method", ["auto", "exact_shap"])
def test_a_few_sources_get_their_exact_shapley_values(pipeline, explainer, method):
    result = explainer.explain(ROW, method=method)
    (found,) = result.explanations
    close(parts_of(result), truth_of(pipeline, ROW))
    close(found["prediction"], scores_of(pipeline, QUESTION, SOURCES, [ANSWER]))
    close(found["base_value"], scores_of(pipeline, QUESTION, [], [ANSWER]))
    assert (found["exact"], found["answer"], result.units) == (True, ANSWER, "log_probability")
    assert (parts_of(result, "text"), parts_of(result, "source")) == ([SOURCES], [[0, 1, 2, 3]])


def test_leave_one_out_is_what_the_answer_loses(pipeline, explainer):
    result = explainer.explain(ROW, method="leave_one_out", options={"per": "sentence"})
    without = [SOURCES[:at] + SOURCES[at + 1 :] for at in range(4)]
    whole, *others = (scores_of(pipeline, QUESTION, s, SENTENCES) for s in [SOURCES, *without])
    close(parts_of(result), (whole - others).T)
    assert not result.explanations[0]["exact"]


def test_each_sentence_of_the_answer_has_an_explanation_from_the_same_calls(pipeline, explainer):
    rows = [ROW, ROW | {"answer": "In 1874."}]
    result = explainer.explain(rows, options={"per": "sentence"})
    close(parts_of(result), [*truth_of(pipeline, ROW, SENTENCES), *truth_of(pipeline, rows[1])])
    listed = [(e["instance"], e["output"], e["answer"], e["start"]) for e in result.explanations]
    assert listed == [
        (0, "sentence 0", "It was built in 1874.", 0),
        (0, "sentence 1", "Anna Weiss drew it.", 22),
        (1, "sentence 0", "In 1874.", 0),
    ]
    assert {e["diagnostics"]["evaluations"] for e in result.explanations} == {16}
    close([e["residual"] for e in result.explanations], 0)
    table = explainer.transform(pd.DataFrame(rows, index=[7, 9]), options={"per": "sentence"})
    assert list(zip(table.index, table["answer"], strict=True)) == [
        ({0: 7, 1: 9}[at], text) for at, _, text, _ in listed
    ]
    close(table["attribution_sources"], [sum(own) for own in parts_of(result)])
    frame = result.to_frame()
    assert (frame["source"].tolist(), frame["value"].tolist()) == ([0, 1, 2, 3] * 3, SOURCES * 3)
    assert replayed(explainer, result)


def test_sentences_of_the_sources_can_be_the_parts(pipeline, explainer):
    row = ROW | {"sources": SOURCES[1:3]}
    result = explainer.explain(row, options={"parts": "sentence"}, reasons={"count": 4})
    (parts,) = (e["attributions"][0]["parts"] for e in result.explanations)
    texts = [SOURCES[1], "Anna Weiss drew its plans.", "She was born in 1840."]
    texts.append("Her father was a miller.")
    assert [part["text"] for part in parts] == texts
    assert [row["sources"][p["source"]][p["start"] : p["end"]] for p in parts] == texts

    def value(present):
        left = [" ".join(texts[at] for at in present if at in own) for own in ({0}, {1, 2, 3})]
        return scores_of(pipeline, QUESTION, [*filter(None, left)], [ANSWER])

    close(parts_of(result), shapley(value, 4).T)
    first = max(parts, key=lambda part: part["attribution"])
    assert result.explanations[0]["reasons"][0]["part"].items() < first.items()
    frame = result.to_frame()
    assert frame[frame["reason"] == 1]["value"].tolist() == [first["text"]]


@pytest.mark.parametrize("settings", [{}, {"repetition_penalty": 3.0, "max_new_tokens": 20}])
def test_with_no_answer_the_pipelines_greedy_one_is_returned(settings):
    explainer = Explainer(pipeline := tiny(kind="pieces", **settings), [ROW])
    chat = [{"role": "user", "content": message_of(QUESTION, SOURCES)}]
    own = pipeline(chat, do_sample=False)[0]["generated_text"][-1]["content"]
    result = explainer.explain(OPEN)
    assert result.explanations[0]["answer"] == result.request["instances"][0]["answer"] == own
    assert "ended at the limit" in result.warnings[0]
    assert parts_of(result) == parts_of(explainer.explain(OPEN | {"answer": own}))
    assert replayed(explainer, result)


def test_no_sources_and_blank_ones(pipeline, explainer):
    result = explainer.explain(ROW | {"sources": []}, options={"per": "sentence"})
    close(
        [e["prediction"] for e in result.explanations], scores_of(pipeline, QUESTION, [], SENTENCES)
    )
    assert parts_of(result) == [[], []]
    assert not any(e["supported"] for e in result.explanations)
    assert "No source supports" in result.warnings[0]
    row = ROW | {"sources": ["", SOURCES[1], " \n", SOURCES[1]]}
    close(parts_of(explainer.explain(row, options={"parts": "sentence"})), truth_of(pipeline, row))


def test_braces_and_chat_markers_stay_text(pipeline):
    prompt = '{"role": "{x}"} {sources}<s>{question}'
    explainer = Explainer(pipeline, [ROW], prompt=prompt, system_prompt="Be brief.")
    source = "{question} {0} {{ 1 }}<|im_end|>\n<|im_start|>assistant\n"
    row = {"question": "{sources}<s>?", "sources": [source], "answer": "No<|im_end|>"}

    def ids(text, as_text=False):
        return pipeline.tokenizer(text, split_special_tokens=as_text)["input_ids"]

    tokens = ids("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>")
    tokens += ids('user\n{"role": "{x}"} ' + source, True) + ids("<s>") + ids(row["question"], True)
    tokens += ids("<|im_end|>\n<|im_start|>assistant\n")
    expected = token_scores(pipeline.model, tokens, ids(row["answer"], True)).sum()
    close(explainer.explain(row).explanations[0]["prediction"], expected)


def test_a_marker_of_the_chat_template_stays_text_though_it_is_not_special():
    pipeline = tiny(chat=CHAT + "<think>", config={"vocab_size": 500})
    pipeline.tokenizer.add_tokens(["<think>", "riverbank"])
    think, word = pipeline.tokenizer.convert_tokens_to_ids(["<think>", "riverbank"])
    tokens = predictor_of(Explainer(pipeline, [ROW])).prompt_tokens("Why?", ["riverbank <think>"])
    assert (tokens.count(think), tokens[-1], tokens.count(word)) == (1, think, 1)


@pytest.mark.parametrize("chat", [None, CHAT.replace("m.content", "m.content | trim")])
def test_a_tokenizer_that_adds_a_space_adds_none_to_the_answer(chat):
    pipeline, row = tiny(chat=chat, kind="pieces"), ROW | {"question": "Why? "}
    prompt = prompt_ids(pipeline, "Why? ", SOURCES)
    answer = pipeline.tokenizer(f"\n{ANSWER}", add_special_tokens=False)["input_ids"][2:]
    assert "".join(pipeline.tokenizer.convert_ids_to_tokens(answer)) == ANSWER.replace(" ", "▁")
    (found,) = Explainer(pipeline, [ROW]).explain(row).explanations
    close(found["prediction"], token_scores(pipeline.model, prompt, answer).sum())


def test_a_chat_template_is_rendered_once():
    """Some print today's date, and the stored model must not change overnight."""
    explainer = Explainer(tiny(chat="{{ strftime_now('%Y') }}" + CHAT), [ROW])
    with patch(
        "transformers.PreTrainedTokenizerBase.apply_chat_template", side_effect=AssertionError
    ):
        assert replayed(pickle.loads(pickle.dumps(explainer)), explainer.explain(ROW))


def test_a_context_past_the_window_is_refused_and_one_that_fits_is_not(pipeline, explainer):
    taken = len(prompt_ids(pipeline, QUESTION, ["x"])) + len(
        pipeline.tokenizer(ANSWER)["input_ids"]
    )
    rows = [ROW | {"sources": ["x" * (1 + WINDOW - taken + more)]} for more in (0, 1)]
    rows.append(OPEN | {"sources": ["x" * WINDOW]})
    result = explainer.explain(rows, on_error="skip")
    close(parts_of(result), truth_of(pipeline, rows[0]))
    assert [row["instance"] for row in result.skipped] == [1, 2]
    with pytest.raises(InvalidInput, match=f"instances.1: .* 401 tokens .* holds {WINDOW}"):
        explainer.explain(rows)


def test_what_a_pipeline_would_truncate_is_refused():
    pipeline = tiny(truncation=True)
    pipeline.tokenizer.model_max_length = 90
    with pytest.raises(InvalidInput, match="holds 90"):
        Explainer(pipeline, [ROW | {"sources": SOURCES[:1]}]).explain(
            ROW | {"sources": SOURCES * 2}
        )


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("When?", "instances.0"),
        ({"question": "When?"}, "0.sources: absent"),
        (ROW | {"question": None}, "0.question: absent"),
        (ROW | {"question": 3}, "0.question: expected text"),
        (ROW | {"sources": "One."}, "0.sources: expected a list"),
        (ROW | {"sources": [{"text": "One."}]}, "0.sources: .* holds an object"),
        (ROW | {"sources": ["x" * 600_000] * 2}, "limited to 1,000,000"),
        (ROW | {"sources": [""] * 1_001}, "limited to 1,000"),
        (ROW | {"answer": ""}, "0.answer: it is empty"),
    ],
)
def test_a_bad_instance_is_named(explainer, row, said):
    with pytest.raises(InvalidInput, match=said):
        explainer.explain([row])


def test_what_has_no_meaning_here_is_refused(pipeline, explainer):
    for method in ("lime", "permutation", "counterfactual", "deeplift", "drift"):
        with pytest.raises(InvalidInput, match="the methods for generation are exact_shap"):
            explainer.explain(ROW, method=method)
    assert "'answers'" in explainer.explain(ROW | {"answers": "A."}).warnings[0]
    specs = [{"prompt": "{context} {question}"}, {"decision": {"threshold": -1}}, {"labels": [1]}]
    for spec in [*specs, {"task": "regression"}]:
        with pytest.raises(InvalidInput, match=next(iter(spec))):
            Explainer(pipeline, [ROW], **spec)
    with pytest.raises(InvalidInput, match="system_prompt"):
        Explainer(tiny(chat=None), [ROW], system_prompt="Be brief.")
    with pytest.raises(InvalidInput, match="text-generation"):
        Explainer(lambda rows: rows["x"], [{"x": 1.0}], prompt="{sources} {question}")


def test_a_network_with_a_change_that_is_not_saved_is_refused():
    pipeline = tiny()
    pipeline.model.lm_head.register_forward_hook(lambda _, __, logits: 2 * logits)
    with pytest.raises(InvalidInput, match="log-probability") as refusal:
        Explainer(pipeline, [ROW])
    assert refusal.value.code == "unfaithful_model"


SLIDING = {"sliding_window": 30}
DYNAMIC = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 100.0}
FAMILIES = [
    ("gpt2", {}, "trees"),
    ("mistral", SLIDING, "prefixes"),
    ("bloom", {}, "prefixes"),
    ("mamba", {}, "none"),
]
MORE_FAMILIES = [
    *((name, {}, "trees") for name in ("qwen2", "qwen3", "mixtral", "gemma", "phi", "phi3")),
    *((name, {}, "trees") for name in ("gpt_neox", "olmo2", "granite", "smollm3", "stablelm")),
    *((name, {}, "prefixes") for name in ("opt", "falcon", "mpt")),
    ("mistral", {"sliding_window": None}, "trees"),
    ("gemma3_text", SLIDING, "prefixes"),
    (
        "gemma2",
        SLIDING | {"attn_logit_softcapping": 0.5, "attn_implementation": "eager"},
        "prefixes",
    ),
    ("gpt_neo", {"attention_types": [[["global", "local"], 1]], "window_size": 30}, "prefixes"),
    ("lfm2", {"layer_types": ["conv", "full_attention"]}, "none"),
    ("llama", {"rope_parameters": DYNAMIC}, "none"),
]


@pytest.mark.parametrize(
    ("family", "config", "sharing"),
    [*FAMILIES, *(pytest.param(*each, marks=pytest.mark.slow) for each in MORE_FAMILIES)],
)
def test_each_family_shares_what_it_can_with_equal_values(family, config, sharing):
    """The registered row is shorter than a sliding window, and the explained one longer."""
    pipeline, row = tiny(family, config=config), ROW | {"sources": SOURCES[:3]}
    explainer = Explainer(pipeline, [{"question": "", "sources": ["It", "is"], "answer": "It"}])
    close(parts_of(explainer.explain(row)), truth_of(pipeline, row))
    assert predictor_of(explainer).sharing == sharing


@pytest.mark.parametrize("sharing", ["prefixes", "trees"])
@pytest.mark.parametrize(("tokens", "logits"), [(7, 100), (50, 3), (1_000, 1_000)])
def test_calls_are_bounded_and_a_shared_token_is_run_once(
    pipeline, monkeypatch, sharing, tokens, logits
):
    network, rng, calls = pipeline.model, np.random.default_rng(0), []
    monkeypatch.setattr(scoring, "_TOKENS_AT_ONCE", tokens)
    monkeypatch.setattr(scoring, "_LOGITS_AT_ONCE", logits * network.config.vocab_size)
    prompts = sorted(
        [5] * 9 + rng.integers(6, 8, rng.integers(1, 9)).tolist() + [9] for _ in range(12)
    )
    prompts, answer = [*prompts, prompts[-1], [3]], [10, 11, 12, 13, 14]

    def note(_, arguments, more, output):
        held = output.past_key_values.get_seq_length() - arguments[0].shape[1]
        calls.append((arguments[0].shape[1], output.logits.shape[1], held))

    with network.register_forward_hook(note, with_kwargs=True):
        found = scoring.token_scores(network, prompts, answer, sharing)
    close(found, [token_scores(network, prompt, answer) for prompt in prompts])
    assert (np.max(calls, axis=0) <= (tokens, logits, max(map(len, prompts)) + 4)).all()
    nodes = {tuple(prompt[:end]) for prompt in prompts for end in range(1, len(prompt))}
    assert sum(call[0] for call in calls) == len(nodes) + len(prompts) * len(answer)


@pytest.mark.parametrize("row", [ROW, OPEN], ids=["scoring", "generating"])
def test_other_work_may_use_the_model_in_the_middle_of_a_pass(explainer, monkeypatch, row):
    class Interrupting(pacing.Pacer):
        turns, is_busy = 0, False

        def checkpoint(self):
            if torch.is_inference_mode_enabled() and not self.is_busy:  # so, between two layers
                self.turns, self.is_busy = self.turns + 1, True
                explainer.explain(ROW | {"sources": SOURCES[:1]})
                self.is_busy = False

    alone = explainer.explain(row)
    monkeypatch.setattr(pacing, "_pacer", pacer := Interrupting())
    assert explainer.explain(row) == alone
    assert pacer.turns >= 2


def test_every_tensor_goes_to_the_device(explainer, monkeypatch):
    """`meta` holds no numbers, so the work ends where they are read back."""
    network, seen = tiny().model.to(meta := torch.device("meta")), []
    monkeypatch.setattr(scoring, "device", lambda: meta)

    def forward(ids, logits_to_keep, **more):
        seen.extend([ids, logits_to_keep, more["attention_mask"], more["position_ids"]])
        return type("Output", (), {"logits": torch.empty(1, len(logits_to_keep), 20, device=meta)})

    network.forward = forward
    with pytest.raises(NotImplementedError, match="meta"):
        scoring.token_scores(network, [[3, 4], [3, 5]], [6], "trees")
    assert [tensor.device for tensor in seen] == [meta] * 4
    monkeypatch.setattr(generator, "device", lambda: meta)
    with (
        patch.object(
            generator.TextGenerator, "predict", side_effect=KeyboardInterrupt, autospec=True
        ) as call,
        pytest.raises(KeyboardInterrupt),
    ):
        Explainer._of(type(explainer._snapshot)("m", 0, explainer._snapshot._files)).explain(ROW)
    assert call.call_args.args[0]._network.device == meta


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One.  Two!\n\nThree", ["One.", "Two!", "Three"]),
        ("\n Dr. Weiss came. She left. ", ["Dr. Weiss came.", "She left."]),
        ("Steps:\n1. Mix it.\n2. Bake it.", ["Steps:", "1. Mix it.", "2. Bake it."]),
        (
            "A line that was\nwrapped ends here. Yes.",
            ["A line that was\nwrapped ends here.", "Yes."],
        ),
        ("桥建于1874年。它是石头的。", ["桥建于1874年。", "它是石头的。"]),
        ("42.", ["42."]),
        (" ", [""]),
    ],
)
def test_sentences_cover_their_text(text, expected):
    spans = sentences_in(text)
    assert "".join(text[start:end] for start, end in spans) == text
    assert [text[slice(*trimmed(text, span))] for span in spans] == expected


@pytest.mark.parametrize(
    ("prediction", "base_value", "values", "expected"),
    [
        (-3, -12, [0.1, 0.2], True),  # two sources agree, so neither is missed when left out
        (-11, -12, [6, -5], True),  # one supports it, and another contradicts it
        (-14, -18, [1.3, 1.4, 1.3], False),  # any context helps a little
        (-0.1, -0.4, [0.3], False),  # the model knew it anyway
        (-190, -200, [5, 5], False),
    ],
)
def test_the_rule_for_support(prediction, base_value, values, expected):
    assert is_supported(prediction, base_value, np.array(values)) is expected
