"""What a review says of a version itself: the model, its data, and registration's checks."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.registry.reference import REFERENCE
from whyserve.registry.version import ModelVersion

_PARTS = {
    "trees": "Its trees, as parsed, reproduce its predictions",
    "linear": "Its weights, as parsed, reproduce its predictions",
    "network": "Its network, as traced, reproduces its predictions",
}


def datasheet(version: ModelVersion) -> dict[str, Any]:
    manifest, profile, sample = version.manifest, version.profile, version.rows.sample
    schema, queries = profile.schema, version.rows.queries
    pairs = zip(schema.columns, sample.T, strict=False)
    return {
        "model": {
            "id": version.model_id,
            "version": version.version,
            "fingerprint": version.fingerprint,
            "registered_at": manifest.created_at,
            "format": manifest.format,
            "task": profile.public_task,
            "ranking": profile.ranking and profile.ranking.model_dump(),
            "outputs": profile.outputs,
            "decision": profile.decision and profile.decision.model_dump(),
            "inherited": version.inherited,
            "libraries": manifest.libraries,
            "tags": version.tags,
        },
        "data": {
            "sample_rows": manifest.sample_rows,
            "sample_queries": None if queries is None else int(queries.max()) + 1,
            "has_labels": manifest.has_labels,
            "backgrounds": manifest.backgrounds,
            "attributes": profile.attributes,
            "columns": [_column(column, values, version) for column, values in pairs],
        },
        "checks": _checks(version),
    }


def _column(column: Column, values: Floats, version: ModelVersion) -> dict[str, Any]:
    """An attribute's range is left out, since only an admin may read its stored values."""
    described = {"name": column.name, "kind": column.kind, "is_read": not column.unread}
    if column.unread or version.profile.schema.tensor_shape:
        return described
    present = values[~np.isnan(values)]
    described["missing_share"] = 1 - len(present) / len(values)
    if column.discrete or column.name in version.profile.attributes or not len(present):
        return described | {"distinct": len(np.unique(present))}
    bounds = np.quantile(present, [0, 0.5, 1], method="lower").tolist()
    return described | dict(zip(("min", "median", "max"), map(column.display, bounds), strict=True))


def _checks(version: ModelVersion) -> list[dict[str, Any]]:
    """Those that its manifest shows. A version that fails a required one is never stored."""
    checks = ["It gives the same predictions each time, and for a row alone as in a batch"]
    if REFERENCE in version.manifest.files:
        checks.append("The stored copy predicts as the owner's own object did, on the owner's data")
    found = [{"check": text, "passed": True, "note": None} for text in checks]
    parts = {name: each for name, each in version.profile.capabilities.items() if name in _PARTS}
    for name, capability in parts.items():
        if capability.reason is None:
            note = f"in {', '.join(capability.units)}" if capability.units else None
            found.append({"check": _PARTS[name], "passed": True, "note": note})
    if all(each.reason for each in parts.values()):
        note = version.profile.structure.reason or "so it is explained from its predictions alone"
        found.append(
            {"check": "Its parts add up to its predictions", "passed": False, "note": note}
        )
    return found
