"""Texts that a registration's sample may lack, and that requests and explanations will bring."""

from collections.abc import Sequence
from itertools import cycle, islice

SYMBOLS = " NOT  a naïve Café,\tisn't it? :) 🙂\n1,024.5% at https://example.com/a_b 很好 "

# By the name that a message gives each.
PROBES = {
    "an empty text": "",
    "a text of one word": "good",
    "a text with capitals, accents and symbols": SYMBOLS,
}


def long_text(texts: Sequence[str], word_count: int) -> str:
    """So many of these texts' words. Its two ends differ, so that it shows which one is read."""
    words = " ".join(texts).split()[:word_count] or ["good"]
    half = word_count // 2
    return " ".join([*islice(cycle(words), half), *islice(cycle(words[::-2]), word_count - half)])
