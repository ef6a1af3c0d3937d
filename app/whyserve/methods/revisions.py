"""Which revisions of which methods a result's numbers come from."""

from whyserve.methods import METHODS


def revisions_of(name: str) -> dict[str, int]:
    """A method's revision, and those of the methods that it may hand work to."""
    found, pending = {}, [name]
    for each in pending:
        if each not in found:
            found[each] = METHODS[each].revision
            pending += METHODS[each].delegates
    return found
