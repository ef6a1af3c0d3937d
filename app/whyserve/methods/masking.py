"""What the methods share that play a masker's games: exact_shap, kernel_shap and others."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import create_model

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.modalities.masker import Masked, Masker
from whyserve.modalities.table.mask import ColumnMasker
from whyserve.model.method import Attribution, Context, Options, RowMethod, Scope

# Model rows for an instance with parts, by whether the model is slow.
USUAL_EVALUATIONS = {False: 8_000, True: 600}


class MaskingMethod(RowMethod[Any]):
    """It needs only predictions, so it serves every modality, through that one's masker."""

    parts_options: ClassVar[type[Options]] = Options  # in place of `options`, for words and such

    def __init__(self, masker: type[Masker] = ColumnMasker) -> None:
        self.masker = masker
        own = self.own_options()
        if masker.options is not Options:
            name = f"{masker.options.__name__.removesuffix('Options')}{type(self).__name__}Options"
            bases = (masker.options,) if own is Options else (own, masker.options)
            own = create_model(name, __base__=bases)
        self.options = own

    def own_options(self) -> type[Options]:
        """Its options for this masker, without the masker's."""
        return self.parts_options if self.masker.has_parts else self.options

    def for_modality(self, modality: Any) -> Self:
        return type(self)(modality.masker)

    def unsupported_reason(self, scope: Scope, options: Any) -> str | None:
        return self.masker(scope, options).unsupported_reason()

    def reference(self, scope: Scope, options: Any) -> str | None:
        return self.masker(scope, options).reference()

    def values_per_output(self, scope: Scope, options: Any) -> int:
        return self.masker(scope, options).values_per_output()

    def explain(
        self, context: Context, options: Any, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        masker, found = self.masker(context, options), list[Attribution]()
        for space, group in groupby(masker.mask_all(context, rows), lambda m: m.space):
            masked = list(group)
            part = slice(len(found), len(found) + len(masked))
            wanted = np.array([*map(masked[0].outputs, outputs[part])])
            if len(space.players):
                estimates = self.estimate(context, options, masked, wanted)
            else:  # a text with no words is its own reference
                own = space.score(masked[0].row[None])[:, wanted[0]]
                nothing, exact = np.zeros((*own.shape, 0)), np.array([self.adds_up])
                estimates = iter([Attribution(nothing, own, own, exact, None, [[{}] * own.size])])
            found += [each.pool(own) for each, own in zip(masked, estimates, strict=True)]
        return Attribution.concat(found)

    @abstractmethod
    def estimate(
        self, context: Context, options: Any, masked: list[Masked], outputs: Ints
    ) -> Iterator[Attribution]:
        """The values of each instance's own players. These instances have one space."""
