"""A version is stored in the oldest format that holds it, so that a fleet can upgrade in turns."""

from collections.abc import Callable
from typing import Any

from whyserve.core.spec import Spec
from whyserve.formats.pickling import VARIABLES

Fields = dict[str, Any]  # a manifest as JSON

_FIRST_FORMATS = {"remote", "xgboost", "lightgbm", "catboost", "torch", "onnx", "sklearn"}
_FIRST_SPEC = {
    *("target", "background", "backgrounds", "groups", "categorical", "task", "outputs"),
    *("output_units", "missing", "inputs", "gates", "reasons", "remote"),
}

# What a reader of format 1 would fail on or, worse, overlook.
_NEEDS_FORMAT_2: list[Callable[[Fields], bool]] = [
    lambda fields: fields["format"] not in _FIRST_FORMATS,
    lambda fields: not fields["spec"].keys() <= _FIRST_SPEC,
    lambda fields: any(name.endswith(VARIABLES) for name in fields["files"]),
    lambda fields: "layout" in fields["settings"],
    lambda fields: "feeds" in fields["settings"].get("dialect", {}),
]


def in_oldest_format(fields: Fields, spec: Spec) -> Fields:
    """Later fields of the spec are left out where they have their defaults."""
    kept = _FIRST_SPEC | spec.model_dump(exclude_defaults=True).keys()
    fields = fields | {"spec": {k: v for k, v in fields["spec"].items() if k in kept}}
    needed = 2 if any(needs(fields) for needs in _NEEDS_FORMAT_2) else 1
    return fields | {"format_version": max(needed, fields["format_version"])}
