"""Choose the simplest form of rows that a model can't tell from the caller's own data.

A simple form is quick to build, and its steps can be followed column by column.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.schema import Schema
from whyserve.formats.layout import Layout
from whyserve.formats.reference import Reference, rows_apart
from whyserve.formats.tabular.pipeline import Form

Score = Callable[[Form | Layout, Floats, bool], Floats]  # the last says whether raw

_PROBE_ROWS = 256
_COLUMNS_TRIED_ALONE = 32


def best_form(
    plain: list[Form], reference: Reference, schema: Schema, step_count: int, score: Score
) -> Form | Layout | None:
    """The first form whose scores equal the reference's, also on probe rows. None if none does."""
    layout = reference.layout
    raw = max(reference.answers)

    def gives(form: Form | Layout, rows: Floats, raw: bool, own: Floats) -> bool:
        try:
            return not rows_apart(score(form, rows, raw), own).any()
        except Exception:
            return False

    expected: list[tuple[Floats, Floats]] | None = None
    fallback = None
    for form in (*plain, *_layouts(layout, step_count)):
        if not all(gives(form, reference.rows, *answer) for answer in reference.answers.items()):
            continue
        if layout in (form, form == "frame" and Layout("frame")):
            return form
        if expected is None:
            expected = _probed(schema, layout, reference.rows, lambda x: score(layout, x, raw))
        if all(gives(form, rows, raw, own) for rows, own in expected):
            return form
        fallback = fallback or form
    return fallback


def _layouts(layout: Layout, step_count: int) -> Iterator[Layout]:
    if layout.is_arrow:
        yield layout.as_pandas()
    if layout.is_arrow or layout.settings.get("transform_output") == "polars":
        yield from (replace(layout, own_steps=count + 1) for count in range(step_count))
    yield layout


def _probed(
    schema: Schema, layout: Layout, data: Floats, score: Callable[[Floats], Floats]
) -> list[tuple[Floats, Floats]]:
    """Rows on which forms part ways though the data doesn't show it, with their scores."""
    rng = np.random.default_rng(0)
    mixed = rng.permuted(data[rng.integers(len(data), size=_PROBE_ROWS)], axis=0)
    some = rng.random(mixed.shape) < 0.3
    probes = [mixed, np.where(some, np.nan, mixed)]
    if layout.is_sparse:
        probes.append(np.where(some, 0.0, mixed))
    marked = [at for at, name in enumerate(schema.names) if name in layout.markers]
    place = np.arange(schema.width)
    probes += [np.where(place == at, np.nan, mixed) for at in marked[:_COLUMNS_TRIED_ALONE]]
    scored = []
    for rows in probes:
        with suppress(Exception):  # the model may refuse them
            scored.append((rows, score(rows)))
    return scored
