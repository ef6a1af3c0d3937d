"""A stored transformer of text."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from whyserve.core.arrays import Floats, chunks
from whyserve.core.batch import Batch
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.scores import ScoreMeaning
from whyserve.formats.torch.device import device, rows_at_once
from whyserve.formats.torch.ids import call_checked
from whyserve.formats.torch.modules import converted
from whyserve.formats.transformers.opening import SAFELY, open_network, quietly
from whyserve.model.media import Embedded, MediaProfile
from whyserve.model.predictor import Predictor

_TOKENS_AT_ONCE = 1_024  # on a CPU
_BYTES_PER_TOKEN = 2**15  # of the largest tensor, for a GPU
_USUAL_WINDOW = 512


class TextTransformer(Predictor):
    """A predictor of texts, which is also the `Words` that gives their window and embeddings."""

    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        self._scale = scale = ScoreMeaning.from_json(settings["scale"])
        super().__init__(schema, scale.task, scale.outputs, scale.units, scale.classes)
        with quietly():
            self._network = open_network(folder, is_image=False).to(device())
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)
        positions = getattr(self._network.config, "max_position_embeddings", None) or _USUAL_WINDOW
        self.most_tokens = min(self._tokenizer.model_max_length, positions)
        self.mask_token: str | None = self._tokenizer.mask_token
        self.media, self.words = MediaProfile(True, None, self.mask_token is not None), self

    def predict(self, batch: Batch, units: Units) -> Floats:
        schema = self.schema.with_texts(batch.texts)
        texts = [
            text or "" for text in schema.columns[0].display_all(batch.values[:, 0], schema.texts)
        ]
        return self._scale.convert(self.logits_of(texts), units)

    def logits_of(self, texts: list[str]) -> Floats:
        """Shape (texts, labels). Texts of one length go together, so that none is padded."""
        tokens, logits = (
            self._tokens(texts),
            np.empty((len(texts), self._network.config.num_labels)),
        )
        lengths = np.array([len(ids) for ids in tokens["input_ids"]])
        for length in np.unique(lengths).tolist():
            alike = np.flatnonzero(lengths == length)
            most = rows_at_once(_TOKENS_AT_ONCE, _BYTES_PER_TOKEN) // max(length, 1)
            # Without a padding token, a decoder takes one text at a time.
            step = max(1, most * (self._network.config.pad_token_id is not None))
            for part in chunks(len(alike), step):
                inputs = {
                    k: torch.tensor([v[at] for at in alike[part]], device=device())
                    for k, v in tokens.items()
                }
                with torch.inference_mode():
                    logits[alike[part]] = (
                        call_checked(device(), self._network, **inputs).logits.cpu().numpy()
                    )
        return logits

    def window(self, text: str) -> int:
        found = self._tokens([text], return_offsets_mapping=True)
        if (
            len(found["input_ids"][0]) < self.most_tokens
            or self._tokenizer.truncation_side == "left"
        ):
            return len(text)
        return int(max(end for _, end in found["offset_mapping"][0]))

    def embed(self, text: str) -> Embedded:
        found = dict(self._tokens([text], return_offsets_mapping=True, return_tensors="pt"))
        spans = [(start, end) for start, end in found.pop("offset_mapping")[0].tolist()]
        ids, table = found.pop("input_ids")[0].to(device()), self._network.get_input_embeddings()
        own, mask = table(ids), self._tokenizer.mask_token_id
        absent = (
            torch.zeros_like(own)
            if mask is None
            else call_checked(device(), table, torch.full_like(ids, mask))
        )

        def forward(batch: torch.Tensor, units: Units) -> torch.Tensor:
            others = {name: value.to(device()) for name, value in found.items()}
            parts = batch.split(len(batch) if self._network.config.pad_token_id is not None else 1)
            logits = [
                self._network(
                    inputs_embeds=part, **{k: v.expand(len(part), -1) for k, v in others.items()}
                ).logits
                for part in parts
            ]
            return converted(self._scale, torch.cat(logits), units)

        return Embedded(own, absent, spans, forward)

    def _tokens(self, texts: list[str], **more: Any) -> Any:
        return self._tokenizer(texts, truncation=True, max_length=self.most_tokens, **more)
