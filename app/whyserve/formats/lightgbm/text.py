"""LightGBM's text format: a header, then one block of `key=value` lines for each tree."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from whyserve.core.arrays import Floats

Block = dict[str, str]

# Early releases, and some other writers, leave out the first of these.
_AFTER_TREES = r"\n(end of trees|feature[ _]importances:|parameters:|pandas_categorical:)"
_PLAIN = {"bagging_freq": "0", "data_sample_strategy": "bagging", "scale_pos_weight": "1"}
_PLAIN |= {"is_unbalance": "0", "use_quantized_grad": "0"}


def numbers(blocks: list[Block], key: str) -> Floats:
    """The values of a key in all the blocks, end to end."""
    return np.array(" ".join(block.get(key, "") for block in blocks).split(), dtype=np.float64)


def _is_whole(header: Block, trees: list[Block]) -> bool:
    """A file that ends with its trees may have been cut short. Each tree ends with `shrinkage`."""
    counted = "tree_sizes" not in header or len(header["tree_sizes"].split()) == len(trees)
    return counted and bool(trees) and "shrinkage" in trees[-1]


@dataclass(frozen=True)
class Document:
    header: Block
    trees: list[Block]
    parameters: Block

    @classmethod
    def parse(cls, text: str) -> Self:
        body, *rest = re.split(_AFTER_TREES, text, maxsplit=1)
        header, *trees = (
            dict(line.partition("=")[::2] for line in block.split("\n"))
            for block in body.split("\nTree=")
        )
        if not body.startswith("tree\n") or not (rest or _is_whole(header, trees)):
            raise ValueError("it is not a whole LightGBM text model, as save_model writes it")
        return cls(header, trees, dict(re.findall(r"^\[(\w+): (.*)\]$", "".join(rest), re.M)))

    @property
    def objective(self) -> str:
        return self.header.get("objective", "custom").partition(" ")[0]

    @property
    def has_init_score(self) -> bool:
        """Whether it was trained from an init_score. False where the file can't prove that.

        Otherwise LightGBM starts from the labels' average, adds that to the first tree, and sets
        that tree's shrinkage to 1. It skips this for an average of zero on the margin's scale, but
        then the first root is zero too, unless rows are sampled or the classes weighted.
        """
        settings = self.parameters
        if not self.trees or settings.get("boost_from_average") != "1":
            return False
        is_plain = all(settings.get(name, usual) == usual for name, usual in _PLAIN.items())
        has_log_link = self.objective in ("poisson", "gamma", "tweedie")  # few average exactly 1
        return (
            settings.get("boosting") == "gbdt"
            and (has_log_link or (is_plain and self.objective in ("regression", "binary")))
            and self.trees[0].get("shrinkage", "1") != "1"
            and abs(float(numbers(self.trees[:1], "internal_value")[:1].sum())) > 1e-6
        )

    @property
    def score_count(self) -> int:
        return int(self.header["num_tree_per_iteration"])

    @property
    def divisor(self) -> int:
        """A random forest predicts the mean of its rounds, though `raw_score` is their sum."""
        return len(self.trees) // self.score_count if "average_output" in self.header else 1

    @property
    def categorical(self) -> set[int]:
        """A numeric feature is described by [low:high], and one that was never used by none."""
        infos = self.header["feature_infos"].split(" ")
        return {at for at, info in enumerate(infos) if info != "none" and info[0] != "["}
