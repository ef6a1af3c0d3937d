"""The table of modalities. The first that claims a model's schema handles its instances."""

from typing import Any

from whyserve.core.batch import Batch
from whyserve.core.schema import Schema
from whyserve.modalities.base import Modality, RegistrationData
from whyserve.modalities.faults import Loc, RowFaults
from whyserve.modalities.generation import Generation
from whyserve.modalities.image import Image
from whyserve.modalities.table import Table
from whyserve.modalities.tensor import Tensor
from whyserve.modalities.text import Text
from whyserve.model.spec import Spec

MODALITIES: list[type[Modality]] = [Generation, Tensor, Image, Text, Table]


def modality_of(schema: Schema) -> Modality:
    return next(modality(schema) for modality in MODALITIES if modality.claims(schema))


def read_data(data: Any, labels: Any, spec: Spec) -> RegistrationData | None:
    """A registration's `data`, if a modality takes it as its own. Otherwise it is a table."""
    return next(filter(None, (each.read_data(data, labels, spec) for each in MODALITIES)), None)


def parse_rows(schema: Schema, data: Any, loc: Loc = ("instances",)) -> Batch:
    """Parse a table, an array or a list of JSON instances. Errors name their place under `loc`."""
    return modality_of(schema).parse(data, RowFaults(loc))
