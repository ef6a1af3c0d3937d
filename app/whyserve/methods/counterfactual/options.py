"""What a caller may ask of a counterfactual."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, Field

from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput
from whyserve.methods.named import parse_value, position_of
from whyserve.model.method import Options, Scope


class Target(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    output: str | None = Field(None, description="Default: the output that would be explained.")
    min: float | None = Field(None, description="In the request's units.")
    max: float | None = None


class Constraint(Options):
    min: Any = Field(None, description="Default: the least in the stored sample.")
    max: Any = Field(None, description="Default: the most in the stored sample.")
    direction: Literal["increase", "decrease"] | None = None
    values: list[Any] | None = Field(None, max_length=10_000, description="All that it may become.")


class CounterfactualOptions(Options):
    target: Target | None = Field(
        None, description="Default: the other side of the decision, else another class."
    )
    mutable: list[str] | None = Field(
        None, description="The columns or groups that may change. Default: all."
    )
    constraints: dict[str, Constraint] = Field({}, description="By column: what a change may be.")
    max_changes: int = Field(3, ge=1, le=20, description="The most columns that one plan changes.")
    count: int = Field(
        1, ge=1, le=20, description="The most plans, each with another set of columns."
    )


def check_options(scope: Scope, options: CounterfactualOptions) -> None:
    profile, target = scope.profile, options.target
    if target is None and profile.task != "classification" and not profile.decision:
        raise _wrong('say what the prediction should be, such as {"max": 100}', "target")
    if target:
        if target.output not in (None, *profile.outputs):
            raise _wrong(
                f"the model's outputs are {', '.join(profile.outputs[:50])}", "target", "output"
            )
        if target.min is None and target.max is None:
            raise _wrong("give min, max or both", "target")
        if target.min is not None and target.max is not None and target.min > target.max:
            raise _wrong("min is above max", "target")
    mutable_positions(scope, options)
    for name, constraint in options.constraints.items():
        column = profile.schema.columns[position_of(profile.schema, name, "constraints", name)]
        _check_constraint(column, constraint)


def mutable_positions(scope: Scope, options: CounterfactualOptions) -> list[int]:
    schema, players = scope.profile.schema, scope.players
    if options.mutable is None:
        return list(range(schema.width))
    positions: set[int] = set()
    for at, name in enumerate(options.mutable):
        is_group = name in players.names and name not in schema.names
        own = (
            players.positions(players.names.index(name))
            if is_group
            else [position_of(schema, name, "mutable", at)]
        )
        positions.update(np.array(own).tolist())
    return sorted(positions)


def _check_constraint(column: Column, constraint: Constraint) -> None:
    loc = ("constraints", column.name)
    low, high = (parse_value(column, end, {}, *loc) for end in (constraint.min, constraint.max))
    if (
        column.kind == "text"
        and not column.ordered
        and (constraint.direction or not np.isnan([low, high]).all())
    ):
        raise _wrong("its categories have no order; list the values that it may take", *loc)
    if low > high:
        raise _wrong("min is above max", *loc)
    if any(math.isnan(parse_value(column, value, {}, *loc)) for value in constraint.values or ()):
        raise _wrong("a plan never makes a value missing", *loc, "values")


def _wrong(message: str, *loc: str) -> InvalidInput:
    return InvalidInput.at(["options", *loc], message)
