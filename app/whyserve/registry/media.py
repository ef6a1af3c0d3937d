"""A registration's texts and pictures, of which only a few are stored."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.core.image_files import as_b64, is_picture, picture_paths
from whyserve.core.schema import PICTURE_NAME, TEXT_NAME, Schema
from whyserve.core.spec import Spec
from whyserve.modalities import parse_rows
from whyserve.modalities.image.parse import decoded

STORED_PICTURES, BACKGROUND_PICTURES = 16, 8

_STORED_SIDE, _STORED_BYTES = 448, 100_000
_STORED_CHARACTERS, _FEWEST_TEXTS = 1_000_000, 20
_TEXTS_OF_A_SLOW_MODEL = 64


def are_texts(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(each, str) for each in data)


def text_table(data: list[str]) -> pd.DataFrame:
    return pd.DataFrame({TEXT_NAME: pd.Series(data, dtype=object)})


def pictures_in(data: Any) -> list[Any] | None:
    if isinstance(data, str | Path):
        return picture_paths(Path(data)) or None
    return data if isinstance(data, list) and data and all(map(is_picture, data)) else None


def picture_rows(pictures: list[Any], labels: Any, spec: Spec) -> tuple[Schema, Batch, Any]:
    """A seeded choice of them, with their labels."""
    if spec.groups or spec.free_text or spec.categorical or spec.target:
        raise InvalidInput.at(
            ["spec"], "pictures have no columns to group, name or take labels from"
        )
    if labels is not None and len(labels) != len(pictures):
        raise InvalidInput.at(
            ["labels"], f"there are {len(labels)} labels for {len(pictures)} rows"
        )
    form = "array" if isinstance(pictures[0], np.ndarray) else "picture"
    schema = Schema((Column(PICTURE_NAME, "image", form, open_ended=True),))
    kept = np.sort(np.random.default_rng(0).permutation(len(pictures))[:STORED_PICTURES])
    labels = None if labels is None else np.asarray(labels, dtype=object)[kept]
    return schema, small_pictures(schema, [pictures[at] for at in kept], ["data"]), labels


def small_pictures(schema: Schema, pictures: list[Any], loc: list[str]) -> Batch:
    """They are kept in the manifest, so a large one is scaled down."""
    given = parse_rows(schema, [{"b64": as_b64(each)} for each in pictures], loc)
    texts = [given.texts[int(code)] for code in given.values[:, 0]]
    return parse_rows(schema, [{"b64": _small(text)} for text in texts], loc)


def _small(text: str) -> str:
    if len(text) <= _STORED_BYTES:
        return text
    (picture := decoded(text)).thumbnail((_STORED_SIDE, _STORED_SIDE))
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(file.getvalue()).decode()


def affordable_texts(schema: Schema, rows: Batch, kept: Ints, *, slow: bool) -> Ints:
    """The start of the sample, as far as its texts are few and short enough to keep."""
    if not schema.has_text:
        return kept
    codes = rows.values[kept][:, [column.free_text for column in schema.columns]]
    lengths = [sum(len(rows.texts.get(code, "")) for code in row) for row in codes.tolist()]
    count = max(_FEWEST_TEXTS, int((np.cumsum(lengths) <= _STORED_CHARACTERS).sum()))
    return kept[: min(count, _TEXTS_OF_A_SLOW_MODEL) if slow else count]
