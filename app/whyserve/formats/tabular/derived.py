"""The spec's `derived`: which raw columns each column of the user's own step reads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.tabular.arithmetic import TracedColumn
from whyserve.structure.encoding import WRONG_DERIVED

_NAMES_SHOWN = 30


class Declarations:
    """Matches the declared names with the columns that steps make."""

    def __init__(
        self, derived: Mapping[str, Sequence[str]], schema: Schema, sees_all_steps: bool
    ) -> None:
        self._names = schema.names
        self._reads: dict[str, set[int]] = {}
        self._made: dict[str, None] = {}
        self._all_are_named = sees_all_steps
        for name, columns in derived.items():
            if not columns:
                raise _wrong(name, "name the raw columns that it reads")
            if unknown := [column for column in columns if column not in schema.names]:
                raise _wrong(name, f"the data has no column {unknown[0]!r}")
            self._reads[name] = {schema.names.index(column) for column in columns}

    def names_of(self, step: Any, result: Any, branch: str | None) -> list[tuple[str, ...]]:
        """What each column of a step's result may be called, most particular first."""
        width = int(np.prod(np.shape(result)[1:]))
        own = getattr(result, "columns", None)
        if own is None and self._reads:
            with suppress(Exception):
                own = step.get_feature_names_out()
        if own is None or len(own) != width:
            own, self._all_are_named = [f"x{at}" for at in range(width)], False
        names: list[tuple[str, ...]] = [
            (f"{branch}__{name}", str(name), branch) if branch else (str(name),) for name in own
        ]
        self._made |= dict.fromkeys(name for each in names for name in each)
        return names

    def reads(self, names: tuple[str, ...], seen: list[TracedColumn]) -> set[int] | None:
        """The declared positions of a column that was seen to depend on these inputs."""
        name = next((name for name in names if name in self._reads), None)
        if name is None:
            return None
        for traced in seen:
            if self._reads[name].isdisjoint(traced.reads):
                raise _wrong(
                    name,
                    f"it also changes with {self._names[traced.source]!r}; add that column",
                )
        return self._reads[name]

    def check_names(self) -> None:
        """A name can be told to be wrong only if the steps name all their columns."""
        unknown = [name for name in self._reads if name not in self._made]
        if unknown and self._all_are_named:
            new = [name for name in self._made if name not in self._names][:_NAMES_SHOWN]
            hint = f"; its steps add {', '.join(new)}" if new else ""
            raise _wrong(unknown[0], f"no step makes such a column{hint}")


def _wrong(name: str, message: str) -> InvalidInput:
    return InvalidInput.at(["derived", name], message, code=WRONG_DERIVED)
