"""Store a pipeline of texts with its settings, and hold what was stored to its own answers."""

import copy
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, describe_exception
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState
from whyserve.formats.transformers.meaning import gives_answer, meaning_of
from whyserve.formats.transformers.opening import quietly
from whyserve.formats.transformers.texts import TextTransformer
from whyserve.formats.transformers.tokens import ATTRIBUTES, PAIR
from whyserve.modalities.text.probes import PROBES, SYMBOLS, long_text
from whyserve.model.spec import Spec

_COMPARED_ROWS = 8
_LONGEST_PROBE = 1_024  # tokens
_STEPS = ("__call__", "run_single", "preprocess", "forward", "_forward", "postprocess")
# The tokenizer's arguments that can be carried over.
_CARRIED = {"truncation", "max_length", "stride", "padding", "padding_side", "pad_to_multiple_of"}
_CARRIED |= {"add_special_tokens", "split_special_tokens", "verbose"}
_CARRIED |= {"return_token_type_ids", "return_attention_mask"}
_WAY_OUT = "Register a function that calls it."


def save(pipeline: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec) -> FormatState:
    _check_supported(pipeline, schema)
    config, tokenizer = pipeline.model.config, copy.deepcopy(pipeline.tokenizer)
    # Its last call is still in its state, and would be saved.
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    with quietly():
        pipeline.model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    # Two unnamed labels are left out as the default, and BART would come back with three.
    saved = json.loads((file := folder / "config.json").read_bytes())
    file.write_text(json.dumps(saved | {"id2label": config.id2label}, indent=2))
    settings = {
        "scale": asdict(meaning_of(pipeline, spec)),
        "tokenizer": json.loads(json.dumps(pipeline._preprocess_params)),
        "tokenizer_attributes": {name: getattr(tokenizer, name) for name in ATTRIBUTES},
        "eager_attention": config._attn_implementation == "eager",
    }
    stored = TextTransformer(folder, schema, settings)
    with quietly():
        reference = _Reference(pipeline, stored, sample)
        reference.check()
        settings["tokenizer"] = reference.without_idle_padding()
        settings["no_gradients"] = stored.why_no_gradients(reference.varied_row())
    return settings


def _check_supported(pipeline: Any, schema: Schema) -> None:
    stock = transformers.TextClassificationPipeline
    if not isinstance(pipeline, stock):
        raise _unsupported(
            "With texts, register a text-classification pipeline, or the folder that one saved. "
            "For any other model, register a function that calls it."
        )
    if schema.width > 1 and set(schema.names) != set(PAIR):
        raise _unsupported(
            'A pipeline takes a list of strings, or rows of {"text", "text_pair"}. The data has '
            f"the columns {', '.join(schema.names[:10])}."
        )
    check_unmodified(pipeline, stock, _WAY_OUT)
    for name in sorted(pipeline._preprocess_params.keys() - _CARRIED):
        raise _unsupported(f"The pipeline's setting {name} can't be carried over. {_WAY_OUT}")


def check_unmodified(pipeline: Any, stock: type, way_out: str) -> None:
    """Refuse a pipeline of the class `stock` that its saved files wouldn't bring back."""
    for name in _STEPS:
        if getattr(getattr(pipeline, name), "__func__", None) is not getattr(stock, name):
            raise _unsupported(f"This pipeline has a {name} of its own. {way_out}")
    for part in (pipeline.model, pipeline.tokenizer):
        if type(part).__module__.partition(".")[0] != "transformers":
            raise _unsupported(f"This {type(part).__name__} needs code of its own. {way_out}")
    if not (pipeline.tokenizer and pipeline.tokenizer.is_fast):
        raise _unsupported(f"This tokenizer gives no offsets. {way_out}")
    if pipeline.model.training:
        raise _unsupported("The network is in training mode. Put it in eval mode.")


class _Reference:
    """What the pipeline answers, called as its owner calls it, on the sample and on probes."""

    def __init__(self, pipeline: Any, stored: TextTransformer, sample: Floats) -> None:
        self._pipeline, self._stored = pipeline, stored
        rows = self._rows(stored.texts_in(Batch(sample[:_COMPARED_ROWS])))
        self._answers = [
            (name, texts, self._ask(name, texts)) for name, texts in rows if self._takes(texts)
        ]

    def check(self) -> None:
        if not self._answers:
            raise InvalidInput(
                "The pipeline's tokenizer takes none of these rows.", code="model_refused_input"
            )
        if name := self._first_apart():
            raise InvalidInput(
                f"Once stored, the model answers otherwise than the pipeline on {name}. Its "
                f"network or tokenizer has a change that save_pretrained leaves out. {_WAY_OUT}",
                code="unfaithful_model",
            )

    def varied_row(self) -> Sequence[str]:
        return max((texts for _, texts, _ in self._answers), key=lambda texts: SYMBOLS in texts)

    def without_idle_padding(self) -> dict[str, Any]:
        """The tokenizer's settings. Padding that changes no answer would only cost time."""
        tokenizer = self._stored.tokenizer
        if (own := tokenizer.settings).get("padding") != "max_length":
            return own
        tokenizer.settings = own | {"padding": "longest"}
        try:
            return own if self._first_apart() else tokenizer.settings
        except Exception:  # a network that pools its tokens fails on too few
            return own

    def _rows(self, sample: list[list[str]]) -> Iterator[tuple[str, Sequence[str]]]:
        for texts in sample:
            yield f"the text {texts[0][:40]!r}", texts
        tokenizer = self._stored.tokenizer
        limit = tokenizer.settings.get("max_length") or tokenizer.own.model_max_length
        count = 16 + min(limit, tokenizer.positions or 512, _LONGEST_PROBE)
        long = long_text([texts[-1] for texts in sample], count)
        long = long[: tokenizer.own(long, verbose=False).encodings[0].offsets[:count][-3][1]]
        for name, text in (PROBES | {"a long text": long}).items():
            for at in range(len(first := sample[0])):
                yield name, [*first[:at], text, *first[at + 1 :]]

    def _takes(self, texts: Sequence[str]) -> bool:
        """Not where it is sure to fail, which on a GPU would ruin the owner's process."""
        tokenizer = self._stored.tokenizer
        try:
            tokens = tokenizer.as_pipeline(texts)
        except Exception:
            if len(texts) == 1:
                raise
            return False  # it may truncate only the pair's other text
        tokenizer(texts)  # refuses one that is past our limit
        return bool(tokens["input_ids"]) and not tokenizer.overflows(tokens)

    def _ask(self, name: str, texts: Sequence[str]) -> list[dict[str, Any]]:
        pair = dict(zip(self._stored.tokenizer.names, texts, strict=True))
        try:
            answer = self._pipeline(pair if len(texts) > 1 else texts[0])
        except Exception as error:
            raise InvalidInput(
                f"The pipeline fails on {name}, and it must take any text, however few words "
                f"are left of it. {describe_exception(error)}",
                code="model_refused_input",
            ) from error
        return [*np.ravel(answer)]

    def _first_apart(self) -> str | None:
        """The name of the first row on which the stored model differs."""
        logits = self._stored.logits_of([texts for _, texts, _ in self._answers])
        for (name, _, answer), own in zip(self._answers, logits, strict=True):
            if not gives_answer(self._pipeline, answer, own):
                return name
        return None


def _unsupported(detail: str) -> InvalidInput:
    return InvalidInput(detail, code="unsupported_model")
