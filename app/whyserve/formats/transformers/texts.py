"""A stored transformer of texts, or of pairs of them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from whyserve.core.arrays import Floats, chunks
from whyserve.core.batch import Batch
from whyserve.core.errors import describe_exception
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.scores import ScoreMeaning
from whyserve.formats.torch.device import device, rows_at_once
from whyserve.formats.torch.ids import call_checked
from whyserve.formats.torch.modules import converted
from whyserve.formats.transformers.opening import open_network, quietly
from whyserve.formats.transformers.tokens import Tokenizer
from whyserve.model.media import Embedded, MediaProfile, Span
from whyserve.model.predictor import Predictor

_TOKENS_AT_ONCE = 1_024  # on a CPU
_BYTES_PER_TOKEN = 2**15  # of the largest tensor, for a GPU


class TextTransformer(Predictor):
    """A predictor of texts, which is also the `Words` that gives their windows and embeddings."""

    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        self._scale = scale = ScoreMeaning.from_json(settings["scale"])
        super().__init__(schema, scale.task, scale.outputs, scale.units, scale.classes)
        with quietly():
            self._network = network = open_network(folder, "SequenceClassification").to(device())
            if settings.get("eager_attention"):  # the quicker kind leaves out Gemma's soft cap
                network.set_attn_implementation("eager")
            self.tokenizer = Tokenizer(folder, schema.names, settings, network.config, self._logits)
        own = self.tokenizer.own
        self._config = network.config.get_text_config()
        self._config.use_cache = False  # as the pipeline asks
        self.mask_token: str | None = own.mask_token
        added = [token.content for token in own.added_tokens_decoder.values() if token.special]
        self.special_tokens: Sequence[str] = [*{*own.all_special_tokens, *added}]
        self.media = MediaProfile(True, settings.get("no_gradients"), self.mask_token is not None)
        self.words = self

    def predict(self, batch: Batch, units: Units) -> Floats:
        return self._scale.convert(self.logits_of(self.texts_in(batch)), units)

    def texts_in(self, batch: Batch) -> list[list[str]]:
        """Each row's text, or its pair."""
        texts, columns = self.schema.with_texts(batch.texts).texts, self.schema.columns
        cells = [c.display_all(batch.values[:, at], texts) for at, c in enumerate(columns)]
        return [[text or "" for text in row] for row in zip(*cells, strict=True)]

    def logits_of(self, rows: Sequence[Sequence[str]]) -> Floats:
        """Shape (rows, labels). Rows of one length go together, so that none is padded."""
        tokens, alike = [dict(self.tokenizer(texts)) for texts in rows], defaultdict(list)
        end = getattr(self._config, "eos_token_id", None)  # BART wants as many in each row
        for at, own in enumerate(tokens):
            alike[len(own["input_ids"]), own["input_ids"].count(end)].append(at)
        logits = np.empty((len(rows), self._network.config.num_labels))
        for (length, _), places in alike.items():
            most = rows_at_once(_TOKENS_AT_ONCE, _BYTES_PER_TOKEN) // length
            for part in chunks(len(places), self._step(most)):
                with torch.inference_mode():
                    found = self._logits([tokens[at] for at in places[part]])
                logits[places[part]] = found.cpu().numpy()
        return logits

    def windows(self, texts: Sequence[str]) -> list[Span]:
        return self.tokenizer.windows(texts)

    def embed(self, texts: Sequence[str]) -> Embedded:
        tokens = self.tokenizer(texts)
        table = self._network.get_input_embeddings().weight
        ids = torch.tensor(tokens["input_ids"], device=device())
        own, mask = table[ids], self.tokenizer.own.mask_token_id
        absent = torch.zeros_like(own)
        if mask is not None:
            absent = call_checked(device(), functional.embedding, torch.full_like(ids, mask), table)

        def forward(batch: Tensor, units: Units) -> Tensor:
            logits = []
            for part in batch.split(self._step(len(batch))):
                with _Substituting(table, ids, part, self._config.model_type == "xlnet"):
                    logits.append(self._network(**_stacked([tokens] * len(part))).logits)
            return converted(self._scale, torch.cat(logits), units)

        return Embedded(own, absent, self.tokenizer.spans(tokens), forward)

    def why_no_gradients(self, texts: Sequence[str]) -> str | None:
        """Given the embeddings of these tokens in reverse, it must answer as for their ids."""
        tokens, units = self.tokenizer(texts), self.units[0]
        places = [at for at, of in enumerate(tokens.sequence_ids()) if of is not None]
        try:
            embedded, ids = self.embed(texts), np.array(tokens["input_ids"])
            embeddings = embedded.input.clone()
            ids[places], embeddings[places] = ids[places[::-1]], embeddings[places[::-1]]
            own = converted(self._scale, self._logits([{**tokens, "input_ids": [*ids]}]), units)
            if torch.allclose(embedded.forward(embeddings[None], units), own, 1e-4, 1e-5):
                return None
        except Exception as error:
            return f"its embeddings can't be replaced: {describe_exception(error)}"
        return "it reads its tokens in other ways than through one table of embeddings"

    def _step(self, most: int) -> int:
        """Without a padding token, a decoder takes one row at a time."""
        return 1 if getattr(self._config, "pad_token_id", None) is None else max(1, most)

    def _logits(self, rows: list[Any]) -> Tensor:
        return call_checked(device(), self._network, **_stacked(rows)).logits


def _stacked(rows: list[Any]) -> dict[str, Tensor]:
    return {name: torch.tensor([row[name] for row in rows], device=device()) for name in rows[0]}


class _Substituting(TorchFunctionMode):
    """Gives a network other embeddings (rows, tokens, width) where it looks up a text's ids.

    It still gets the ids, by which it finds the last token, the positions and a decoder's input.
    Given `inputs_embeds` it would refuse, or pool another token.
    """

    def __init__(self, table: Tensor, ids: Tensor, embeddings: Tensor, tokens_first: bool) -> None:
        super().__init__()
        self._table, self._ids, self._embeddings = table, ids, embeddings
        self._tokens_first = tokens_first

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        found = func(*args, **kwargs or {})
        if func is not functional.embedding or args[1] is not self._table:
            return found
        if self._tokens_first:
            return self._embeddings.transpose(0, 1)
        for shift in (0, 1):  # a decoder's ids are one late, and Longformer pads its own
            ids = args[0][0, shift : shift + len(self._ids)]
            if torch.equal(ids, self._ids[: len(ids)]):
                own = self._embeddings[:, : len(ids)]
                return torch.cat([found[:, :shift], own, found[:, shift + len(ids) :]], dim=1)
        return found
