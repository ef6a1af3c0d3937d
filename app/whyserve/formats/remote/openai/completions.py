"""Calls of /v1/completions. Prompts go as text, which every such server takes."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import orjson

from whyserve.core.errors import RemoteModelError
from whyserve.core.pacing import checkpoint
from whyserve.formats.remote.transport import CallFailed, Transport
from whyserve.formats.scores import Unusable
from whyserve.model.generation import past_the_window

_CHARACTERS_AT_ONCE = 50_000  # a reply takes about 40 bytes for each
_TOO_LONG = re.compile(r"context (length|window|size)|max(imum)?[ _]model[ _]len|too long", re.I)
_GREEDY = {"temperature": 0, "n": 1, "stream": False}
# One token is asked for, since llama-cpp-python takes 0 to mean no limit.
SCORING = {"logprobs": 1, "max_tokens": 1, "stop": None}

Choice = dict[str, Any]


class Echo(NamedTuple):
    """A prompt's tokens as the server spells them. The first has no log-probability."""

    tokens: list[str]
    scores: list[float | None]


@dataclass(frozen=True)
class Completions:
    transport: Transport
    takes_lists: bool = False  # of prompts
    has_frame: bool = False  # whether a prompt brings its own start token, in its chat template
    repeats_prompt: bool = False  # whether an echo's text starts with the prompt as it was sent

    def complete(self, prompts: list[str], **fields: Any) -> tuple[list[Choice], dict[str, int]]:
        """A choice for each prompt, and the reply's counts of tokens."""
        spec, own = self.transport.spec, {"add_special_tokens": False} if self.has_frame else {}
        body = spec.parameters | own | _GREEDY | fields | {"model": spec.model}
        body = {name: value for name, value in body.items() if value is not None}
        try:
            reply = self.transport.post(
                orjson.dumps(body | {"prompt": prompts if len(prompts) > 1 else prompts[0]})
            )
        except CallFailed as failure:
            if failure.about_content and _TOO_LONG.search(failure.detail):
                raise past_the_window(failure.detail.removesuffix(".")) from None
            raise
        with readable("no completion for each prompt"):
            choices = {choice.get("index", 0): choice for choice in reply["choices"]}
            return [choices[at] for at in range(len(prompts))], reply.get("usage") or {}

    def echoes(self, prompts: Iterable[str]) -> Iterator[Echo]:
        """In order. Only a few calls' prompts and replies are held at a time."""
        # One that takes no lists scores one prompt at a time, and those that wait would time out.
        calls, at_once = (
            self._calls(prompts),
            self.transport.spec.concurrency if self.takes_lists else 1,
        )
        with ThreadPoolExecutor(at_once) as pool:
            while some := list(islice(calls, at_once)):
                for echoes in pool.map(self._echo, some):
                    yield from echoes
                checkpoint()

    def _calls(self, prompts: Iterable[str]) -> Iterator[list[str]]:
        most, call, size = self.transport.spec.batch_size if self.takes_lists else 1, list[str](), 0
        for prompt in prompts:
            if call and (len(call) == most or size + len(prompt) > _CHARACTERS_AT_ONCE):
                yield call
                call, size = [], 0
            call.append(prompt)
            size += len(prompt)
        if call:
            yield call

    def _echo(self, prompts: list[str]) -> list[Echo]:
        (choices, usage), echoes = self.complete(prompts, echo=True, **SCORING), []
        for prompt, choice in zip(prompts, choices, strict=True):
            try:
                tokens, scores = (choice["logprobs"][name] for name in ("tokens", "token_logprobs"))
                count = len(tokens) - usage.get("completion_tokens", len(prompts)) // len(prompts)
                if count < 1 or len(scores) != len(tokens):
                    raise self.cannot_score()
            except (LookupError, TypeError, AttributeError):
                raise self.cannot_score() from None
            if self.repeats_prompt and not str(choice.get("text")).startswith(prompt):
                raise past_the_window(f"{self.transport.who} read only a part of them")
            echoes.append(Echo(tokens[:count], scores[:count]))
        return echoes

    def cannot_score(self) -> RemoteModelError:
        return RemoteModelError(
            f"{self.transport.who} gives no log-probabilities for the tokens of a prompt, so it "
            "can't score a given answer. vLLM and llama-cpp-python do, with `echo` and `logprobs`. "
            "llama.cpp's own server, Ollama and OpenAI's chat models don't.",
            code="remote_model_cannot_score",
        )


@contextmanager
def readable(fault: str) -> Iterator[None]:
    """While a reply's JSON is read, which may have any form."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Unusable(fault) from None
