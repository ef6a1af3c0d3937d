"""Check a spec's `actions` against the model's columns and its data."""

import warnings
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.core.errors import DataWarning, InvalidInput
from whyserve.core.schema import Schema
from whyserve.modalities import modality_of
from whyserve.model.actions import ActionsSpec, Constraint
from whyserve.model.column_values import ColumnValues
from whyserve.model.formulas import Formula
from whyserve.model.limits import Limits
from whyserve.model.spec import Spec

_COMPARED = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_ROUGHLY = 0.01  # a declared column may have been computed before its parts were rounded


def enforced_actions(spec: Spec, schema: Schema) -> ActionsSpec | None:
    """What every plan of the version obeys. Its `fixed` has each column that no plan changes."""
    if (actions := spec.actions) is None:
        return None
    fixed = [
        column
        for name in actions.fixed
        for column in ([name] if name in schema.names else schema.groups.get(name, [name]))
    ]
    return actions.model_copy(update={"fixed": [*dict.fromkeys(fixed)]})


def checked_actions(spec: Spec, schema: Schema, rows: Floats) -> ActionsSpec | None:
    """The spec's actions, with their values as JSON has them."""
    if (actions := spec.actions) is None:
        return None
    if not modality_of(schema).has_scalar_features:
        raise _wrong("plans need a table of numbers and categories")
    columns = dict(zip(schema.names, schema.columns, strict=True))
    fixed = [name for name in actions.fixed if name not in schema.groups]
    for name in (*fixed, *actions.constraints, *actions.linked_columns):
        if name not in columns:
            raise _wrong(f"the model has no column {name[:100]!r}", name[:100])
    try:
        TopologicalSorter({name: parts[::2] for name, parts in actions.computed.items()}).prepare()
    except CycleError as error:
        raise _wrong("it is computed from itself", "computed", error.args[1][0]) from None
    for name in actions.computed:
        _check_formula(actions, name, schema, rows)
    for at in range(len(actions.relations)):
        _check_relation(actions, at, schema, rows)
    constraints = {
        name: _as_json(columns[name], constraint)
        for name, constraint in actions.constraints.items()
    }
    return actions.model_copy(update={"constraints": constraints})


def _as_json(column: Column, given: Constraint) -> Constraint:
    texts: dict[int, str] = {}

    def shown(value: Any) -> Any:
        return column.display(column.parse(value, texts), texts)

    try:
        Limits.parse(column, given, texts)
    except (ValueError, OverflowError) as error:
        raise _wrong(str(error), "constraints", column.name) from None
    values = given.values and [*map(shown, given.values)]
    return given.model_copy(
        update={"min": shown(given.min), "max": shown(given.max), "values": values}
    )


def _check_formula(actions: ActionsSpec, name: str, schema: Schema, rows: Floats) -> None:
    formula = Formula.declared(schema, name, actions.computed[name])
    for at in (own := formula.position, *formula.parts):
        if schema.columns[at].kind not in ("number", "integer", "boolean"):
            raise _wrong(f"{schema.names[at]} doesn't hold numbers", "computed", name)
    misses = formula.misses_in(rows)
    step = ColumnValues.of(schema.columns[own], rows[:, own]).step
    known = rows[:, own][~np.isnan(misses) & (rows[:, own] != 0)]  # zeros fit many formulas
    wrong = np.count_nonzero(misses > step + _ROUGHLY * abs(rows[:, own]))
    said = " ".join(formula.said(schema))
    fault = f"{name} is not {said} in {wrong:,} of the {len(rows):,} rows"
    if wrong > len(known) / 2:
        raise _wrong(fault, "computed", name)
    if wrong:
        warnings.warn(f"{fault}. Plans compute it so all the same.", DataWarning, stacklevel=2)


def _check_relation(actions: ActionsSpec, at: int, schema: Schema, rows: Floats) -> None:
    left, comparison, right = actions.relations[at]
    positions = [schema.names.index(name) for name in (left, right)]
    kinds = {schema.columns[position].kind for position in positions}
    if left == right or not (kinds <= {"number", "integer", "boolean"} or kinds == {"datetime"}):
        raise _wrong("a relation is between two columns of numbers, or of dates", "relations", at)
    pairs = rows[:, positions][~np.isnan(rows[:, positions]).any(axis=1)]
    if wrong := np.count_nonzero(~_COMPARED.get(comparison, np.equal)(*pairs.T)):
        warnings.warn(
            f"{left} {comparison} {right} is false in {wrong:,} of {len(rows):,} rows of the data. "
            "A plan that changes either column makes it true.",
            DataWarning,
            stacklevel=2,
        )


def _wrong(message: str, *loc: str | int) -> InvalidInput:
    return InvalidInput.at(["spec", "actions", *loc], message)
