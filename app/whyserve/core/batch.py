"""Instances in the form that is hashed, stored, sent between processes and explained."""

from __future__ import annotations

import hashlib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, digest
from whyserve.core.cached import cached_property

Texts = Mapping[int, str]  # by `text_code`
NO_TEXTS: Texts = MappingProxyType({})


def text_code(text: str) -> int:
    """The negative number that stands for a text in a float matrix.

    It depends on the text alone, so a row has the same floats, and the same seed, in any batch.
    """
    hashed = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return -1 - (int.from_bytes(hashed[:8], "little") >> 12)


def joined(first: Texts, second: Texts) -> Texts:
    """Both, without copying either: the stored rows may have thousands of texts."""
    return ChainMap(first, second) if first and second else first or second  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Batch:
    """Parsed instances, with everything that a model needs to score them.

    `values` has shape (rows, schema.width): numbers, category codes and NaN; see `Column`.
    A cell that no float can hold (free text, an out-of-vocabulary category, an image file in
    base64) has a negative code there, and its content in `texts`. To store a batch, keep that
    array and that mapping. `rivals` has the row that each is explained against, if it has its own.
    """

    values: Floats
    texts: Texts = field(default_factory=dict)
    rivals: Batch | None = None

    @classmethod
    def concat(cls, batches: Sequence[Batch]) -> Batch:
        texts = {code: text for batch in batches for code, text in batch.texts.items()}
        rivals = [batch.rivals for batch in batches if batch.rivals is not None]
        values = np.concatenate([batch.values for batch in batches])
        return cls(values, texts, cls.concat(rivals) if rivals else None)

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        """numpy's own pickling takes several times as long for one row."""
        cells = bytearray(np.ascontiguousarray(self.values, np.float64).data)
        return _unpickled, (cells, self.values.shape, self.texts, self.rivals)

    def take(self, which: Any) -> Batch:
        """The rows that a slice, mask or list of positions picks, and nothing of the others."""
        values = self.values[which]
        used = set(values[values < 0].tolist()) & self.texts.keys() if self.texts else ()
        texts = {int(code): self.texts[int(code)] for code in used}
        rivals = None if self.rivals is None else self.rivals.take(which)
        return Batch(values.copy() if isinstance(which, slice) else values, texts, rivals)

    @cached_property
    def digests(self) -> list[bytes]:
        """32 bytes for each row, which depend on its own values, texts and rival alone."""
        cells, size = self.values.tobytes(), 8 * self.values.shape[1]
        found = [
            hashlib.sha256(cells[at : at + size]).digest() for at in range(0, len(cells), size)
        ]
        if self.texts:  # a code has only 52 bits, which is too few to key a cache by
            hashed = {
                code: digest(text.encode(errors="surrogatepass"))
                for code, text in self.texts.items()
            }
            coded = np.isin(self.values, list(hashed))
            for row, code in zip(
                coded.nonzero()[0].tolist(), self.values[coded].tolist(), strict=True
            ):
                found[row] = hashlib.sha256(found[row] + hashed[code]).digest()
        return found if self.rivals is None else list(map(digest, found, self.rivals.digests))

    @property
    def nbytes(self) -> int:
        """About what it takes in memory."""
        rivals = 0 if self.rivals is None else self.rivals.nbytes
        return self.values.nbytes + sum(map(len, self.texts.values())) + rivals


def _unpickled(cells: bytearray, shape: tuple[int, ...], *rest: Any) -> Batch:
    return Batch(np.frombuffer(cells).reshape(shape), *rest)
