"""Score the caller's object on the caller's data first, and hold the served model to that."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.formats.base import Format
from whyserve.formats.library_settings import changed_settings, under
from whyserve.formats.reference import Reference, rows_apart, units_of
from whyserve.modalities import modality_of, parse_rows
from whyserve.model.spec import Spec
from whyserve.model.verified import Model
from whyserve.registry.data import Table
from whyserve.registry.raw_input import RawInput, cells_of
from whyserve.registry.unread import blanked
from whyserve.registry.version import ModelVersion

REFERENCE = "reference.npy"

_MOST_RARE_ROWS = 256
_CELLS_THROUGH_JSON = 50_000


@dataclass(frozen=True, eq=False)
class Scored:
    """The answers of the caller's own object, and the raw input that it gave them for."""

    reference: Reference
    raw_input: RawInput
    positions: Ints  # of the reference's rows in the data

    def without_unread(self, schema: Schema) -> Scored:
        """The same answers, which the served model must give without its unread columns."""
        layout = self.reference.layout.for_schema(schema)
        rows = blanked(schema, self.reference.rows)
        return replace(self, reference=replace(self.reference, layout=layout, rows=rows))


def checked_rows(table: Table, rows: Batch, kept: Ints) -> Ints:
    """Positions of the sample's rows, and of a row for each missing marker of each column."""
    missing = np.isnan(rows.values)
    rare = []
    for at in np.flatnonzero(missing.any(axis=0))[:_MOST_RARE_ROWS]:
        where = np.flatnonzero(missing[:, at])
        rare.append(where[0])
        if isinstance(table, pd.DataFrame) and table.iloc[:, at].dtype == object:
            rare += dict(zip(map(type, table.iloc[where, at]), where, strict=True)).values()
    return np.concatenate([kept, np.setdiff1d(rare, kept).astype(kept.dtype)])


def score_first(
    format_: Format,
    model: Any,
    spec: Spec,
    tables: Iterable[RawInput],
    on_none: set[str],
    rows: Batch,
    choices: list[Ints],
) -> Scored | None:
    """Call the caller's object on the first raw input and choice of rows that it takes.

    None if it takes none of them, as when a file has lost the types of its columns.
    """
    now = changed_settings()
    # A model from a file may have been fitted under a setting that this process doesn't have.
    settings = [now] if "transform_output" in now else [now, now | {"transform_output": "pandas"}]
    choices = list({len(positions): positions for positions in choices}.values())
    for raw_input in tables:
        for setting, positions in product(settings, choices):
            try:
                with warnings.catch_warnings(action="ignore"), under(setting):
                    answers = format_.own_answers(model, raw_input.take(positions), spec)
            except Exception:
                continue
            if not answers:
                return None
            if any(len(scores) != len(positions) for scores in answers.values()):
                continue
            layout = replace(raw_input.layout, settings=setting)
            values = rows.values[positions]
            if layout.container == "frame":  # where the data is silent, the model remembers
                markers = dict.fromkeys(sorted(on_none), "None") | layout.markers
                layout = replace(layout, markers=markers)
            return Scored(Reference(layout, values, answers), raw_input, positions)
    return None


def check_served(scored: Scored, model: Model) -> None:
    """Refuse a stored model whose predictions differ from those of the caller's object."""
    reference = scored.reference
    rows = _through_json(model.schema, reference.rows)
    for raw, own in reference.answers.items():
        units = units_of(model.predictor, raw=raw)
        finite = np.isfinite(own).all(axis=1)
        served = model.score_rows(rows[finite], units)
        if (apart := rows_apart(served, own[finite])).any():
            first = int(np.argmin(np.where(apart, scored.positions[finite], np.inf)))
            at = int(np.flatnonzero(finite)[first])
            raise _mismatch_error(scored, model.schema, at, served[first], own[at])


def check_markers(format_: Format, model: Any, spec: Spec, schema: Schema, scored: Scored) -> None:
    """Refuse a model that tells apart two missing markers of a column, such as None and NaN."""
    layout = scored.reference.layout
    for name, first_rows in scored.raw_input.mixed_markers.items():
        if name not in schema.read_names:
            continue
        rows = np.tile(scored.reference.rows[:_MOST_RARE_ROWS], (2, 1))
        rows[: len(rows) // 2, schema.names.index(name)] = np.nan  # the others keep its type
        answers = {}
        for marker in first_rows:
            table = replace(layout, markers=layout.markers | {name: marker}).table(schema, rows)
            with warnings.catch_warnings(action="ignore"), under(layout.settings):
                answers[marker] = next(iter(format_.own_answers(model, table, spec).values()))
        usual = next(iter(answers))
        for marker, scores in answers.items():
            if rows_apart(scores, answers[usual]).any():
                raise InvalidInput.at(
                    ["data", first_rows[marker], name],
                    f"the model tells this cell's {marker} from the {usual} in row "
                    f"{first_rows[usual]}, and a request has only null for both. Keep to one "
                    "missing marker in the column, in training and in `data`",
                    code="unfaithful_model",
                )


def _through_json(schema: Schema, rows: Floats) -> Floats:
    """The first rows as a request would bring them."""
    if not (count := _CELLS_THROUGH_JSON // schema.width):
        return rows
    sent = orjson.loads(orjson.dumps(modality_of(schema).show(Batch(rows[:count], schema.texts))))
    return np.concatenate([parse_rows(schema, sent, ["data"]).values, rows[count:]])


def _mismatch_error(
    scored: Scored, schema: Schema, at: int, served: Floats, own: Floats
) -> InvalidInput:
    reference, row = scored.reference, int(scored.positions[at])
    width = min(len(served), len(own))
    worst = int(np.abs(served[-width:] - own[-width:]).argmax()) - width
    differs = f"the model gives {own[worst]:.6g} for this row, but {served[worst]:.6g} once served"
    given = cells_of(scored.raw_input.take(scored.positions[at : at + 1]))
    unsealed = replace(schema, columns=tuple(replace(c, unread=None) for c in schema.columns))
    fed = cells_of(reference.layout.table(unsealed, reference.rows[at : at + 1]))
    for position, (before, after) in enumerate(zip(given, fed, strict=False)):
        if not schema.column_at(position).unread and not _same_cell(before, after):
            arrives = "absent" if after is None and reference.layout.is_sparse else repr(after)
            return InvalidInput.at(
                ["data", row, schema.column_at(position).name],
                f"{differs}: this cell holds {repr(before)[:80]}, which a request can only bring "
                f"as {arrives[:80]}. Keep to one type and one missing marker in the column, in "
                "training and in `data`",
                code="unfaithful_model",
            )
    return InvalidInput.at(
        ["data", row],
        f"{differs}, though every column reaches it unchanged. It reads something else, such as "
        "the frame's index, or keeps state that its pickle leaves out",
        code="unfaithful_model",
    )


def _same_cell(before: Any, after: Any) -> bool:
    before, after = (c.item() if isinstance(c, np.number) else c for c in (before, after))
    if pd.isna(before) or pd.isna(after):
        return type(before) is type(after)
    return bool(before == after) and isinstance(before, float) == isinstance(after, float)


def write_reference(folder: Path, predictions: Floats) -> None:
    """Store the served model's predictions. The caller's may vary in their last bits by run."""
    np.save(folder / REFERENCE, predictions)


def read_reference(version: ModelVersion) -> Floats:
    """Predictions in the first units for the first rows of the sample: all, where they are kept."""
    if REFERENCE not in version.manifest.files:
        return version.rows.predictions
    version.check_files(REFERENCE)
    return np.asarray(np.load(version.folder / REFERENCE))
