"""Prompts and answers as tokens. A chat marker counts only where the model's owner wrote it."""

import json
import os
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from tokenizers import AddedToken, Tokenizer

from whyserve.core.arrays import Ints
from whyserve.model.prompt import Prompt


class PromptTokenizer:
    """Its tokenizer reads no marker by its own spelling, but each by a random name, which only the
    owner's part of the prompt is given. So the whole prompt is still tokenized in one piece.
    """

    def __init__(
        self, file: Path, prompt: Prompt, markers: Sequence[str], adds_special: bool
    ) -> None:
        """`adds_special` says whether the tokenizer puts its own tokens around a prompt."""
        saved, secret = json.loads(file.read_bytes()), os.urandom(16).hex()
        own = [token for token in saved["added_tokens"] if token["content"] in markers]
        for token in saved["added_tokens"]:
            token["special"] = token["content"] in markers
        self._tokenizer = Tokenizer.from_str(
            json.dumps(saved | {"truncation": None, "padding": None})
        )
        self._tokenizer.encode_special_tokens = True
        names = {token["content"]: f"<{secret}{token['id']}>" for token in own}
        flags = ("lstrip", "rstrip", "normalized")
        self._tokenizer.add_tokens(
            [AddedToken(names[t["content"]], **{flag: t[flag] for flag in flags}) for t in own]
        )
        self._real_ids = {self._tokenizer.token_to_id(names[t["content"]]): t["id"] for t in own}
        self._markers = {token["id"]: token["content"] for token in own}
        spelled = re.compile("|".join(map(re.escape, sorted(names, key=len)[::-1])) or "(?!)")
        self._prompt = prompt.rewritten(lambda text: spelled.sub(lambda m: names[m[0]], text))
        self._adds_special = adds_special

    def prompt(self, question: str, sources: Sequence[str]) -> list[int]:
        return self._encode(self._prompt.text(question, sources), self._adds_special)[0]

    def answer(
        self, question: str, sources: Sequence[str], pieces: Sequence[str]
    ) -> tuple[list[int], Ints]:
        """The answer's tokens, and the piece that each ends in."""
        before, answer = self._prompt.text(question, sources), "".join(pieces)
        ids, ends = self._encode(answer)
        # Alone, a SentencePiece tokenizer would start it with a space that isn't there.
        if before[-1:].isspace() or answer[0].isspace():
            first, (joint, joint_ends) = self._encode(before)[0], self._encode(before + answer)
            if joint[: len(first)] == first:
                ids, ends = joint[len(first) :], [e - len(before) for e in joint_ends[len(first) :]]
        return ids, np.searchsorted([*accumulate(map(len, pieces[:-1]))], ends)

    def _encode(self, text: str, adds_special: bool = False) -> tuple[list[int], list[int]]:
        """The ids, and where in the text each ends."""
        encoding = self._tokenizer.encode(text, add_special_tokens=adds_special)
        ids, ends = list[int](), list[int]()
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            own = [self._real_ids.get(token, token)]
            # A vocabulary of whole words has the marker too, so there it is spelled out.
            if (marker := self._markers.get(token)) and marker[1:] and marker in text[start:end]:
                own = [each for letter in marker for each in self._encode(letter)[0]]
            ids += own
            ends += [end] * len(own)
        return ids, ends
