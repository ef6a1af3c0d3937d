"""Which revisions of which methods a result's numbers come from."""

from whyserve.core.schema import Schema
from whyserve.methods import METHODS
from whyserve.modalities import modality_of


def revisions_of(name: str, schema: Schema) -> dict[str, int]:
    """A method's revision, those of the methods that it may hand work to, and the modality's."""
    found, pending = {}, [name]
    for each in pending:
        if each not in found:
            found[each] = METHODS[each].revision
            pending += METHODS[each].delegates
    modality = modality_of(schema)
    return found | ({modality.name: modality.revision} if modality.revision > 1 else {})
