"""The OpenAPI document. Routes read their own bodies, so they describe them here."""

from __future__ import annotations

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from whyserve.api.guard import PUBLIC
from whyserve.api.replies import FORMATS, JSON, PROBLEM, Problem
from whyserve.engine.request import ExplainRequest
from whyserve.methods import METHODS
from whyserve.presentation import reports
from whyserve.presentation.reports.tables import LAYOUTS
from whyserve.readers import Dialect

Json = dict[str, Any]

FILE = {"type": "string", "format": "binary"}
RESULT_PARAMETERS = [
    {"name": "format", "in": "query", "schema": {"enum": list(FORMATS), "default": "json"}},
    {
        "name": "layout",
        "in": "query",
        "description": "For CSV and Parquet: a line for each attribution, or for each row.",
        "schema": {"enum": list(LAYOUTS), "default": "long"},
    },
]

_SCHEMAS = "#/components/schemas/"
_bodies: dict[type[BaseModel], None] = dict.fromkeys([Problem, ExplainRequest])
_examples: dict[str, Json] = {}


def json_body(kind: type[BaseModel], examples: Json, *others: type[BaseModel]) -> Json:
    _bodies[kind] = None
    # FastAPI drops every null from the document, so examples are put in after it.
    _examples[mark := str(len(_examples))] = examples
    kinds = [{"$ref": _SCHEMAS + each.__name__} for each in (kind, *others)]
    content = {"schema": {"anyOf": kinds} if others else kinds[0], "x-examples": mark}
    return {"requestBody": {"required": True, "content": {JSON: content}}}


def json_text(kind: type[BaseModel]) -> Json:
    """A form's field that holds JSON. With `contentMediaType`, Swagger UI asks for a file."""
    _bodies[kind] = None
    return {"type": "string", "contentSchema": {"$ref": _SCHEMAS + kind.__name__}}


def form_content(fields: Json, required: list[str]) -> Json:
    """The fields, followed by those that say how to read a data file."""
    dialect = {
        name: {"type": "string", "description": field.description, "example": ""}
        for name, field in Dialect.model_fields.items()
    }
    schema = {"type": "object", "properties": fields | dialect, "required": required}
    return {"multipart/form-data": {"schema": schema}}


def result_in_any_format(kind: type[BaseModel]) -> dict[int | str, Json]:
    others = {media.partition(";")[0] for media in reports.MEDIA_TYPES.values()} - {JSON}
    return {200: {"model": kind, "content": {media: {} for media in sorted(others)}}}


def document(app: FastAPI) -> Json:
    built = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    components = built.setdefault("components", {})
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schemas = components.setdefault("schemas", {})
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    schemas |= _body_schemas()
    for path, operations in built["paths"].items():
        for operation in operations.values():
            _complete(operation, public=bool(PUBLIC.fullmatch(path)))
    return built


def _body_schemas() -> Json:
    options = {method.options: None for method in METHODS.values() if method.options.model_fields}
    _, generated = models_json_schema(
        [(kind, "validation") for kind in (*_bodies, *options)], ref_template=_SCHEMAS + "{model}"
    )
    schemas = generated["$defs"]
    for body in (kind for kind in _bodies if issubclass(kind, ExplainRequest)):
        described = schemas[body.__name__]["properties"]["options"]
        described["anyOf"] = [{"$ref": _SCHEMAS + kind.__name__} for kind in options]
    return schemas


def _complete(operation: Json, public: bool) -> None:
    content = operation.get("requestBody", {}).get("content", {}).get(JSON, {})
    if "x-examples" in content:
        content["examples"] = _examples[content.pop("x-examples")]
    responses = operation["responses"]
    responses.pop("422", None)
    problem = {PROBLEM: {"schema": {"$ref": _SCHEMAS + Problem.__name__}}}
    responses["4XX"] = {"description": "The request can't be served as it is.", "content": problem}
    responses["5XX"] = {
        "description": "502: a remote model failed. 503: try again. 504: past the time limit.",
        "content": problem,
    }
    if not public:
        operation["security"] = [{"key": []}, {}]
