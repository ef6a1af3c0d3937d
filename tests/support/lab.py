"""The real registry and service path, in process and with no cache."""

import itertools
from decimal import Decimal

import numpy as np
import pandas as pd

from whyserve import Registry
from whyserve.engine.execute import computing
from whyserve.engine.request import ExplainRequest
from whyserve.service.local import Local
from whyserve.service.work import Address, loaded_model


class Lab:
    def __init__(self, folder):
        self.registry = Registry(folder)
        self.local = Local(self.registry)
        self.service = self.local.service
        self._numbers = itertools.count()

    def register(self, model, data, **spec):
        model_id = f"model-{next(self._numbers)}"
        self.registry.register(model_id, model, data, **spec)
        return model_id

    def explain(self, model_id, rows=None, **fields):
        fields["model_id"] = model_id
        for name in ("background", "labels"):
            if isinstance(fields.get(name), pd.DataFrame | pd.Series | np.ndarray):
                fields[name] = as_json(fields[name])
        if isinstance(rows, pd.DataFrame | np.ndarray):
            return self.local.explain(fields, rows)
        return self.local.explain(fields | {"instances": rows})

    def describe(self, model_id):
        return self.local.model(model_id)

    def context(self, model_id, **fields):
        plan = self.service.plan(ExplainRequest(model_id=model_id, **fields))
        with computing(loaded_model(Address.of(plan.version)), plan) as context:
            return context


def as_json(rows):
    """A table as JSON instances, with null for gaps and every digit kept."""
    if isinstance(rows, pd.DataFrame):
        records = rows.astype(object).where(rows.notna(), None).to_dict("records")
        return [{k: _cell(v) for k, v in record.items()} for record in records]
    cells = np.asarray(rows).astype(object)
    cells[pd.isna(cells)] = None
    return cells.tolist()


def _cell(value):
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, pd.Interval):
        return str(value)
    return value.isoformat() if hasattr(value, "isoformat") else value


def attributions(result, field="attribution"):
    """One row per explanation, with the features in schema order."""
    table = pd.DataFrame(
        [{a["feature"]: a[field] for a in e["attributions"]} for e in result["explanations"]]
    )
    request = result["request"]
    group_of = {c: group for group, columns in request["groups"].items() for c in columns}
    columns = (request["instances"] or [{}])[0]
    order = [name for name in dict.fromkeys(group_of.get(c, c) for c in columns) if name in table]
    return table[order + [name for name in table if name not in order]]
