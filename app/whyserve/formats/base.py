"""What a model format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from whyserve.core.arrays import Floats
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.formats.reference import Answers, Reference
from whyserve.model.predictor import Predictor
from whyserve.model.spec import Spec

FormatState = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """A live model, with whatever the place that it came from knew about it."""

    model: Any
    columns: list[str] | None = None
    example: pd.DataFrame | None = None  # stands in when no data is given
    origin: dict[str, Any] = field(default_factory=dict)


class Format(ABC):
    """Stores a live model in a version's folder, and loads it from there.

    Every format is imported to recognise a model, so import its library only when needed.
    """

    name: ClassVar[str]  # stored in manifests: never rename one

    @abstractmethod
    def claims(self, model: Any) -> bool:
        """Whether a live object is of this format."""

    def generates_text(self, model: Any) -> bool:
        """Whether a live object is a language model, so that its task is `generation`."""
        return False

    def column_names(self, model: Any) -> list[str] | None:
        """The raw columns that the model names, in its own order."""
        return None

    @abstractmethod
    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        """Write the model into an empty folder, leaving the object unchanged.

        Returns JSON data that `load` gets back. Later releases must still read both.
        """

    def own_answers(self, model: Any, table: Any, spec: Spec) -> Answers:
        """What the live object gives for the caller's own table. Empty if it takes no table."""
        return {}

    def columns_fitted_on_none(self, model: Any) -> set[str]:
        """The columns where the model remembers None as the marker of a missing value."""
        return set()

    def id_columns(self, model: Any, schema: Schema, sample: Floats, spec: Spec) -> list[str]:
        """The columns of numbers that the model looks up in an embedding, and so are categories."""
        return []

    def save_like(
        self,
        reference: Reference | None,
        model: Any,
        folder: Path,
        schema: Schema,
        sample: Floats,
        spec: Spec,
    ) -> tuple[FormatState, Reference | None]:
        """`save` a model that is to be fed as the reference was. It also returns the reference, or
        None if the stored model can't be held to it.
        """
        return self.save(model, folder, schema, sample, spec), reference

    @abstractmethod
    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        """Read what `save` wrote."""


def comes_from(model: Any, package: str) -> bool:
    """Whether the object's class, or one that it inherits, is defined in the package."""
    return any(cls.__module__.partition(".")[0] == package for cls in type(model).__mro__)
