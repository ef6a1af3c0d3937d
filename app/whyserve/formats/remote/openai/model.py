"""Score and write answers on a server, which alone has the tokenizer."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState
from whyserve.formats.remote.model import blaming_server
from whyserve.formats.remote.openai.completions import SCORING, Completions, readable
from whyserve.formats.remote.transport import Transport
from whyserve.formats.scores import Unusable
from whyserve.model.generation import (
    USUAL_ANSWER_TOKENS,
    Generated,
    LanguageModel,
    Query,
    Scorer,
    shared_length,
)
from whyserve.model.prompt import BETWEEN_SOURCES, Prompt
from whyserve.model.remote import RemoteSpec

LIKE_A_MARKER = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Za-z_]{2,40}\]")

_ZERO_WIDTH_SPACE = "\u200b"
_MOST_ASKED_ABOUT = 64  # any others in one row are taken to be markers
_WINDOW = re.compile(r"maximum context length is (\d+)")
_NOTICEABLE = 0.01


class RemoteGenerator(LanguageModel):
    def __init__(self, schema: Schema, settings: FormatState) -> None:
        super().__init__(schema, settings["answers"])
        self._transport = Transport(RemoteSpec(**settings["remote"]))
        self._server = Completions(self._transport, **settings["dialect"])
        self._prompt, self.rounding = Prompt(**settings["prompt"]), settings["rounding"]
        if self.rounding > _NOTICEABLE:
            self.notices = (
                f"The server's log-probabilities may vary by {self.rounding:.2g} from call to "
                "call, so no attribution is more precise than that.",
            )

    def generate(self, query: Query) -> Generated:
        most: Any = self._transport.spec.parameters.get("max_tokens") or USUAL_ANSWER_TOKENS
        with blaming_server(self._transport):
            prompt = self._prompt.text(query.question, query.sources, self._escaping(query, []))
            try:
                (choice,), _ = self._server.complete([prompt], max_tokens=most, echo=None)
            except InvalidInput as error:  # vLLM wants room for the longest answer
                if not (window := _WINDOW.search(error.detail)):
                    raise
                taken = self._server.complete([prompt], **SCORING)[1].get("prompt_tokens")
                if not taken or (room := int(window[1]) - taken - 1) < 1:
                    raise
                (choice,), _ = self._server.complete([prompt], max_tokens=room, echo=None)
            with readable("a completion that has no text"):
                return Generated("" + choice["text"], choice.get("finish_reason") == "length")

    def scorer(self, query: Query, pieces: Sequence[str]) -> Scorer:
        """Servers' offsets go wrong at special tokens and parts of letters, so the answer's tokens
        are found by where the echoes of its beginnings part from that of the whole.
        """
        with blaming_server(self._transport):
            escape = self._escaping(query, pieces)
            *beginnings, answer = accumulate(map(escape, pieces), initial="")
            short = self._prompt.text(query.question, query.sources[-1:], escape)
            *echoes, whole = self._server.echoes(short + text for text in (*beginnings, answer))
        first, *cuts = (shared_length(echo.tokens, whole.tokens) for echo in echoes)
        if not (tokens := whole.tokens[first:]):
            raise InvalidInput("The answer has no tokens to score.", code="model_refused_input")
        owners = np.searchsorted(cuts, np.arange(first, len(whole.tokens)), side="right")

        def score(choices: Iterable[Sequence[str]]) -> Floats:
            texts = (self._prompt.text(query.question, each, escape) + answer for each in choices)
            found = []
            with blaming_server(self._transport):
                for echo in self._server.echoes(texts):
                    if echo.tokens[-len(tokens) :] != tokens:
                        raise _moved_boundary()
                    with readable("log-probabilities that are no numbers"):
                        scores = np.array(echo.scores[-len(tokens) :], dtype=np.float64)
                    if not np.isfinite(scores).all():
                        raise Unusable("NaN, null or infinity in place of log-probabilities")
                    found.append(np.bincount(owners, scores, len(pieces)))
            return np.array(found)

        return score

    def _escaping(self, query: Query, pieces: Sequence[str]) -> Callable[[str], str]:
        """A server reads a chat marker wherever it stands. So in a row's texts, whatever looks like
        one and is one token to the server is broken by a space of no width.
        """
        texts = BETWEEN_SOURCES.join([query.question, *query.sources, *pieces])
        if not (asked := [*dict.fromkeys(LIKE_A_MARKER.findall(texts))][:_MOST_ASKED_ABOUT]):
            return str
        bare, *echoes = self._server.echoes(f"a b{text}" for text in ("", *asked))
        pairs = zip(asked, echoes, strict=True)
        plain = {text for text, echo in pairs if len(echo.tokens) > len(bare.tokens) + 1}

        def broken(found: re.Match[str]) -> str:
            text = found[0]
            return text if text in plain else text[0] + _ZERO_WIDTH_SPACE + text[1:]

        return lambda text: LIKE_A_MARKER.sub(broken, text)


def _moved_boundary() -> InvalidInput:
    return InvalidInput(
        "The server cuts the answer into other tokens after other sources, so its scores can't be "
        "compared. Register it with a prompt that doesn't end in {sources}.",
        code="model_refused_input",
    )
