"""Bring a manifest of an older format up to the current one, in memory, as it is read.

A stored file is never rewritten, and its fingerprint stays. Only the current format is written.
"""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from whyserve.formats.rankers import has_ranking_objective
from whyserve.modalities.image.conversion import Conversion
from whyserve.model.verify import additive_capabilities

FORMAT_VERSION = 3

_READ_LESS = "the release that registered it read fewer kinds of model; register it again"

Fields = dict[str, Any]  # a manifest as JSON


def migrate(fields: Fields, model_file: Callable[[str], Path] | None) -> None:
    """Change the fields in place. A field that an older format lacks takes its default."""
    if fields["format_version"] < 3:
        _to_format_3(fields)
        # These formats stored a library's ranker as a regression, which only its file shows.
        is_regression = fields["profile"]["task"] == "regression"
        if is_regression and model_file and has_ranking_objective(fields["format"], model_file):
            fields["profile"]["ranking"] = {}
    fields["format_version"] = FORMAT_VERSION


def _to_format_3(fields: Fields) -> None:
    """From format 2, or from format 1, which is a subset of it."""
    _to_one_structure(fields["profile"])
    settings = fields["settings"]
    if fields["format"] == "remote":
        settings["dialect"].setdefault("feeds", None)
        settings["dialect"]["strict"] = settings.pop("strict", False)
    if (column := fields["profile"]["schema"]["columns"][0])["kind"] == "image":
        _to_conversions(settings, column["dtype"])


def _to_conversions(settings: Fields, form: str) -> None:
    """Every image was converted to RGB as Pillow does it, and the stored predictions hold that."""
    settings["conversion"] = asdict(Conversion(ground=None, rescues=False))
    settings |= {"form": form, "backend": None}
    if image := settings.get("image"):
        size, channels = image["size"], len(image["mean"])
        settings["shape"] = [*size, channels] if image["channels_last"] else [channels, *size]


def _to_one_structure(profile: Fields) -> None:
    """Older profiles describe a model up to three times: as it is, over columns that mix
    (`mixed`), and as margins with links (`bent`, which format 1 lacks).
    """
    profile["units"] += profile.pop("more_units", [])
    plain, size = profile["capabilities"], profile.pop("tree_size", None)
    mixed = profile.pop("mixed", None) or {"capabilities": plain, "reads": [], "tree_size": size}
    linked = profile.pop("bent", None) or {"units": [], "reason": _READ_LESS}
    exact = {name: mixed["capabilities"][name] for name in ("trees", "linear")}
    if linked["units"]:
        found = additive_capabilities(linked["straight"], has_trees=bool(linked["tree_size"]))
        exact = {name: asdict(capability) for name, capability in found.items()}
        structure = {key: linked[key] for key in ("units", "margins", "tree_size", "has_weights")}
        structure |= {"mixed_reads": linked["reads"], "traversal": linked["reach"]}
    else:
        structure = {"reason": linked["reason"], "tree_size": mixed["tree_size"]}
        structure |= {"has_weights": not exact["linear"]["reason"], "mixed_reads": mixed["reads"]}
    others = {name: plain[name] for name in ("network", "gates")}
    profile |= {"structure": structure, "capabilities": exact | others | {"splits": plain["trees"]}}
