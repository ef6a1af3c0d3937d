"""How one kind of result is shown."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from whyserve.core.wording import Json, counted
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns

CHARTED_ENTRIES = 4


@dataclass(frozen=True)
class Listing:
    """A part of a result in words, which reports, the terminal and the explorer each lay out."""

    title: str
    headers: Sequence[str] = ()  # one that starts with # heads a column of numbers
    rows: Sequence[Sequence[str]] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    note: str = ""
    guide: Sequence[str] = ()  # how to read its figures. It is the same for each listing of a kind
    instances: Sequence[int] = ()  # where each row is about one instance, its place


class Presenter(ABC):
    """Turns a result of one kind into a table, charts and listings."""

    section: ClassVar[str]  # the field of a result that holds its entries
    noun: ClassVar[str]  # for one entry

    @abstractmethod
    def columns(self, result: Json) -> Columns:
        """The result's table. Its columns depend on the request alone, so a job's pages agree."""

    @abstractmethod
    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        """Vega-Lite specs with a bounded number of marks, which say what they leave out."""

    def noting_the_rest(self, result: Json, charts: list[Spec]) -> list[Spec]:
        """The charts, one for each entry, with a note on the first if some entries have none."""
        if len(charts) < (count := len(result[self.section])):
            charts[0]["title"]["subtitle"].append(
                f"{len(charts)} of {counted(count, self.noun)} are drawn."
            )
        return charts

    def listings(self, result: Json) -> Iterator[Listing]:
        """The result in words. Callers take as many listings as they have room for."""
        return iter(())
