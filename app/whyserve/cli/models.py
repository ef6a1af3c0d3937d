"""The commands `register` and `models`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from whyserve.cli import flags
from whyserve.cli.messages import say, warn
from whyserve.core.errors import InvalidInput


def register(
    context: typer.Context,
    model_id: Annotated[str, typer.Argument(help="The name to explain it by.")],
    file: Annotated[
        str | None,
        typer.Argument(help="A model file, or an MLflow folder or URI. None for a remote model."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(help="Typical inputs. Default: an MLflow model's example.", metavar="FILE"),
    ] = None,
    target: flags.Target = None,
    spec: Annotated[
        Path | None,
        typer.Option(help="A JSON file of groups, backgrounds, reasons and more.", metavar="FILE"),
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Allow a file that runs code, such as a pickle.")
    ] = False,
    if_changed: Annotated[
        bool, typer.Option("--if-changed", help="Store nothing if the newest version is the same.")
    ] = False,
    tag: Annotated[
        list[str] | None,
        typer.Option(help="Shown with the version. Repeatable.", metavar="NAME=TEXT"),
    ] = None,
    code: Annotated[
        list[str] | None,
        typer.Option(help="A module, file or folder that it needs. Repeatable.", metavar="PATH"),
    ] = None,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    date_order: flags.DateOrder = None,
    sheet: flags.Sheet = None,
    header_row: flags.HeaderRow = None,
    na: flags.Na = None,
    text: flags.Text = None,
) -> None:
    """Store a model as the next version of MODEL_ID."""
    fields: dict[str, Any] = (read_spec(spec) if spec else {}) | (
        {"target": target} if target else {}
    )
    if tag:
        fields["tags"] = fields.get("tags", {}) | dict(map(_parse_tag, tag))
    if code:
        fields["code"] = [*fields.get("code", ()), *code]
    place = flags.open_registry(registry, url)
    dialect = flags.dialect_flags(context)
    newest = {m["id"]: max(m["versions"]) for m in place.models()} if if_changed else {}
    fields |= {"if_changed": True} if if_changed else {}
    version, warnings = place.register(model_id, file, data, fields, trust, dialect)
    for warning in warnings:
        warn(warning)
    model = place.model(model_id, version)
    done = "Unchanged:" if version == newest.get(model_id) else "Registered"
    say(f"{done} {model_id}, version {version}, in {place.name}")
    say(f"Fingerprint: {model['fingerprint']}")
    if inherited := model.get("inherited"):
        say(f"Inherited: {', '.join(inherited)}")
    if (live := model["aliases"].get("default", version)) != version:
        say(f"Version {live} stays live, until the alias `default` is moved.")
    say(f"Explained by default with {model['auto']}, in {model['units'][0]}.")


def models(
    model_id: Annotated[str | None, typer.Argument(help="Describe this one in full.")] = None,
    model_version: flags.Version = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    registry: flags.RegistryFolder = None,
    url: flags.Url = None,
) -> None:
    """List the models, or show one's columns and methods."""
    from whyserve.cli import views

    place = flags.open_registry(registry, url)
    found = place.model(model_id, model_version) if model_id else {"models": place.models()}
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    elif model_id:
        views.show_model(found)
    elif found["models"]:
        views.show_models(found["models"])
    else:
        say(f"There are no models in {place.name}. Add one with `whyserve register`.")


def copy(
    source: Annotated[
        str, typer.Argument(metavar="FROM", help="A folder, or s3://, gs://, az://.")
    ],
    target: Annotated[str, typer.Argument(metavar="TO", help="The same.")],
) -> None:
    """Copy a registry, with its numbers, aliases and fingerprints."""
    from whyserve.registry import Registry
    from whyserve.registry.copying import copy_registry

    for model_id, number, is_new in copy_registry(Registry(source), Registry(target)):
        say(f"{'Copied' if is_new else 'Already there:'} {model_id}, version {number}")
    say("Jobs and the decision log are not copied.")


def _parse_tag(given: str) -> tuple[str, str]:
    name, equals, text = given.partition("=")
    if not equals:
        raise InvalidInput.at(["--tag"], "write a tag as NAME=TEXT, such as git=3f2a")
    return name, text


def read_spec(path: Path) -> dict[str, Any]:
    """The fields of a spec file, which may hold nothing else. Its paths start at its folder."""
    from pydantic import ValidationError

    from whyserve.model.spec import Spec

    def located(background: Any) -> Any:
        return path.parent / background if isinstance(background, str) else background

    fields = flags.read_json_object(path)
    try:
        spec = Spec.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error.errors(), "spec") from None
    if spec.backgrounds:
        fields["backgrounds"] = {name: located(given) for name, given in spec.backgrounds.items()}
    if spec.code:  # a name that is no file there is a module's
        beside = {entry: path.parent / entry for entry in spec.code}
        fields["code"] = [str(at) if at.exists() else entry for entry, at in beside.items()]
    return fields | {"background": located(spec.background)}
