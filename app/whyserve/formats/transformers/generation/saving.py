"""Store a text-generation pipeline, and hold what was stored to the pipeline's own call."""

import copy
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState
from whyserve.formats.transformers.generation.model import DECODING, TextGenerator
from whyserve.formats.transformers.generation.scoring import Sharing
from whyserve.formats.transformers.opening import quietly
from whyserve.formats.transformers.saving import check_unmodified
from whyserve.model.generation import PROBE, Query, queries_in
from whyserve.model.prompt import Messages, Prompt, messages_of
from whyserve.model.spec import Spec

_POSITIONS = ("max_position_embeddings", "max_seq_len")
_UNSTATED_WINDOW = 32_768
_TOLERANCE = {2: 0.25, 4: 1e-3, 8: 1e-3}  # for each token, by the bytes of a weight
# What a pipeline passes to `generate` that changes no greedy answer, beside its configuration.
_HARMLESS = {"attention_mask", "tokenizer", "assistant_model", "assistant_tokenizer"}
# A mask of ours replaces a network's own, and a short probe can't show that it had no window.
_FULL_ATTENTION = {"llama", "mistral", "mixtral", "qwen2", "qwen3", "gemma", "phi", "phi3"}
_FULL_ATTENTION |= {"gpt2", "gpt_neox", "olmo2", "granite", "smollm3", "stablelm"}
_WAY_OUT = "Serve it with vLLM, and register that server."


class _Call(Exception):
    """Carries the arguments of `generate` out of the pipeline."""


def save(pipeline: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec) -> FormatState:
    check_unmodified(pipeline, transformers.TextGenerationPipeline, _WAY_OUT)
    tokenizer, prompt = pipeline.tokenizer, _prompt_of(pipeline, spec)
    with quietly():
        pipeline.model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        settings = {
            "prompt": asdict(prompt),
            "markers": _markers(tokenizer),
            "adds_special_tokens": not tokenizer.chat_template
            and pipeline._preprocess_params.get("add_special_tokens") is not False,
            "decoding": _decoding(pipeline, _call_of(pipeline, spec, "Why?")),
            "window": _window(pipeline),
            "eager_attention": pipeline.model.config._attn_implementation == "eager",
            "sharing": "none",
            "answers": {},
        }
        stored = TextGenerator(folder, schema, settings)
        queries = [*queries_in(sample, schema.texts), PROBE]
        # A row that spells out a marker is meant to differ from the pipeline's reading of it.
        plain = [q for q in queries if not any(marker in repr(q) for marker in settings["markers"])]
        for query in plain:
            _check_tokens(pipeline, spec, prompt, stored, query)
        _check_scores(pipeline, stored, plain[0])
        settings["sharing"] = _best_sharing(
            pipeline.model.config.get_text_config(), stored, plain[0]
        )
        settings["answers"] = stored.answers_for(sample)
    return settings


def _prompt_of(pipeline: Any, spec: Spec) -> Prompt:
    own = pipeline._preprocess_params
    if not pipeline.tokenizer.chat_template:
        return Prompt.plain(spec, own.get("prefix") or "")

    def render(messages: Messages) -> str:
        given = {name: own.get(name) for name in ("tools", "documents")}
        given |= own.get("tokenizer_encode_kwargs") or {}
        return pipeline.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, **given
        )

    return Prompt.in_chat(spec, render)


def _markers(tokenizer: Any) -> list[str]:
    """The special tokens, and the added ones that the chat template writes, such as `<think>`."""
    template, special = str(tokenizer.chat_template or ""), {*tokenizer.all_special_tokens}
    return sorted(
        text
        for token in tokenizer.added_tokens_decoder.values()
        if (text := token.content).strip()
        and (token.special or text in special or text in template)
    )


def _call_of(pipeline: Any, spec: Spec, message: str) -> dict[str, Any]:
    """What the pipeline gives to `generate`, when it is called as its owner calls it."""

    def generate(**arguments: Any) -> None:
        raise _Call(arguments)

    spy = copy.copy(pipeline)
    spy.model = copy.copy(pipeline.model)
    spy.model.generate = generate
    try:
        spy(messages_of(spec, message) if pipeline.tokenizer.chat_template else message)
    except _Call as call:
        return dict(call.args[0])
    raise InvalidInput("The pipeline never calls its model.", code="unsupported_model")


def _decoding(pipeline: Any, call: dict[str, Any]) -> dict[str, Any]:
    configs = [pipeline.model.generation_config, call.pop("generation_config", None)]
    known = {"input_ids", *_HARMLESS, *vars(transformers.GenerationConfig())}
    for name in sorted(call.keys() - known):
        raise InvalidInput(
            f"The pipeline's setting {name} can't be carried over. Build it without that, and "
            "send each answer with its question.",
            code="unsupported_model",
        )
    layers = [*(vars(config) for config in configs if config), call]
    found = {k: own[k] for own in layers for k in DECODING if own.get(k) is not None}
    return dict(json.loads(json.dumps(found)))


def _window(pipeline: Any) -> int:
    """The most tokens that the network is made for, or that the pipeline would let it read."""
    config, own = pipeline.model.config.get_text_config(), pipeline._preprocess_params
    own = own | (own.get("tokenizer_encode_kwargs") or {})
    limits = [getattr(config, name) for name in _POSITIONS if (getattr(config, name, 0) or 0) > 0]
    if own.get("truncation") or own.get("handle_long_generation") or not limits:
        stated = own.get("max_length") or pipeline.tokenizer.model_max_length
        limits += [stated] * (stated < 10**9)  # a tokenizer with no limit gives a huge one
    return int(min(limits, default=_UNSTATED_WINDOW))


def _check_tokens(
    pipeline: Any, spec: Spec, prompt: Prompt, stored: TextGenerator, query: Query
) -> None:
    ours = stored.prompt_tokens(query.question, query.sources)
    if len(ours) >= _window(pipeline):  # it is refused when it is scored
        return
    call = _call_of(pipeline, spec, prompt.message(query.question, query.sources))
    if call["input_ids"] is not None and call["input_ids"][0].tolist() != ours:
        raise _unfaithful("is given other tokens than the pipeline gives it")


def _check_scores(pipeline: Any, stored: TextGenerator, query: Query) -> None:
    """Against the owner's network. It is only called on what ours has taken."""
    network, pieces = pipeline.model, [query.answer or "It is."]
    ours = stored.scorer(query, pieces)([query.sources]).item()
    answer = stored.answer_tokens(query, pieces)[0]
    ids = torch.tensor([stored.prompt_tokens(query.question, query.sources) + answer])
    with torch.inference_mode():
        logits = network(ids.to(network.device), use_cache=False).logits[0, -len(answer) - 1 : -1]
    theirs = logits.float().log_softmax(dim=1).cpu()[range(len(answer)), answer].sum().item()
    if not abs(ours - theirs) <= _TOLERANCE.get(network.dtype.itemsize, 0.25) * len(answer):
        raise _unfaithful(f"gives an answer the log-probability {ours:.5g}, and not {theirs:.5g}")


def _best_sharing(config: Any, stored: TextGenerator, query: Query) -> Sharing:
    """The most that changes no score. A recurrent layer, for one, has no keys to share."""
    rope = str(getattr(config, "rope_parameters", ""))
    if "dynamic" in rope or "longrope" in rope:  # a prefix's keys depend on the whole length
        return "none"
    score = stored.scorer(query, [query.answer or "It is."])
    choices = [query.sources, query.sources[:-1], query.sources[1:], []]
    plain, has_window = score(choices), getattr(config, "sliding_window", None)
    takes_masks = config.model_type in _FULL_ATTENTION and not has_window
    kinds: list[Sharing] = ["trees", "prefixes"]
    for stored.sharing in kinds if takes_masks else kinds[1:]:
        with suppress(AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            if np.allclose(score(choices), plain, 1e-5, stored.rounding):
                return stored.sharing
    stored.sharing = "none"
    return stored.sharing


def _unfaithful(difference: str) -> InvalidInput:
    return InvalidInput(
        f"Once stored, the model {difference}. Its network or tokenizer has a change that "
        "save_pretrained leaves out, or the pipeline pads its input.",
        code="unfaithful_model",
    )
