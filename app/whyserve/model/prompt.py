"""The text that a language model is given for a question and some sources."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from whyserve.core.errors import InvalidInput
from whyserve.model.spec import Spec

BETWEEN_SOURCES = "\n\n"
DEFAULT_TEMPLATE = "Context: {sources}\n\nQuestion: {question}"

Messages = list[dict[str, str]]

_FIELD = re.compile(r"\{(sources|question)\}")
_PLACEHOLDER = "WHYSERVEMESSAGE"


@dataclass(frozen=True)
class Prompt:
    """The spec's template, and the text that the model's chat template puts around it.

    A chat template is rendered once, at registration, so that one which prints today's date gives
    the same numbers tomorrow.
    """

    template: str
    before: str = ""
    after: str = ""
    trims: bool = False  # whether the chat template strips white space from the message's ends

    @classmethod
    def plain(cls, spec: Spec, before: str = "") -> Self:
        """For a model with no chat template."""
        if spec.system_prompt is not None:
            message = "the model has no chat template, so put this text in `prompt`"
            raise InvalidInput.at(["spec", "system_prompt"], message)
        return cls(spec.prompt or f"{DEFAULT_TEMPLATE}\nAnswer:\n", before)

    @classmethod
    def in_chat(cls, spec: Spec, render: Callable[[Messages], str]) -> Self:
        """`render` applies the chat template, up to where the assistant's reply starts."""
        whole, spaced = (render(messages_of(spec, t)) for t in (_PLACEHOLDER, f" {_PLACEHOLDER} "))
        if whole.count(_PLACEHOLDER) != 1:
            raise InvalidInput(
                "The chat template doesn't print a user's message once, as it was written.",
                code="unsupported_model",
            )
        before, _, after = whole.partition(_PLACEHOLDER)
        return cls(spec.prompt or DEFAULT_TEMPLATE, before, after, trims=spaced == whole)

    def message(
        self, question: str, sources: Sequence[str], escape: Callable[[str], str] = str
    ) -> str:
        """The filled template. It is filled in one pass, so braces in a text are never read."""
        given = {"question": escape(question), "sources": escape(BETWEEN_SOURCES.join(sources))}
        return _FIELD.sub(lambda field: given[field[1]], self.template)

    def text(
        self, question: str, sources: Sequence[str], escape: Callable[[str], str] = str
    ) -> str:
        """All that the model reads before its answer. `escape` is applied to the row's texts."""
        message = self.message(question, sources, escape)
        return self.before + (message.strip() if self.trims else message) + self.after

    def rewritten(self, change: Callable[[str], str]) -> Self:
        """With a change to all that its owner wrote, and to nothing that a row will bring."""
        own = {name: change(getattr(self, name)) for name in ("template", "before", "after")}
        return replace(self, **own, trims=self.trims)


def messages_of(spec: Spec, message: str) -> Messages:
    system = (
        [] if spec.system_prompt is None else [{"role": "system", "content": spec.system_prompt}]
    )
    return [*system, {"role": "user", "content": message}]
