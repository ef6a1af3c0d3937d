"""What every benchmark shares: timing, and the form of a result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median


@dataclass(frozen=True)
class Measurement:
    """One figure of ours, where lower is better, beside the same figure of each peer."""

    work: str
    unit: str
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    target: float | None = None  # the ratio of the best peer's figure to ours that we aim for
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.ours if self.peers else None

    def as_row(self) -> str:
        peers = ", ".join(f"{name} {_shown(value)}" for name, value in self.peers.items())
        ratio = "" if self.ratio is None else f"{self.ratio:.3g}×"
        target = ""
        if self.target is not None and self.ratio is not None:
            target = f"{self.target:.3g}×, {'met' if self.ratio >= self.target else 'MISSED'}"
        cells = [self.work, f"{_shown(self.ours)} {self.unit}", peers, ratio, target, self.note]
        return f"| {' | '.join(cells)} |"


def _shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


TABLE_HEAD = "| Work | whyserve | Peers | Ratio | Target | Note |\n" + "| --- " * 6 + "|"


def best_seconds(call: Callable[[], object], budget: float = 1.0, least: int = 1) -> float:
    """The quickest of as many runs as fit in `budget` seconds, and of at least `least`."""
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turns(measures: dict[str, Callable[[], float]], rounds: int = 11) -> dict[str, float]:
    """Each one's median figure. They take turns, so that a slow spell hits them all."""
    seen = [[measure() for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(median, zip(*seen, strict=True)), strict=True))
