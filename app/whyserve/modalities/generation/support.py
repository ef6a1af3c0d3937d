"""Whether an answer rests on its sources."""

import math

from whyserve.core.arrays import Floats

# By whether each sentence is explained.
UNSUPPORTED = {
    False: "No source supports this answer: the sources do little to make it likely.",
    True: "No source supports some sentences of this answer: the sources do "
    "little to make them likely.",
}


def is_supported(prediction: float, base_value: float, values: Floats) -> bool:
    """From its log-probability with all the sources and with none, and the parts' attributions.

    Any context at all makes some answers several times likelier, and a long answer gains by chance
    in proportion to its surprise. So the sources must take away a good share of that surprise, or
    one part must stand out, as it does when another source contradicts it.
    """
    surprise = -base_value
    together = prediction - base_value >= max(math.log(2), 0.3 * surprise)
    return bool(together or values.max(initial=0) >= max(math.log(10), 0.1 * surprise))
