"""How a request's Shapley values are reached. It is chosen once, from the profile."""

from dataclasses import dataclass
from typing import Literal

from whyserve.core.schema import Players
from whyserve.core.units import Units
from whyserve.model.profile import Profile
from whyserve.structure.encoding import MAX_MIXED_PLAYERS


@dataclass(frozen=True)
class Route:
    """`kind` is one of:

    exact      The link is affine, so the tree and linear kernels give the values.
    mixed      The same, from tables of mixes, since some encoded columns read several players.
    linked     The link curves, so games are played, but the structure can score them.
    black_box  The model's own library scores every coalition.

    On any of them, a row that fails the model's `probes` is explained as a black box.
    """

    kind: Literal["exact", "mixed", "linked", "black_box"]
    has_link: bool = False  # whether the structure can score games, as it can on most exact routes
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
            "black_box",
            reason=f"a step mixes several raw columns into one, {len(widest)} of them from "
            f"{widest[0]!r} to {widest[-1]!r}, and the limit is {MAX_MIXED_PLAYERS}; group some",
        )
    has_link, capabilities = units in structure.units, profile.capabilities
    if units in capabilities["trees"].units + capabilities["linear"].units:
        return Route("mixed" if widest else "exact", has_link, len(widest))
    return Route("linked" if has_link else "black_box", has_link, len(widest))
