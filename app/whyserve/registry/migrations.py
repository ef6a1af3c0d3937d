"""Bring a manifest of an older format up to the current one, in memory, as it is read.

A stored file is never rewritten, and its fingerprint stays. Only the current format is written.
"""

from typing import Any

FORMAT_VERSION = 3

Fields = dict[str, Any]  # a manifest as JSON


def migrate(fields: Fields) -> None:
    """Change the fields in place. A field that an older format lacks takes its default."""
    if fields["format_version"] < 3:
        _to_format_3(fields)
    fields["format_version"] = FORMAT_VERSION


def _to_format_3(fields: Fields) -> None:
    """From format 2, or from format 1, which is a subset of it."""
    settings = fields["settings"]
    if fields["format"] == "remote":
        settings["dialect"].setdefault("feeds", None)
        settings["dialect"]["strict"] = settings.pop("strict", False)
