"""The table of the kinds of result. A method names the one that it fills."""

from whyserve.core.wording import Json
from whyserve.results.changes import Changes
from whyserve.results.cohorts import Cohorts
from whyserve.results.counterfactuals import Counterfactuals
from whyserve.results.effects import Effects
from whyserve.results.evaluation import Disparities, PerformanceSlices
from whyserve.results.explanations import Explanations
from whyserve.results.importances import Importances
from whyserve.results.interactions import Interactions
from whyserve.results.kind import ResultKind
from whyserve.results.rules import Rules

KINDS: dict[str, ResultKind] = {
    kind.section: kind
    for kind in (
        Cohorts(),  # first, since it comes with importances
        Explanations(),
        Importances(),
        Counterfactuals(),
        Interactions(),
        Rules(),
        Effects(),
        Changes(),
        Disparities(),
        PerformanceSlices(),
    )
}


def kind_of(result: Json) -> ResultKind:
    """The kind that its method filled. A summary of explanations has importances too."""
    held = [kind for kind in KINDS.values() if kind.section in result]
    filled = (kind for kind in held if result[kind.section] or not kind.in_every_result)
    return next(filled, held[0])
