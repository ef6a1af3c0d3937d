"""The commands, settings and Python names that programs rely on, as JSON."""

import inspect
import json
from typing import get_type_hints

import typer.main
from typer.testing import CliRunner

import whyserve
from whyserve.api.app import Settings  # here in every release, unlike its own module
from whyserve.cli import app
from whyserve.nn import SENet

_OF_A_FLAG = ("opts", "secondary_opts", "required", "default", "nargs", "multiple", "is_flag")


def current():
    surface = {"commands": _commands(), "settings": _settings(), "python": _python()}
    return json.loads(json.dumps(surface, default=str))


def _commands():
    root = typer.main.get_command(app)
    return {
        name: {
            "help": CliRunner().invoke(app, [*name.split(), "-h"], env={"COLUMNS": "200"}).output,
            "parameters": [
                {key: getattr(parameter, key, None) for key in _OF_A_FLAG}
                for parameter in command.params
            ],
        }
        for name, command in {"": root, **root.commands}.items()
    }


def _settings():
    """Each variable's default, but for the one that depends on the machine."""
    prefix = Settings.model_config["env_prefix"]
    return {
        prefix + name.upper(): None if name == "workers" else field.default
        for name, field in Settings.model_fields.items()
    }


def _python():
    classes = [getattr(whyserve, name) for name in whyserve.__all__]
    classes += [get_type_hints(f)["return"] for f in (whyserve.Client.verify, whyserve.Result.plot)]
    return {kind.__name__: _class(kind) for kind in (*classes, SENet) if inspect.isclass(kind)}


def _class(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("whyserve")]
    members = {name: getattr(kind, name) for base in ours for name in vars(base)}
    return {
        "bases": [base.__name__ for base in kind.__mro__],
        "constants": {
            name: member
            for name, member in members.items()
            if isinstance(member, str | int) and not name.startswith("_")
        },
        "methods": {
            name: [
                {"name": p.name, "kind": p.kind.name, "default": repr(p.default)}
                for p in inspect.signature(member).parameters.values()
            ]
            for name, member in members.items()
            if (inspect.isfunction(member) or inspect.ismethod(member))
            and (not name.startswith("_") or name.endswith("_"))
        },
    }
