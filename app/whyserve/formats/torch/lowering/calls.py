"""One basic torch operation as a rule sees it, and the table of rules."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from whyserve.gradients.graph.symbols import Symbol
from whyserve.gradients.rules import names


class NoRule(Exception):
    """The rule doesn't cover this use of its operation."""


class Operation:
    """Runs the operation. `call[name]` is an argument, with symbols or arrays for tensors."""

    def __init__(
        self, func: Any, args: Sequence[Any], kwargs: dict[str, Any], read: Callable[..., Any]
    ) -> None:
        declared = func._schema.arguments
        self.name = func.overloadpacket.__name__.strip("_")
        self.tags = func.tags
        self.tensors = {a.name: a.default_value for a in declared if not a.is_out}
        self.tensors |= dict(zip(self.tensors, args, strict=False))
        self.tensors |= {name: x for name, x in kwargs.items() if name in self.tensors}
        self._given = [a.name for a in declared[: len(args)]], self.tensors.keys() & kwargs
        self.arguments = pytree.tree_map_only(torch.Tensor, read, self.tensors)
        pure = func.overloadpacket.__name__.removesuffix("_")
        self._pure = getattr(torch.ops.aten, pure) if hasattr(torch.ops.aten, pure) else func
        self.result = func(*args, **kwargs)

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def get(self, name: str, default: Any = None) -> Any:
        return default if self.arguments.get(name) is None else self.arguments[name]

    @property
    def varying(self) -> list[str]:
        return [
            name
            for name, value in self.arguments.items()
            if any(isinstance(leaf, Symbol) for leaf in pytree.tree_leaves(value))
        ]

    def only(self, name: str) -> Symbol:
        """The one argument that may depend on the input."""
        if self.varying != [name]:
            raise NoRule
        return self[name]

    def function_of(self, *free: str) -> Callable[..., Any]:
        """The operation, never in place, with the other arguments fixed as they are at_input."""
        pure, (positional, named) = self._pure, self._given
        others = {name: value for name, value in self.tensors.items() if name not in free}
        fixed = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), others)

        def function(*values: Any) -> Any:
            given = fixed | dict(zip(free, values, strict=True))
            return pure(*(given[n] for n in positional), **{n: given[n] for n in named})

        return function


Rule = Callable[[Operation], Any]
RULES: dict[str, Rule] = {}  # by name, without the underscores at its ends


def rule(operations: str) -> Callable[[Rule], Rule]:
    """A decorator that makes a function the rule of the operations with these names."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names(operations), function))
        return function

    return register
