"""Where a bend is affine, the model is plain trees and weights, and their methods are exact."""

from dataclasses import replace

from whyserve.core.method import Context, Scope
from whyserve.core.model import Capability, CapabilityName, MixedProfile, Profile
from whyserve.structure.parsed import parsed_context


def straight_scope(scope: Scope, capability: CapabilityName | None) -> Scope | None:
    """The scope of that plain model, if the capability works in these units only through it."""
    profile, bent = scope.profile, scope.profile.bent
    if bent is None or scope.units not in bent.straight or capability is None:
        return None
    if capability != ("trees" if bent.tree_size else "linear"):
        return None
    own = (profile.mixed or profile).capabilities.get(capability)
    return (
        None
        if own is None or scope.units in own.units
        else replace(scope, profile=_plain(profile, capability))
    )


def _plain(profile: Profile, capability: CapabilityName) -> Profile:
    bent = profile.bent
    assert bent is not None
    offers = profile.capabilities | {capability: Capability(bent.straight)}
    if not bent.reads:
        return replace(profile, capabilities=offers, tree_size=bent.tree_size, mixed=None)
    refusals = offers | {capability: Capability(reason="a step mixes several raw columns into one")}
    mixed = MixedProfile(offers, bent.reads, bent.tree_size)
    return replace(profile, capabilities=refusals, mixed=mixed)


def straight_context(context: Context, capability: CapabilityName) -> Context:
    """With that plain model if it is needed. Its `trees` and `linear` then add up together."""
    if straight_scope(context, capability) is None:
        return context
    parsed = parsed_context(context).model
    if context.units not in parsed.straightened:
        assert parsed.bent is not None
        inner = parsed.view(f"straight in {context.units}")
        inner.trees, inner.linear = parsed.bent.straightened(context.units)
        if parsed.encoding.mixing:
            outer = context.model.view("")
            outer.mixed, inner = inner, outer
        parsed.straightened[context.units] = inner
    return replace(context, model=parsed.straightened[context.units])


def why_bent(scope: Scope, capability: CapabilityName) -> str | None:
    """Why trees or weights that the model has don't add up in these units."""
    bent = scope.profile.bent
    if not bent or not bent.units or capability != ("trees" if bent.tree_size else "linear"):
        return None
    if scope.units in bent.straight:
        return None
    if bent.straight:
        return f"it is exact only in {' or '.join(bent.straight)}, not in {scope.units}"
    return f"its {'trees' if bent.tree_size else 'weights'} don't add up to its scores"
