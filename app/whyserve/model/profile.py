"""What is known of a model without loading it. It is stored, and requests are planned from it."""

from dataclasses import dataclass, field
from typing import Literal

from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.model.actions import ActionsSpec
from whyserve.model.media import MediaProfile
from whyserve.model.ranges import TrainingRanges
from whyserve.model.ranking import Ranking
from whyserve.model.spec import DecisionSpec, Task
from whyserve.structure.encoding import Reads
from whyserve.structure.traversal import TraversalStatistics
from whyserve.structure.trees import TreeSize

# "trees" may have weights beside them. "splits" is one ensemble whose splits each read one column.
CapabilityName = Literal["trees", "linear", "splits", "network", "gates"]


@dataclass(frozen=True)
class Capability:
    """The units in which a parsed part adds up to the outputs, or the reason that it is off."""

    units: tuple[Units, ...] = ()
    reason: str | None = None


@dataclass(frozen=True)
class Failure:
    """Why a method failed when it was tried at registration."""

    reason: str
    is_final: bool  # if not, it refused the rows, and other rows or options may still work


@dataclass(frozen=True)
class StructureProfile:
    """The size and shape of a model's `Structure`."""

    units: tuple[Units, ...] = ()  # those whose link is known, so that it can score games
    reason: str | None = None  # why there are none
    margins: int = 0
    tree_size: TreeSize | None = None
    has_weights: bool = False
    mixed_reads: Reads = ()  # see `Encoding.mixed_reads`
    traversal: TraversalStatistics | None = None


@dataclass(frozen=True)
class DeepShapCheck:
    """How deep_shap compared with the Shapley values at registration."""

    # The norm of the difference, as a share of the Shapley values' norm. None where those were 0.
    distances: dict[Units, float | None]
    adds_up: bool
    operations: int  # the multiply-adds of one prediction


@dataclass(frozen=True)
class Outputs:
    """What a `Profile` says of the outputs, for code that has no more than a result's JSON."""

    task: Task
    outputs: tuple[str, ...]
    classes: tuple[str, ...]
    units: tuple[Units, ...]
    decision: DecisionSpec | None
    ranking: Ranking | None = None


@dataclass(frozen=True)
class Profile:
    schema: Schema
    task: Task  # what its scores are, also where it is a ranker
    outputs: tuple[str, ...]  # these three are as in `Predictor`
    units: tuple[Units, ...]
    capabilities: dict[CapabilityName, Capability]
    seconds_per_row: float  # sizes chunks of work; never changes a result
    remote: bool = False
    classes: tuple[str, ...] = ()
    structure: StructureProfile = StructureProfile()
    probed: bool = False  # whether each answer must check which columns a step reads; see `Probe`
    decision: DecisionSpec | None = None  # with every field filled in
    actions: ActionsSpec | None = None  # with groups spelled out as columns
    media: MediaProfile | None = None  # for texts and images
    seen: TrainingRanges | None = None  # None in a version from release 0.1
    failures: dict[str, Failure] = field(default_factory=dict)  # by method
    attributes: tuple[str, ...] = ()  # as in `Spec`
    ranking: Ranking | None = None  # None unless it is a ranker
    deep_shap: DeepShapCheck | None = None  # None in a version from release 0.1

    def shapley_distance(self, units: Units) -> float | None:
        """How far deep_shap was from the Shapley values at registration, if that is known."""
        return self.deep_shap.distances.get(units) if self.deep_shap else None

    @property
    def public_task(self) -> str:
        """The task that users see."""
        return "ranking" if self.ranking else self.task

    @property
    def query_column(self) -> str | None:
        return self.ranking.query_column if self.ranking else None

    def is_column_wise(self, units: Units) -> bool:
        """Whether the structure has a link to these units, and each of its encoded columns is
        known, not only found by trial, to read one raw column.
        """
        return units in self.structure.units and not (self.structure.mixed_reads or self.probed)
