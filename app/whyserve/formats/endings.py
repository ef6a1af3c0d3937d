"""What a network's last operations make of its numbers, for torch and for ONNX.

Each tensor gets an ending from the operation that makes it and the endings of that one's inputs.
"""

from collections.abc import Sequence
from typing import Literal

from whyserve.gradients.rules import names

# `linear` comes from a layer of weights, with nothing after it that could squash it into 0 to 1.
# `mixed` is some such numbers beside some probabilities. `other` leaves it to the values.
Ending = Literal["linear", "probability", "log_probability", "mixed", "other"]

# Operations in lower case and without underscores, so that both libraries' spellings match.
_SQUASHING = names("sigmoid hardsigmoid softmax safesoftmax")
_LOGARITHMS = names("log logsigmoid logsigmoidforward")
_PRODUCTS = names("addmm addmv baddbmm bmm einsum gemm linear matmul mm mv")
_LAYERS = _PRODUCTS | names("conv convolution convtranspose embedding embeddingbag")
_PARTS_OF_A_SQUASH = names("clamp clip erf exp hardtanh reciprocal tanh")
_JOINING = names("cat concat stack")
_KEEPING_PROBABILITIES = _JOINING | names(
    "amax cast clamp clip clone copy flatten gather identity index indexselect max maximum mean "
    "reducemax reducemean reshape slice squeeze tocopy transpose unsafeview unsqueeze"
)


def ending_of(operation: str, inputs: Sequence[Ending | None]) -> Ending | None:
    """The ending of an operation's result. None stands for weights and the network's inputs."""
    name, known = operation.replace("_", "").lower(), {each for each in inputs if each}
    only_probabilities = known == {"probability"}
    if name in _SQUASHING:
        return "probability"
    if name in _LOGARITHMS:
        return "log_probability" if only_probabilities or name != "log" else "other"
    if name in _LAYERS:
        # A gate's shares times its experts' probabilities are no layer of weights.
        return "other" if name in _PRODUCTS and inputs.count("probability") > 1 else "linear"
    if only_probabilities:
        is_joint = name == "mul" and inputs.count("probability") > 1
        return "probability" if is_joint or name in _KEEPING_PROBABILITIES else "other"
    if name in _JOINING and known >= {"linear", "probability"}:
        return "mixed"
    if name in _PARTS_OF_A_SQUASH or (known == {"log_probability"} and name == "sub"):
        return "other"
    if len(known) > 1:
        return "linear" if "linear" in known else "other"
    return next(iter(known), None)
