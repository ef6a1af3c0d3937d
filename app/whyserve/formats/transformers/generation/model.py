"""A stored causal language model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.pacing import checkpoint
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState
from whyserve.formats.torch.device import device
from whyserve.formats.torch.ids import blaming_device
from whyserve.formats.transformers.generation.scoring import Sharing, token_scores
from whyserve.formats.transformers.generation.tokens import PromptTokenizer
from whyserve.formats.transformers.opening import SAFELY, open_network, quietly
from whyserve.model.generation import (
    USUAL_ANSWER_TOKENS,
    Generated,
    LanguageModel,
    Query,
    Scorer,
    past_the_window,
)
from whyserve.model.prompt import Prompt

# The settings of `generate` that shape a greedy answer. No other is read from a stored version.
DECODING = (
    *("max_new_tokens", "max_length", "min_new_tokens", "min_length", "eos_token_id"),
    *("stop_strings", "repetition_penalty", "no_repeat_ngram_size", "bad_words_ids"),
    *("suppress_tokens", "begin_suppress_tokens", "sequence_bias", "forced_eos_token_id"),
    "exponential_decay_length_penalty",
)


class TextGenerator(LanguageModel):
    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        super().__init__(schema, settings["answers"])
        with quietly():
            self._network = network = open_network(folder, "CausalLM").to(device())
            if settings["eager_attention"]:  # the quicker kind leaves out Gemma's soft cap
                network.set_attn_implementation("eager")
            self._decoder = transformers.PreTrainedTokenizerFast.from_pretrained(folder, **SAFELY)
        self._decoding = {k: v for k, v in settings["decoding"].items() if k in DECODING}
        network.generation_config = transformers.GenerationConfig()
        self._window: int = settings["window"]
        self.sharing: Sharing = settings["sharing"]
        self._tokenizer = PromptTokenizer(
            folder / "tokenizer.json",
            Prompt(**settings["prompt"]),
            settings["markers"],
            settings["adds_special_tokens"],
        )
        # One pass can take seconds, so other work gets its turn between the layers.
        for layers in network.modules():
            for layer in layers if isinstance(layers, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(lambda *_: checkpoint())

    def prompt_tokens(self, question: str, sources: Sequence[str]) -> list[int]:
        start = self._decoder.bos_token_id or self._decoder.eos_token_id or 0
        return self._known(self._tokenizer.prompt(question, sources) or [start])

    def answer_tokens(self, query: Query, pieces: Sequence[str]) -> tuple[list[int], Any]:
        """The answer's tokens, and the piece that each belongs to."""
        tokens, owners = self._tokenizer.answer(query.question, query.sources, pieces)
        if not tokens:
            raise InvalidInput("The answer has no tokens to score.", code="model_refused_input")
        return self._known(tokens), owners

    def generate(self, query: Query) -> Generated:
        prompt, decoding = self.prompt_tokens(query.question, query.sources), dict(self._decoding)
        self._check_fits(len(prompt), 1)
        total = decoding.pop("max_length", None) or len(prompt) + USUAL_ANSWER_TOKENS
        most = decoding.pop("max_new_tokens", None) or max(total - len(prompt), 1)
        most = min(most, self._window - len(prompt))
        ends = np.ravel(decoding.get("eos_token_id", ())).tolist()
        ids = torch.tensor([prompt], device=device())
        with torch.inference_mode(), blaming_device(device()):
            tokens = self._network.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                do_sample=False,
                max_new_tokens=most,
                pad_token_id=ends[0] if ends else None,
                tokenizer=self._decoder,
                **decoding,
            )[0, len(prompt) :].tolist()
        text = self._decoder.decode(tokens, skip_special_tokens=True)
        return Generated(text, len(tokens) == most and tokens[-1] not in ends)

    def scorer(self, query: Query, pieces: Sequence[str]) -> Scorer:
        answer, owners = self.answer_tokens(query, pieces)

        def prompt_of(sources: Sequence[str]) -> list[int]:
            tokens = self.prompt_tokens(query.question, sources)
            self._check_fits(len(tokens), len(answer))
            return tokens

        def score(choices: Iterable[Sequence[str]]) -> Floats:
            each = token_scores(self._network, map(prompt_of, choices), answer, self.sharing)
            return np.array([np.bincount(owners, scores, len(pieces)) for scores in each])

        prompt_of(query.sources)
        return score

    def _check_fits(self, prompt: int, answer: int) -> None:
        if prompt + answer > self._window:
            raise past_the_window(
                f"they take {prompt + answer:,} tokens or more, and it holds {self._window:,}"
            )

    def _known(self, tokens: list[int]) -> list[int]:
        """On a GPU, an id past the table of embeddings would ruin the process."""
        if max(tokens) >= self._network.get_input_embeddings().num_embeddings:
            raise InvalidInput(
                "A text holds a token that the tokenizer has, and the network doesn't.",
                code="model_refused_input",
            )
        return tokens
