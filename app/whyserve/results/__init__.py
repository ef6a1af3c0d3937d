"""The table of the kinds of result. A method names the one that it fills."""

from whyserve.results.explanations import Explanations
from whyserve.results.importances import Importances
from whyserve.results.kind import ResultKind
from whyserve.wording import Json

KINDS: dict[str, ResultKind] = {
    kind.section: kind
    for kind in (
        Explanations(),
        Importances(),
    )
}


def kind_of(result: Json) -> ResultKind:
    """The kind that its method filled. A summary of explanations has importances too."""
    held = [kind for kind in KINDS.values() if kind.section in result]
    filled = (kind for kind in held if result[kind.section] or not kind.in_every_result)
    return next(filled, held[0])
