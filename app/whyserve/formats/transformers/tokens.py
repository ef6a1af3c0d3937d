"""A row's texts as the tokens that its pipeline would give the network."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import transformers

from whyserve.core.cached import cached_property
from whyserve.core.errors import InvalidInput
from whyserve.formats.base import FormatState
from whyserve.formats.transformers.opening import SAFELY
from whyserve.model.media import Span

PAIR = ("text", "text_pair")  # the tokenizer's own names, which are a pair's columns
# What an owner may have set on a tokenizer, and its files may leave out.
ATTRIBUTES = ("truncation_side", "padding_side", "split_special_tokens", "model_input_names")

# Where configurations say how many positions they have.
_POSITIONS = ("max_position_embeddings", "max_seq_len")
_RESERVED_POSITIONS = 8  # at most: RoBERTa counts from past its padding id
_MOST_TOKENS = 4_096  # unless the network is made for more. Attention takes their square


class Tokenizer:
    """It truncates as the pipeline does, and further only where the network would fail."""

    def __init__(
        self,
        folder: Path,
        columns: Sequence[str],
        settings: FormatState,
        config: Any,
        run: Callable[[list[Any]], Any],
    ) -> None:
        """`run` calls the network on some tokenized rows."""
        self.names = columns if len(columns) > 1 else PAIR[:1]
        # A model's own class would build its usual steps anew, in place of the stored ones.
        kind = "PreTrainedTokenizerFast" if "tokenizer" in settings else "AutoTokenizer"
        self.own: Any = getattr(transformers, kind).from_pretrained(folder, **SAFELY)
        self._run = run
        counts = [getattr(config.get_text_config(), name, None) or 0 for name in _POSITIONS]
        self.positions: int | None = next((count for count in counts if count > 0), None)
        # A version that has no settings was always truncated.
        most = min(self.own.model_max_length, self.positions or 512)
        self.settings = settings.get("tokenizer", {"truncation": True, "max_length": most})
        for name in settings.get("tokenizer_attributes", {}).keys() & ATTRIBUTES:
            setattr(self.own, name, settings["tokenizer_attributes"][name])

    def __call__(self, texts: Sequence[str]) -> Any:
        """The network's inputs for one text or one pair, each a list with a value a token."""
        tokens = self.as_pipeline(texts)
        if self.overflows(tokens):
            strategy = self.settings.get("truncation")
            strategy = strategy if str(strategy).startswith("only_") else True
            return self.as_pipeline(texts, truncation=strategy, max_length=self._capacity)
        if (count := len(tokens["input_ids"])) > (most := max(_MOST_TOKENS, self.positions or 0)):
            raise InvalidInput(
                f"The pipeline would read all {count:,} tokens of a text, and the limit is "
                f"{most:,}. Send a shorter one, or register the pipeline with truncation=True "
                "and a max_length.",
                code="model_refused_input",
            )
        return tokens if count else self._start_token()

    def as_pipeline(self, texts: Sequence[str], **changes: Any) -> Any:
        """Each row has a call of its own, since a batch pads otherwise and keeps an empty pair."""
        given = dict(zip(self.names, texts, strict=True))
        return self.own(**given, **self.settings | changes | {"verbose": False})

    def overflows(self, tokens: Any) -> bool:
        """Whether the network has too few positions for these, so that the pipeline fails."""
        count = len(tokens["input_ids"])
        if self.positions is None or count <= self.positions - _RESERVED_POSITIONS:
            return False
        return self._capacity is not None and count > self._capacity

    def spans(self, tokens: Any) -> list[list[Span]]:
        """For each text, where each token lies in it. Any other token has an empty span."""
        places = [*zip(tokens.sequence_ids(), tokens.encodings[0].offsets, strict=True)]
        return [
            [span if of == own else (0, 0) for of, span in places]
            for own in map(PAIR.index, self.names)
        ]

    def windows(self, texts: Sequence[str]) -> list[Span]:
        tokens, windows = self(texts), []
        for name, text, spans in zip(self.names, texts, self.spans(tokens), strict=True):
            whole = self.own(text, add_special_tokens=False, verbose=False)["input_ids"]
            read = [span for span in spans if span != (0, 0)]
            if tokens.sequence_ids().count(PAIR.index(name)) >= len(whole):
                windows.append((0, len(text)))
            elif self.own.truncation_side == "left" and read:
                windows.append((read[0][0], len(text)))
            else:
                windows.append((0, read[-1][1] if read else 0))
        return windows

    def _start_token(self) -> Any:
        """No network runs on no tokens, which is all that a decoder gets for an empty text."""
        own = self.own
        token = own.bos_token or own.eos_token or own.pad_token or own.unk_token or " "
        return own(token, **self.settings | {"split_special_tokens": False})

    @cached_property
    def _capacity(self) -> int | None:
        """The most tokens that the network runs on. None if it reads past its stated positions,
        as rotary and relative ones do.
        """
        assert self.positions is not None
        text = "a " * (self.positions + 1)
        for count in range(self.positions + 1, self.positions - _RESERVED_POSITIONS, -1):
            try:
                self._run([self.own(text, truncation=True, max_length=count)])
            except (InvalidInput, IndexError, RuntimeError, ValueError):
                continue
            return count if count <= self.positions else None
        return None
