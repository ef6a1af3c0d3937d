"""The log-probability of one answer after many prompts, which share the work on their prefixes."""

import inspect
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import torch
from transformers import DynamicCache

from whyserve.core.arrays import Floats
from whyserve.formats.torch.device import device, rows_at_once
from whyserve.formats.torch.ids import blaming_device
from whyserve.model.generation import shared_length

# none      Each sequence is one plain call.
# prefixes  One sequence's keys and values are kept, as far as the next begins with the same tokens.
# trees     Also, the ends of several sequences go into one call, each masked from the others.
Sharing = Literal["none", "prefixes", "trees"]

_TOKENS_AT_ONCE = 384  # on a CPU
_BYTES_PER_TOKEN = 2**19  # of the largest tensor, for a GPU
_LOGITS_AT_ONCE = 2**23  # numbers, on a CPU


def token_scores(
    network: Any, prompts: Iterable[list[int]], answer: list[int], sharing: Sharing
) -> Floats:
    """The log-probability of each of the answer's tokens, shape (prompts, tokens)."""
    with torch.inference_mode(), blaming_device(device()):
        if sharing == "none":
            found = [
                _scores(network, prompt + answer[:-1], [*range(-len(answer), 0)], answer)
                for prompt in prompts
            ]
        else:
            tree = _Tree(network, branches=sharing == "trees")
            for prompt in prompts:
                tree.add(prompt, answer)
            found = tree.finish()
    return np.concatenate(found).reshape(-1, len(answer))


class _Tree:
    """Sequences as a tree of tokens, which is run a call at a time. Between calls the cache holds
    the latest sequence alone, so memory doesn't grow with their number.
    """

    def __init__(self, network: Any, *, branches: bool) -> None:
        vocabulary = network.get_input_embeddings().num_embeddings
        self._most_tokens = rows_at_once(_TOKENS_AT_ONCE, _BYTES_PER_TOKEN)
        self._most_logits = rows_at_once(max(1, _LOGITS_AT_ONCE // vocabulary), 4 * vocabulary)
        self._network, self._branches, self._cache = network, branches, DynamicCache()
        self._latest: list[int] = []
        # A slot is a token's place in the cache, or will be after the next call.
        self._cached, self._path = 0, list[int]()  # the latest sequence's slots
        self._tokens: list[int] = []  # those of the next call
        self._spans: list[tuple[list[int], int]] = []  # of each run of them: its path, and length
        self._asked: dict[int, int] = {}  # by a token's place in the call, the one that follows it
        self._found: list[Floats] = []

    def add(self, prompt: list[int], answer: list[int]) -> None:
        tokens, first = prompt + answer[:-1], len(prompt) - 1  # `first` predicts the answer's first
        if not self._branches:
            self._run()
        start = shared_length(self._latest, prompt[:-1])
        self._latest, self._path = tokens, self._path[:start]
        while start < len(tokens):
            if not self._tokens:
                self._keep_path()
            used, room = len(self._tokens), self._most_logits - len(self._asked)
            stop = min(len(tokens), start + self._most_tokens - used, max(start, first) + room)
            self._path = [
                *self._path,
                *range(self._cached + used, self._cached + used + stop - start),
            ]
            self._spans.append((self._path, stop - start))
            self._tokens += tokens[start:stop]
            self._asked |= {
                used + at - start: answer[at - first] for at in range(max(start, first), stop)
            }
            if len(self._tokens) == self._most_tokens or len(self._asked) == self._most_logits:
                self._run()
            start = stop

    def finish(self) -> list[Floats]:
        self._run()
        return self._found

    def _keep_path(self) -> None:
        if len(self._path) < self._cached:
            slots = torch.tensor(self._path, dtype=torch.long, device=device())
            layer: Any
            for layer in self._cache.layers:
                if layer.is_initialized:  # some layers use the keys of others
                    layer.keys, layer.values = layer.keys[:, :, slots], layer.values[:, :, slots]
        self._cached = len(self._path)
        self._path = [*range(self._cached)]

    def _run(self) -> None:
        if not self._tokens:
            return
        places = [at - len(self._tokens) for at in self._asked]
        more = self._masking() if len(self._spans) > 1 else {}
        self._found.append(
            _scores(
                self._network, self._tokens, places, [*self._asked.values()], self._cache, **more
            )
        )
        self._cached += len(self._tokens)
        self._tokens, self._spans, self._asked = [], [], {}

    def _masking(self) -> dict[str, torch.Tensor]:
        """Each token sees the earlier ones of its own sequence, and has its position in that."""
        hidden = torch.finfo(torch.float32).min
        mask = torch.full((len(self._tokens), self._cached + len(self._tokens)), hidden)
        positions: list[int] = []
        for path, length in self._spans:
            earlier, row = len(path) - length, len(positions)
            mask[row : row + length, path] = torch.full((length, len(path)), hidden).triu(
                earlier + 1
            )
            positions += range(earlier, len(path))
        return {
            "attention_mask": mask[None, None].to(device()),
            "position_ids": torch.tensor([positions], device=device()),
        }


def _scores(
    network: Any,
    tokens: list[int],
    places: list[int],
    wanted: list[int],
    cache: Any = None,
    **more: Any,
) -> Floats:
    """The log-probabilities of the `wanted` tokens after these places, counted from the end."""
    takes = inspect.signature(network.forward).parameters
    if cache is not None:  # transformers is renaming this argument
        more["cache" if "cache" in takes else "past_key_values"] = cache
    chosen = torch.tensor(places, dtype=torch.long, device=device())
    if "logits_to_keep" in takes:
        more["logits_to_keep"] = chosen
    ids = torch.tensor([tokens], device=device())
    logits = network(ids, use_cache=cache is not None, **more).logits[0]
    logits = logits if "logits_to_keep" in takes else logits[chosen]
    scores = logits[range(len(wanted)), wanted] - logits.logsumexp(dim=1)
    return np.asarray(scores.cpu().numpy(), dtype=np.float64)
