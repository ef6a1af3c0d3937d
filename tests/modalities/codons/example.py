import numpy as np

from tests.modalities.codons import Gene
from tests.modalities.example import Example

RNG = np.random.default_rng(0)
GENES = ["".join(RNG.choice([*"ACGT"], 3 * codons)) for codons in RNG.integers(2, 12, size=20)]

EXAMPLES = {
    "codons": Example(
        lambda: {
            "model": lambda rows: rows["gene"].str.count("[GC]") ** 2.0,
            "data": [*map(Gene, GENES)],
        },
        lambda: GENES[:5],
        ["exact_shap", "kernel_shap", "lime", "permutation"],
        {"lime": {"absent": "---", "samples": 200}},
    )
}
