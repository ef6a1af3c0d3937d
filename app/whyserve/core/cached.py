"""A cached property that takes no lock."""

import functools
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: TID251
        """As in Python 3.12. In 3.11, all instances share one lock while a value is computed.

        Work that paused at a checkpoint would keep that lock, and the next call would hang on it.
        """

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = vars(instance)[self.attrname] = self.func(instance)
            return value
