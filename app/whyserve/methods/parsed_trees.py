"""What the methods that read a model's parsed form by raw column have in common."""

import importlib
import sys
from typing import Any

import numpy as np

from whyserve.core.imports import importing
from whyserve.core.method import Context, Scope
from whyserve.core.model import Model, Units
from whyserve.core.pacing import uninterrupted
from whyserve.core.schema import Players, Schema
from whyserve.structure.parsed import parsed_form


def is_column_wise(scope: Scope, units: Units) -> bool:
    """Whether each parsed column is known, and not only found by trial, to read one raw column."""
    bent = scope.profile.bent
    return bool(bent and units in bent.units and not bent.reads and not scope.profile.probed)


def column_wise_form(context: Context, units: Units) -> Model | None:
    parsed = parsed_form(context.model, context.sample) if is_column_wise(context, units) else None
    return parsed if parsed and parsed.bent and units in parsed.bent.bends else None


def each_column(schema: Schema) -> Players:
    return Players(schema.names, np.arange(schema.width))


def kernels(module: str) -> Any:
    """Its import compiles them or loads them from disk, which later requests need too."""
    if (name := f"whyserve.{module}") not in sys.modules:
        with uninterrupted(), importing():
            importlib.import_module(name)
    return sys.modules[name]
