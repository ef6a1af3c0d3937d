"""DeepLIFT's rules, as far as the two backends share them."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
