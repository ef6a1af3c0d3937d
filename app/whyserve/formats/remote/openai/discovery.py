"""Find out, once at registration, whether a server can score an answer, and how to ask it."""

import math
import re
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import DataWarning, InvalidInput, RemoteModelError
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState
from whyserve.formats.remote.model import blaming_server
from whyserve.formats.remote.openai.completions import SCORING, Completions, readable
from whyserve.formats.remote.openai.model import LIKE_A_MARKER, RemoteGenerator
from whyserve.formats.remote.transport import CallFailed, Transport
from whyserve.formats.scores import Unusable
from whyserve.model.generation import PROBE, LanguageModel, Query, queries_in
from whyserve.model.prompt import Messages, Prompt, messages_of
from whyserve.model.remote import RemoteSpec
from whyserve.model.spec import Spec

_UNFINISHED = "The numbers are 1, 2, 3, 4, 5,"  # so that the model has a next token to give
_MOST_ROUNDING = 2.0
_OWN_MARKERS = 'Write its markers into `prompt`, and set "chat": false in the remote spec.'


def survey(
    remote: RemoteSpec, schema: Schema, sample: Floats, spec: Spec
) -> tuple[FormatState, Floats]:
    """The settings that a RemoteGenerator needs, and its scores for the sample."""
    transport = Transport(remote := _with_route(remote))
    with blaming_server(transport):
        chat = None if remote.chat is False else _chat_prompt(transport, spec)
        prompt = chat or Prompt.plain(spec)
        server = Completions(transport, has_frame=chat is not None)
        probe = prompt.text(PROBE.question, PROBE.sources) + _UNFINISHED
        dialect = {"has_frame": server.has_frame, "repeats_prompt": _check_echo(server, probe)}
        dialect["takes_lists"] = _takes_lists(server, probe)
    settings: FormatState = {
        "remote": remote.model_dump(),
        "dialect": dialect,
        "prompt": asdict(prompt),
    }
    first: FormatState = {"answers": {}, "rounding": LanguageModel.rounding}
    model = RemoteGenerator(schema, settings | first)
    queries = [PROBE, next(queries_in(sample, schema.texts))]
    settings |= {"answers": model.answers_for(sample), "rounding": _rounding(model, queries)}
    return settings, RemoteGenerator(schema, settings).predict(Batch(sample), "log_probability")


def _with_route(remote: RemoteSpec) -> RemoteSpec:
    """OpenAI's clients are given a URL that ends in /v1."""
    return remote.model_copy(
        update={"url": re.sub(r"/v1/?(?=\?|$)", "/v1/completions", remote.url)}
    )


def _chat_prompt(transport: Transport, spec: Spec) -> Prompt | None:
    """The prompt inside the chat template, which vLLM shows through its tokenizer's routes."""
    remote = transport.spec
    own = {k: v for k, v in remote.parameters.items() if k == "chat_template_kwargs"}

    def ask(route: str, field: str, **body: Any) -> Any:
        content = orjson.dumps(body | {"model": remote.model})
        with readable(f"no {field} from {route}"):
            return transport.call_beside("/v1/completions", route, content)[field]

    def tokens_of(messages: Messages) -> Any:
        return ask("/tokenize", "tokens", messages=messages, add_generation_prompt=True, **own)

    try:
        prompt = Prompt.in_chat(
            spec, lambda m: str(ask("/detokenize", "prompt", tokens=tokens_of(m)))
        )
    except (CallFailed, Unusable) as failure:
        if isinstance(failure, CallFailed) and failure.status in (
            None,
            401,
            403,
            408,
            429,
            502,
            503,
            504,
        ):
            raise
        _without_template(transport, spec, has_none="chat template" in str(failure).lower())
        return None
    theirs = tokens_of(messages_of(spec, prompt.message(PROBE.question, PROBE.sources)))
    # Decoding may put a space after each marker, where the template has none.
    tight = {
        end: re.sub(rf"({LIKE_A_MARKER.pattern}) ", r"\1", getattr(prompt, end))
        for end in ("before", "after")
    }
    for each in (prompt, replace(prompt, **tight, trims=prompt.trims)):
        text = each.text(PROBE.question, PROBE.sources)
        if ask("/tokenize", "tokens", prompt=text, add_special_tokens=False) == theirs:
            return each
    raise RemoteModelError(
        f"{transport.who} has a chat template that can't be read back as text. {_OWN_MARKERS}"
    )


def _without_template(transport: Transport, spec: Spec, *, has_none: bool) -> None:
    hidden = f"{transport.who} doesn't show the model's chat template"
    if transport.spec.chat:
        raise InvalidInput.at(["spec", "remote", "chat"], f"{hidden}. {_OWN_MARKERS}")
    if not has_none:
        message = f"{hidden}, so the prompt is sent as it is. If it has one: {_OWN_MARKERS}"
        warnings.warn(message, DataWarning, stacklevel=2)


def _check_echo(server: Completions, probe: str) -> bool:
    """Refuse a server whose echo doesn't score each token. True if it repeats the prompt's text."""
    try:
        (echo,) = server.echoes([probe])
    except CallFailed as failure:
        if failure.about_content and re.search("echo|logprobs", failure.detail):
            raise server.cannot_score() from failure
        raise
    if len(echo.tokens) < len(probe.split()) // 2 or None in echo.scores[-3:]:
        raise server.cannot_score()
    (echoed,), _ = server.complete([probe], echo=True, **SCORING)
    (alone,), _ = server.complete([probe], echo=None, **SCORING)
    with suppress(LookupError, TypeError):  # it may give no next token, or no score for that
        (token, score), (same_token, same_score) = map(_last_of, (alone, echoed))
        if token != same_token or abs(score - same_score) > _MOST_ROUNDING / 4:
            raise RemoteModelError(
                f"{server.transport.who} scores its next token otherwise with `echo` than without, "
                "so its log-probabilities are out of step with their tokens. llama-cpp-python "
                "does that unless a prompt starts with the model's start token, so begin `prompt` "
                "with it.",
                code="remote_model_cannot_score",
            )
    return str(echoed.get("text")).startswith(probe)


def _last_of(choice: dict[str, Any]) -> tuple[str, float]:
    return choice["logprobs"]["tokens"][-1], choice["logprobs"]["token_logprobs"][-1]


def _takes_lists(server: Completions, probe: str) -> bool:
    once = Transport(server.transport.spec.model_copy(update={"retries": 0}))
    prompts = [probe, probe.removesuffix(",")]
    alone = [echo.tokens for echo in server.echoes(prompts)]
    with suppress(RemoteModelError, Unusable):
        together = replace(server, transport=once, takes_lists=True).echoes(prompts)
        return [echo.tokens for echo in together] == alone
    return False


def _rounding(model: RemoteGenerator, queries: list[Query]) -> float:
    """How far a score may move with what else the server is doing, as one in 16-bit floats does.

    It is a few times what was seen, and a power of two, so that it comes out the same again.
    """
    seen = 0.0
    for query in queries:
        score = model.scorer(query, [query.answer or str(PROBE.answer)])
        choices = [query.sources, query.sources[1:], query.sources[:-1]]
        alone = np.concatenate([score([each]) for each in reversed(choices)])[::-1]
        seen = max(seen, float(np.abs(score(choices) - alone).max()))
    rounding = 2.0 ** math.ceil(math.log2(max(4 * seen, LanguageModel.rounding)))
    return min(rounding, _MOST_ROUNDING)
