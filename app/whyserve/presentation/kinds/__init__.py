"""The table of presenters, with one for each kind of result."""

from whyserve.core.wording import Json
from whyserve.presentation.kinds.base import Presenter
from whyserve.presentation.kinds.changes import ChangesPresenter
from whyserve.presentation.kinds.cohorts import CohortsPresenter
from whyserve.presentation.kinds.counterfactuals import CounterfactualsPresenter
from whyserve.presentation.kinds.effects import EffectsPresenter
from whyserve.presentation.kinds.evaluation import DisparitiesPresenter, PerformancePresenter
from whyserve.presentation.kinds.explanations import ExplanationsPresenter
from whyserve.presentation.kinds.importances import ImportancesPresenter
from whyserve.presentation.kinds.interactions import InteractionsPresenter
from whyserve.presentation.kinds.rules import RulesPresenter
from whyserve.results import kind_of

PRESENTERS: dict[str, Presenter] = {
    presenter.section: presenter
    for presenter in (
        ChangesPresenter(),
        CohortsPresenter(),
        CounterfactualsPresenter(),
        DisparitiesPresenter(),
        EffectsPresenter(),
        PerformancePresenter(),
        ExplanationsPresenter(),
        ImportancesPresenter(),
        InteractionsPresenter(),
        RulesPresenter(),
    )
}


def presenter_of(result: Json) -> Presenter:
    return PRESENTERS[kind_of(result).section]
