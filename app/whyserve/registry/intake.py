"""Turn a registration's data into a schema and rows, and score the caller's model on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.python_values import as_instances
from whyserve.core.schema import Schema
from whyserve.formats import format_of
from whyserve.formats.base import Format, Source
from whyserve.formats.layout import Layout
from whyserve.formats.offsets import with_offset
from whyserve.modalities import modality_of, parse_rows, read_data
from whyserve.model.actions import ActionsSpec
from whyserve.model.spec import Spec
from whyserve.registry.column_kinds import infer_schema
from whyserve.registry.data import (
    SAMPLE_ROWS,
    load_data,
    sample_order,
    target_names,
    thinned,
)
from whyserve.registry.queries import sample_by_query, with_query_text, without_dropped_query
from whyserve.registry.raw_input import raw_inputs
from whyserve.registry.reference import (
    Scored,
    checked_rows,
    score_first,
)
from whyserve.registry.texts import as_text_column, is_free_text
from whyserve.registry.unread import blanked, mark_unread


@dataclass(frozen=True, eq=False)
class ParsedData:
    """All of a registration's rows, without the values of unread columns."""

    spec: Spec  # with what the data has shown, such as which columns are free text
    schema: Schema
    rows: Batch
    labels: Any  # as given, one for each row
    kept: Ints  # the positions of the rows that are stored as the sample
    checked: Ints  # those, and a few more on which the stored model is checked
    scored: Scored | None = None
    attributes: list[dict[str, Any]] | None = None  # of the stored rows, but for the model's inputs
    queries: Ints | None = None  # as in `StoredRows`


def parse_data(
    source: Source, data: Any, labels: Any, spec: Spec, dialect: Any
) -> tuple[Format, ParsedData]:
    """The format that will store the model, and its data."""
    own = read_data(data, labels, spec)  # by a modality whose data is no table
    format_ = format_of(source.model, own.schema if own else None)
    if not own:
        return _parse_table(format_, source, data, labels, spec, dialect)
    for field in ("attributes", "query_column"):
        if getattr(spec, field):
            raise InvalidInput.at([field], "this names columns, and the data is no table")
    schema, rows, labels, given = own
    spec = spec.with_data(given)
    kept = sample_order(schema, len(rows))
    return with_offset(format_, spec, schema), ParsedData(spec, schema, rows, labels, kept, kept)


def _ordered_columns(spec: Spec) -> list[str]:
    """Those that the spec treats as quantities."""
    actions = spec.actions or ActionsSpec()
    sided = [name for name, reason in spec.reasons.items() if reason.has_sides]
    return [*sided, *actions.constraints, *actions.linked_columns]


def _parse_table(
    format_: Format, source: Source, data: Any, labels: Any, spec: Spec, dialect: Any
) -> tuple[Format, ParsedData]:
    columns = format_.column_names(source.model) or source.columns
    columns = columns and [name for name in columns if name != spec.id_column]
    columns = columns and without_dropped_query(source.model, columns, spec)
    spec = with_query_text(spec, format_.name)
    data, labels = thinned(source.example if data is None else data, labels)
    texts = as_text_column(data, columns)
    given = data if texts is None else texts
    table, labels, attributes = load_data(given, labels, spec, columns, dialect)
    is_declared = spec.free_text or spec.categorical
    if not is_declared and is_free_text(format_, source.model, data, table):
        spec = spec.model_copy(update={"free_text": [*map(str, getattr(table, "columns", ()))]})
    schema = infer_schema(table, spec)
    format_ = with_offset(format_, spec, schema)
    rows = parse_rows(schema, table, ["data"])
    is_slow = format_.name in ("transformers", "remote")
    kept = modality_of(schema).affordable(
        rows, sample_order(schema, len(rows))[:SAMPLE_ROWS], is_slow=is_slow
    )
    ids = format_.id_columns(source.model, schema, rows.values[kept], spec)
    if ids := [name for name in ids if name not in (*spec.categorical, *_ordered_columns(spec))]:
        spec = spec.model_copy(update={"categorical": [*spec.categorical, *ids]})
        schema = infer_schema(table, spec)
    queries = None
    if spec.query_column:
        kept, queries = sample_by_query(attributes.loc[:, spec.query_column], kept)
    checked = checked_rows(table, rows, kept)
    on_none = format_.columns_fitted_on_none(source.model) & set(schema.names)
    others = [*target_names(spec), *filter(None, [spec.id_column])]
    others += [name for name in map(str, attributes) if name not in schema.names]
    forms = raw_inputs(data, table, others, on_none)
    scored = score_first(format_, source.model, spec, forms, on_none, rows, [checked, kept])
    layout = scored.reference.layout if scored else Layout("frame")
    decoding = schema.with_texts(rows.texts)
    schema = replace(
        mark_unread(format_, source.model, spec, decoding, layout, rows.values, checked), texts={}
    )
    rows = replace(rows, values=blanked(schema, rows.values))
    scored = scored and scored.without_unread(schema)
    apart = [name for name in spec.attributes if name not in schema.read_names]
    stored = as_instances(attributes[apart].iloc[kept], "attributes") if apart else None
    return format_, ParsedData(spec, schema, rows, labels, kept, checked, scored, stored, queries)
