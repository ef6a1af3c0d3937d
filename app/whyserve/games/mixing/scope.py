"""When a method works on `Model.mixed`, and whether it can."""

from dataclasses import replace

from whyserve.core.method import Context, Scope
from whyserve.core.model import CapabilityName
from whyserve.structure.encoding import MAX_MIXED_PLAYERS, Reads


def mixed_scope(scope: Scope, capability: CapabilityName) -> Scope | None:
    """The scope with what the model offers over columns that mix, if it has this only there."""
    mixed = scope.profile.mixed
    if mixed is None or mixed.capabilities[capability].reason:
        return None
    offers, size = mixed.capabilities, mixed.tree_size
    return replace(scope, profile=replace(scope.profile, capabilities=offers, tree_size=size))


def mixed_context(context: Context) -> Context | None:
    return replace(context, model=context.model.mixed) if context.model.mixed else None


def widest_mix(scope: Scope) -> list[str]:
    return widest_of(scope, scope.profile.mixed.reads if scope.profile.mixed else ())


def widest_of(scope: Scope, reads: Reads) -> list[str]:
    """The players of the encoded column that has most."""
    owner, names = scope.players.of_position.tolist(), scope.players.names
    sets = [list(dict.fromkeys(names[owner[at]] for at in positions)) for positions in reads]
    return max(sets, key=len, default=[])


def too_wide(scope: Scope) -> str | None:
    if len(players := widest_mix(scope)) <= MAX_MIXED_PLAYERS:
        return None
    return (
        f"a step mixes several raw columns into one, {len(players)} of them from "
        f"{players[0]!r} to {players[-1]!r}, and the limit is {MAX_MIXED_PLAYERS}; group some"
    )


def steps_cost(scope: Scope) -> float:
    """About how many rows go through the steps for one answer."""
    return len(scope.background) * 2.0 ** min(len(widest_mix(scope)), MAX_MIXED_PLAYERS)
