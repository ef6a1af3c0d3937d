"""The registry's routes, and GET /methods."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, StrictInt

from whyserve.api.access import caller_of, require_admin
from whyserve.api.bodies import read_body, while_connected
from whyserve.api.forms import read_form
from whyserve.api.openapi import FILE, form_content, json_body, json_text
from whyserve.api.replies import json_response
from whyserve.api.runtime import Runtime, runtime_of
from whyserve.api.uploads import Upload, register_upload
from whyserve.core.errors import Conflict, Forbidden, InvalidInput
from whyserve.decisions.records import Selection
from whyserve.engine.request import parse_body
from whyserve.formats.sources import check_source
from whyserve.model.remote import check_allowed
from whyserve.model.spec import Spec
from whyserve.registry import catalog
from whyserve.registry.data import SAMPLE_ROWS
from whyserve.registry.inheriting import Policy
from whyserve.registry.listings import check_model_id
from whyserve.storage import Storage

router = APIRouter(tags=["models"])

ModelId = Annotated[str, Path(openapi_examples={"demo": {"value": "penguins"}})]
Version = Annotated[
    str | None, Query(description="A number or an alias. Default: `default`, or else the newest.")
]

_UPLOAD = {
    "model": FILE | {"description": "The model file. Its name's ending says its format."},
    "data": FILE | {"description": "Typical inputs: CSV, Parquet, JSON Lines, xlsx or npy."},
    "target": {"type": "string", "description": "The data's column of labels.", "example": ""},
    "spec": json_text(Spec) | {"description": "A Spec, as JSON.", "example": "{}"},
    "if_changed": {
        "type": "boolean",
        "description": "Store nothing if the newest version has this model, data and spec.",
        "default": False,
    },
}


class UploadFlags(BaseModel):
    if_changed: bool = False


class RegisteredVersion(catalog.ModelInfo):
    warnings: list[str]


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: StrictInt


class Alias(BaseModel):
    id: str
    alias: str
    version: int


@router.get("/methods", responses={200: {"model": catalog.MethodList}})
def list_methods() -> Response:
    """Each method, what it needs of a model, and its options."""
    return json_response(catalog.list_methods())


@router.get("/models", responses={200: {"model": catalog.ModelList}})
async def list_models(request: Request) -> Response:
    runtime = runtime_of(request)
    errors = runtime.load_errors.by_version
    return json_response(await Storage.call(catalog.list_models, runtime.registry, errors))


@router.get("/models/{id}", responses={200: {"model": catalog.ModelInfo}})
async def describe_model(request: Request, id: ModelId, version: Version = None) -> Response:
    """Its schema, outputs and units, the methods that it can use, and a request that works."""
    runtime = runtime_of(request)
    errors = runtime.load_errors.by_version
    described = await Storage.call(catalog.describe_model, runtime.registry, id, version, errors)
    return json_response(described)


@router.get("/models/{id}/sample", responses={200: {"model": catalog.Sample}})
async def read_sample(
    request: Request,
    id: ModelId,
    version: Version = None,
    limit: Annotated[int, Query(ge=1, le=SAMPLE_ROWS)] = 100,
) -> Response:
    """Rows of the stored sample, with their labels. Only an admin gets their `attributes`."""
    registry, is_admin = runtime_of(request).registry, caller_of(request).is_admin
    return await Storage.call(
        lambda: json_response(
            catalog.sample_of(registry.get(id, version), limit, is_admin=is_admin)
        )
    )


@router.get("/models/{id}/policy", responses={200: {"model": Policy}})
async def read_policy(request: Request, id: ModelId) -> Response:
    """Needs an admin key. The fields of the spec that the next version inherits unless given."""
    require_admin(request)
    registry = runtime_of(request).registry
    return await Storage.call(lambda: json_response(registry.policy(id)))


@router.post(
    "/models/{id}/versions",
    status_code=201,
    responses={
        200: {"model": RegisteredVersion, "description": "With `if_changed`, nothing had changed."},
        201: {"model": RegisteredVersion},
    },
    openapi_extra={"requestBody": {"required": True, "content": form_content(_UPLOAD, ["data"])}},
)
async def register_version(request: Request, id: str) -> Response:
    """Needs an admin key. Files that can run code also need `--trust-uploads`."""
    runtime, caller = runtime_of(request), require_admin(request)
    check_model_id(id)
    async with read_form(request) as form:
        fields = await form.json("spec") | form.texts("target")
        spec = parse_body(Spec, fields, "spec")
        if any(isinstance(rows, str) for rows in (spec.background, *spec.backgrounds.values())):
            raise InvalidInput.at(["spec"], "a background is rows or a count here, not a path")
        if spec.code:
            raise InvalidInput.at(["spec", "code"], "this names files, which a server can't open")
        if spec.remote:
            if not caller.owner:
                raise Forbidden(
                    "Registering a URL over HTTP needs an admin key, one of WHYSERVE_ADMIN_KEYS.",
                    code="admin_only",
                )
            check_allowed(spec.remote, runtime.settings.remote_hosts)
        model, data = await form.file("model"), await form.file("data")
        flags = parse_body(UploadFlags, form.texts("if_changed"))
        trust = runtime.settings.trust_uploads
        upload = Upload(id, model, data, fields, form.dialect(), trust, flags.if_changed)
        if not upload.is_bundle:
            check_source(model, spec, trust=trust)
        elif data or fields:
            raise InvalidInput.at(["model"], "this file holds its own data and spec")
        async with runtime.registrations:
            earlier = await Storage.call(runtime.registry.versions, id)
            registering = register_upload(runtime.registry, upload)
            number, warnings = await while_connected(request, registering)
    described = await Storage.call(catalog.describe_model, runtime.registry, id, number)
    location = f"/models/{id}?version={number}"
    status = 200 if number in earlier else 201
    return json_response(described | {"warnings": warnings}, status, Location=location)


@router.delete("/models/{id}/versions/{version}", status_code=204)
async def retire_version(request: Request, id: str, version: int) -> None:
    """Needs an admin key. The version's number is never used again."""
    require_admin(request)
    await Storage.call(_retire, runtime_of(request), id, version)


def _retire(runtime: Runtime, id: str, version: int) -> None:
    runtime.jobs.check_unused(id, version)
    if (
        version in runtime.registry.versions(id)
        and runtime.log.page(Selection(model_id=id, version=version), None, 1)[0]
    ):
        raise Conflict(
            "The decision log has records of this version, and a replay needs it.",
            code="version_in_use",
        )
    runtime.registry.retire(id, version, unrecorded=True)


@router.put(
    "/models/{id}/aliases/{alias}",
    responses={200: {"model": Alias}},
    openapi_extra=json_body(AliasTarget, {"first": {"value": {"version": 1}}}),
)
async def set_alias(
    request: Request,
    id: ModelId,
    alias: Annotated[str, Path(openapi_examples={"demo": {"value": "champion"}})],
) -> Response:
    """Needs an admin key."""
    require_admin(request)
    version = (await read_body(request, AliasTarget)).version
    await Storage.call(runtime_of(request).registry.set_alias, id, alias, version)
    return json_response({"id": id, "alias": alias, "version": version})


@router.delete("/models/{id}/aliases/{alias}", status_code=204)
async def delete_alias(request: Request, id: str, alias: str) -> None:
    """Needs an admin key."""
    require_admin(request)
    await Storage.call(runtime_of(request).registry.delete_alias, id, alias)
