"""How a request's Shapley values are reached. It is chosen once, from the profile."""

from dataclasses import dataclass
from enum import Enum, auto

from whyserve.core.schema import Players
from whyserve.core.units import Units
from whyserve.model.profile import Profile
from whyserve.structure.encoding import MAX_MIXED_PLAYERS


class Path(Enum):
    EXACT = auto()  # the link is affine, so the tree and linear kernels give the values
    MIXED = (
        auto()
    )  # the same, from tables of mixes, since some encoded columns read several players
    LINKED = auto()  # the link curves, so games are played, but the structure can score them
    BLACK_BOX = auto()  # the model's own library scores every coalition


@dataclass(frozen=True)
class Route:
    path: Path
    has_link: bool = False  # whether the structure can score games, as it can on most exact paths
    mixed_players: int = 0  # the most that one encoded column reads, where some read several
    reason: str | None = None  # why these players rule out a structure that the model has


def choose_route(profile: Profile, units: Units, players: Players) -> Route:
    structure, widest = profile.structure, []
    if structure.mixed_reads:
        owners = [players.names[at] for at in players.of_position.tolist()]
        sets = ([*dict.fromkeys(owners[at] for at in reads)] for reads in structure.mixed_reads)
        widest = max(sets, key=len)
    if len(widest) > MAX_MIXED_PLAYERS:
        return Route(
            Path.BLACK_BOX,
            reason=f"a step mixes several raw columns into one, {len(widest)} of them from "
            f"{widest[0]!r} to {widest[-1]!r}, and the limit is {MAX_MIXED_PLAYERS}; group some",
        )
    has_link, capabilities = units in structure.units, profile.capabilities
    if any(units in each.units for name, each in capabilities.items() if name in _EXACT):
        return Route(Path.MIXED if widest else Path.EXACT, has_link, len(widest))
    return Route(Path.LINKED if has_link else Path.BLACK_BOX, has_link, len(widest))


_EXACT = ("trees", "linear")
