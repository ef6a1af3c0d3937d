"""Make a record's `Figures`: from the engine's arrays, or from the JSON of an older record."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import digest
from whyserve.core.axes import features_by
from whyserve.core.wording import Json
from whyserve.decisions.records import Figures
from whyserve.methods import METHODS
from whyserve.modalities import modality_of, parse_rows
from whyserve.modalities.players import has_fixed_players
from whyserve.model.profile import Profile
from whyserve.model.target import Target
from whyserve.results.answers import PREDICTION
from whyserve.results.part import Part
from whyserve.results.served import SERVED_DIFFERS


def basis_of(profile: Profile, result: Json) -> int | None:
    """A number that results share if their attributions can be averaged; None if none can be."""
    request, method = result["request"], METHODS[result["method"]]
    if not (request["outputs"] and request["background"] and getattr(method, "adds_up", False)):
        return None
    if not has_fixed_players(profile.schema):
        return None
    parts = [request[name] for name in ("method", "units", "groups", "outputs", "background")]
    if by := request.get("by"):
        parts.append(features_by(profile.schema.axes, by)[0])
    hashed = digest(orjson.dumps([*parts, result["background"].get("reference")]))
    return int.from_bytes(hashed[:7])


def numbers_of(profile: Profile, part: Part) -> Iterator[bytes]:
    """Each row's `Figures.numbers`."""
    rows, answers = part.inputs.batch.values, part.answers
    if not (len(rows) and has_fixed_players(profile.schema)):
        return iter([b""] * len(rows))
    explained = np.concatenate([answers.values, answers.table[..., PREDICTION, None]], axis=2)
    return (row.tobytes() + own.tobytes() for row, own in zip(rows, explained, strict=True))


def figures_of(target: Target, record: Json, basis: int | None, numbers: bytes) -> Figures:
    """`record` is a whole result for one row."""
    entries, attributes = record["explanations"], record.get("attributes")
    own = next((entry for entry in entries if entry["output"] == target.name), entries[0])
    reasons, chosen = own.get("reasons"), record["request"]["outputs"] is not None
    score, answer = target.judge_row(entries, record["units"], chosen)
    return Figures(
        None if own["base_value"] is None else basis,
        None if math.isnan(score) else score,
        None if math.isnan(answer) else answer,
        SERVED_DIFFERS in own.get("warnings", ()) if "served_score" in own else None,
        orjson.dumps(attributes).decode() if attributes else None,
        None
        if reasons is None
        else orjson.dumps([[r["code"], r["feature"]] for r in reasons]).decode(),
        numbers,
    )


def figures_of_older(profile: Profile, records: Sequence[Json]) -> Iterator[Figures]:
    """Release 0.1 kept only the JSON, which has every attribution unless `top_k` cut it."""
    modality, target = modality_of(profile.schema), Target.of(profile)
    rows: Any = np.empty((len(records), 0))
    if modality.has_scalar_features:
        instances = [record["request"]["instances"][0] for record in records]
        rows = parse_rows(profile.schema, instances, ["instances"]).values
    for record, row in zip(records, rows, strict=True):
        basis, explained = basis_of(profile, record), list[float]()
        names = modality.players(record["request"]["groups"]).names if basis else ()
        for entry in record["explanations"] if basis else ():
            found = {each["feature"]: each["attribution"] for each in entry["attributions"]}
            explained += [*(found.get(name, math.nan) for name in names), entry["prediction"]]
        basis = None if np.isnan(explained).any() else basis
        yield figures_of(target, record, basis, row.tobytes() + np.array(explained).tobytes())
