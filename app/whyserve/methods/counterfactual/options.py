"""What a caller may ask of a counterfactual."""

from collections.abc import Mapping

from pydantic import Field

from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.methods.named import position_of
from whyserve.model.actions import ActionsSpec, Constraint
from whyserve.model.labels import output_position
from whyserve.model.limits import Limits
from whyserve.model.method import Options, Scope
from whyserve.model.profile import Profile
from whyserve.model.spec import OutputName


class Target(Options):
    class_: OutputName | None = Field(
        None, alias="class", description="The class or decision to get, in place of a range."
    )
    output: OutputName | None = Field(
        None, description="Default: the output that would be explained."
    )
    min: float | None = Field(None, description="In the request's units.")
    max: float | None = None


class CounterfactualOptions(Options):
    target: Target | None = Field(
        None, description="Default: the other side of the decision, else another class."
    )
    mutable: list[str] | None = Field(
        None, description="The columns or groups that may change. Default: all that aren't fixed."
    )
    constraints: dict[str, Constraint] = Field({}, description="By column: what a change may be.")
    max_changes: int = Field(3, ge=1, le=20, description="The most features that one plan changes.")
    count: int = Field(
        1, ge=1, le=20, description="The most plans, each with another set of features."
    )


def fixed_columns(profile: Profile) -> list[str]:
    """Those that the actions fix, and every attribute that the model takes."""
    attributes = [name for name in profile.attributes if name in profile.schema.names]
    return [*(profile.actions.fixed if profile.actions else ()), *attributes]


def checked(scope: Scope, options: CounterfactualOptions) -> CounterfactualOptions:
    """The options, with the target's class and output under their registered names."""
    profile, actions = scope.profile, scope.profile.actions or ActionsSpec()
    mutable_positions(scope, options)
    for at, name in enumerate(options.mutable or ()):
        if name in fixed_columns(profile):
            raise _wrong(
                f"the model's actions or attributes fix {name}, so no plan changes it",
                "mutable",
                at,
            )
    limits_of(profile.schema, actions.constraints, options.constraints, {})
    if options.target is None and profile.task != "classification" and not profile.decision:
        raise _wrong('say what the prediction should be, such as {"max": 100}', "target")
    return options.model_copy(update={"target": options.target and _named(profile, options.target)})


def _named(profile: Profile, target: Target) -> Target:
    if target.class_ is None:
        if target.min is None and target.max is None:
            raise _wrong("give a class, or min, max or both", "target")
        if target.min is not None and target.max is not None and target.min > target.max:
            raise _wrong("min is above max", "target")
        return target.model_copy(update={"output": _output(profile, target.output, "output")})
    if (target.min, target.max) != (None, None):
        raise _wrong("give a class or a range, not both", "target")
    output = _output(profile, target.output, "output")
    if (decision := profile.decision) and target.class_ in (decision.above, decision.below):
        return target.model_copy(update={"output": output})
    if profile.task == "regression":
        ways = f"name {decision.above} or {decision.below}" if decision else "give min, max or both"
        raise _wrong(f"the model has no classes, so {ways}", "target", "class")
    named = _output(profile, target.class_, "class")
    return target.model_copy(update={"class_": named, "output": output or named})


def _output(profile: Profile, name: str | None, field: str) -> str | None:
    if name is None:
        return None
    return profile.outputs[output_position(profile, name, ["options", "target", field])]


def mutable_positions(scope: Scope, options: CounterfactualOptions) -> list[int]:
    """Those that the request names, before the version's actions take any away."""
    schema, players = scope.profile.schema, scope.players
    if options.mutable is None:
        return list(range(schema.width))
    positions: set[int] = set()
    for at, name in enumerate(options.mutable):
        if name in players.names and name not in schema.names:
            positions.update(players.positions(players.names.index(name)).tolist())
        else:
            positions.add(position_of(schema, name, "mutable", at))
    return sorted(positions)


def limits_of(
    schema: Schema,
    registered: Mapping[str, Constraint],
    asked: Mapping[str, Constraint],
    texts: dict[int, str],
) -> dict[int, Limits]:
    """By position, what both constraints allow. New categories are added to `texts`."""
    limits: dict[int, Limits] = {}
    for name, constraint in (*registered.items(), *asked.items()):
        at = position_of(schema, name, "constraints", name)
        try:
            own = Limits.parse(schema.columns[at], constraint, texts)
            limits[at] = limits.get(at, Limits()).narrowed(own)
        except (ValueError, OverflowError) as error:
            raise _wrong(str(error), "constraints", name) from None
    return limits


def _wrong(message: str, *loc: str | int) -> InvalidInput:
    return InvalidInput.at(["options", *loc], message)
