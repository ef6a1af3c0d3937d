"""Read what KServe's logger passes on: requests and responses of its V1 and V2 protocols."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.wording import Json

REQUEST = "org.kubeflow.serving.inference.request"
RESPONSE = "org.kubeflow.serving.inference.response"


def instances_of(body: Json, schema: Schema) -> list[Any]:
    """A request's rows, as POST /explain takes them."""
    given = body.get("instances", body.get("inputs"))
    if not isinstance(given, list) or not given:
        raise InvalidInput.at(["data"], "expected a predict request, with instances or inputs")
    if not (isinstance(given[0], dict) and given[0].keys() >= {"name", "shape", "data"}):
        return as_rows(given, schema)
    tensors = _tensors(given)
    if len(tensors) == 1 and (schema.tensor_shape or not tensors.keys() & set(schema.names)):
        (cells,) = tensors.values()
        return cells.reshape(-1, *(schema.tensor_shape or [schema.width])).tolist()
    columns = {name: cells.reshape(-1).tolist() for name, cells in tensors.items()}
    return as_rows([columns], schema)


def served_in(body: Json) -> list[Any]:
    """A response's answer for each row. Of several outputs, the one that holds scores."""
    given = body.get("predictions", body.get("outputs"))
    if not isinstance(given, list) or not given:
        raise InvalidInput.at(["data"], "expected a predict response, with predictions or outputs")
    if not (isinstance(given[0], dict) and given[0].keys() >= {"name", "shape", "data"}):
        return given
    tensors = [*_tensors(given).values()]
    cells = next((each for each in tensors if isinstance(each.flat[0], float)), tensors[0])
    return cells.reshape(len(cells), -1).tolist()


def as_rows(instances: list[Any], schema: Schema) -> list[Any]:
    """KServe's own servers also read an instance as a small table: a list for each column."""
    if schema.tensor_shape or not _holds_lists(instances[0]):
        return instances
    rows: list[Any] = []
    for at, instance in enumerate(instances):
        if not _holds_lists(instance) or len(set(map(len, instance.values()))) > 1:
            raise InvalidInput.at(["instances", at], "expected lists of one length, by column")
        columns = zip(*instance.values(), strict=True)
        rows += (dict(zip(instance, cells, strict=True)) for cells in columns)
    return rows


def _holds_lists(instance: Any) -> bool:
    return isinstance(instance, dict) and set(map(type, instance.values())) == {list}


def _tensors(given: list[Any]) -> dict[str, Any]:
    """Data is row-major, whether flat or nested."""
    return {
        str(each["name"]): np.array(each["data"], dtype=object).reshape(each["shape"])
        for each in given
    }
