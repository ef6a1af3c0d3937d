"""Check an encoding in which some columns read several raw columns."""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import Unsupported
from whyserve.structure.encoding import MAX_MIXED_PLAYERS, Encoding, Reads
from whyserve.structure.trees import Trees

# What one row needs at once stays under 128 MB: for a mix, a kilobyte a column and 16 B a split.
_MOST_COLUMN_MIXES = 2**15
_MOST_SPLIT_MIXES = 2**22
_TRIAL_MIXES = 14


def check_size(encoding: Encoding, trees: Trees | None) -> None:
    """Refuse an encoding whose table of mixes for one row would not fit in memory."""
    mixes = 2 ** np.array([min(len(each), MAX_MIXED_PLAYERS) for each in encoding.reads])
    splits = trees.splits_by_depth(trees.roots) if trees else []
    of_splits = sum(mixes[trees.feature[level]].sum() for level in splits) if trees else 0
    if mixes.sum() > _MOST_COLUMN_MIXES or of_splits > _MOST_SPLIT_MIXES:
        raise Unsupported("its columns have too many mixes of raw columns to hold in memory")


def check_reads(encoding: Encoding, batch: Batch) -> None:
    """Mixes of two rows that agree on what a column reads must agree on the column."""
    if encoding.probes:
        return  # such an encoding is checked on each answer, and serves the rows where it holds
    rows = batch.values
    masks = np.random.default_rng(0).random((_TRIAL_MIXES + 2, rows.shape[1])) < 0.5
    masks[0], masks[1] = False, True
    mixes = np.where(masks[:, None], rows, np.roll(rows, 1, axis=0))
    encoded = encoding.transform(Batch(mixes.reshape(-1, rows.shape[1]), batch.texts))
    if not agree(encoded.reshape(len(masks), len(rows), -1), first_alike(masks, encoding.reads)):
        raise Unsupported("an encoded column depends on more raw columns than its step says")


def first_alike(masks: Bools, reads: Reads) -> Ints:
    """For each mask and column, the first mask that is the same at the positions that it reads."""
    found = {}
    for positions in set(reads):
        own = masks[:, list(positions)]
        found[positions] = (own[:, None] == own).all(axis=2).argmax(axis=1)
    return np.column_stack([found[positions] for positions in reads])


def agree(cells: Floats, alike: Ints) -> bool:
    """Whether cells (masks, pairs of rows, columns) are equal wherever `first_alike` says so."""
    cells = cells.transpose(0, 2, 1)
    expected = cells[alike, np.arange(alike.shape[1])]
    odd = cells != expected
    return np.allclose(cells[odd], expected[odd], rtol=1e-12, atol=0, equal_nan=True)
