"""Drift: how far each feature's mean attribution has moved from that of some reference rows.

Against one background, the mean prediction is the base value plus the mean attributions, so their
shifts add up to the shift in the score. A model behaves otherwise on its training rows, so where
the reference may hold those, a shift counts only if the feature's own values have moved too.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, StrictInt, StrictStr

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.wording import quoted
from whyserve.methods.auto import choose_method
from whyserve.methods.drift.reference import Reference, moments_of
from whyserve.methods.drift.significance import Moments, holm, welch
from whyserve.methods.marginals import row_ids
from whyserve.methods.named import needs_features
from whyserve.methods.usual import USUAL_METHODS, affordable_rows, explained, row_cost
from whyserve.model.deciding import usual_outputs
from whyserve.model.method import (
    Context,
    DatasetMethod,
    Importance,
    Options,
    Scope,
)

FALSE_ALARMS = 0.05
MOST_REFERENCE_ROWS = 2_000
STORED = "default"  # the default background is drawn from the stored sample
REGISTERED = "reference"  # a background of this name is the default reference

_ENOUGH_ROWS = 30
_ROUNDING = 1e-6  # of the largest attribution
_FEW_ROWS = "There are few rows, so only a large shift can be told from chance."
_OVERLAP = 0.01  # the share of a reference that may equal stored rows by chance
_NAMES_SHOWN = 5
_UNCONFIRMED = (
    "The attributions of {} have shifted, but their own values have not, so they aren't counted as "
    "drifted. The reference may be training rows, on which a model behaves otherwise; or they act "
    "together with other features. To tell, give a `reference` that the model wasn't trained on."
)


class DriftOptions(Options):
    reference: StrictStr | Annotated[StrictInt, Field(ge=2)] | None = Field(
        None,
        description="What to compare with, which should be rows that the model wasn't trained on: "
        "a registered background's name, or how many of the first instances. `default` is the "
        "stored sample. Default: the background `reference` if there is one, else `default`.",
    )
    reference_rows: int | None = Field(
        None,
        ge=2,
        le=MOST_REFERENCE_ROWS,
        description="How many stored or registered rows to compare with. Default: all, or "
        "fewer for a model that is slow to explain.",
    )


class Drift(DatasetMethod[DriftOptions]):
    name = "drift"
    revision = 2
    delegates = USUAL_METHODS
    summary = "Which features moved the mean score from the reference's, and if past chance."
    options = DriftOptions
    checks_probes = True

    def unsupported_reason(self, scope: Scope, options: DriftOptions) -> str | None:
        return needs_features(scope)

    def resolve(self, scope: Scope, options: DriftOptions, has_labels: bool) -> DriftOptions:
        reference = options.reference
        if reference is None:
            reference = REGISTERED if REGISTERED in scope.backgrounds else STORED
        if isinstance(reference, str) and reference not in scope.backgrounds:
            message = f"give a count of instances, or one of {', '.join(scope.backgrounds)}"
            raise InvalidInput.at(["options", "reference"], message)
        most = options.reference_rows or min(MOST_REFERENCE_ROWS, affordable_rows(scope))
        return DriftOptions(reference=reference, reference_rows=most)

    def counts_instances(self, options: DriftOptions) -> bool:
        return isinstance(options.reference, int)

    def cost(self, scope: Scope, options: DriftOptions) -> float:
        return row_cost(scope)

    def measure(
        self,
        context: Context,
        options: DriftOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Importance:
        context, rows = context.unpack(instances)
        queries = context.queries(len(rows))
        earlier, rows = _reference_and_rest(context, options, rows)
        first, queries = np.split(queries, [len(queries) - len(rows)])
        outputs = usual_outputs(context.profile) if outputs is None else outputs
        reference = _reference(context, options, earlier, first, outputs)
        after = moments_of(explained(context, rows, outputs), queries)
        is_suspect = partial(may_be_training_rows, context.sample, earlier)
        return shifts_from(reference, context, after, rows, queries, outputs, is_suspect)


def shifts_from(
    reference: Reference,
    scope: Scope,
    after: Moments,
    rows: Floats,
    queries: Floats,
    outputs: Ints,
    is_suspect: Callable[[], bool],
) -> Importance:
    """`after` is of the new rows' attributions. `rows` are those rows, or a large sample.

    `queries` are theirs, or NaN. `is_suspect` says whether the model may have been trained on the
    reference.
    """
    before = reference.moments
    shifts, (errors, p_values) = after.mean - before.mean, welch(before, after)
    rounding = _ROUNDING * np.abs([before.mean, np.sqrt(before.variance)]).max()
    p_values = np.where(np.abs(shifts) > rounding, p_values, 1.0)[:, :-1]
    shifted = np.asarray(holm(p_values, FALSE_ALARMS).any(axis=0))
    if shifted.any() and is_suspect():
        for player in np.flatnonzero(shifted).tolist():
            of_inputs = reference.p_values_of_inputs(rows, player)
            p_values[:, player] = np.maximum(p_values[:, player], of_inputs)
    moved = np.asarray(holm(p_values, FALSE_ALARMS).any(axis=0))
    names, shown = scope.players.names, [scope.profile.outputs[at] for at in outputs]

    def by_output(values: Floats) -> float | dict[str, float]:
        found = dict(zip(shown, values[:, -1].tolist(), strict=True))
        return found if len(found) > 1 else found[shown[0]]

    order = np.argsort(-np.abs(shifts[:, :-1]).max(axis=0), kind="stable")
    stability = dict(zip(names, reference.stability(rows, queries, scope.seed), strict=True))
    details = {
        "prediction_shift": by_output(shifts),
        "prediction_mean": by_output(after.mean),
        "drifted": [names[at] for at in order if moved[at]],
        "psi": {name: own.psi for name, own in stability.items()},
        "psi_chance": {name: own.chance for name, own in stability.items()},
        "psi_chance_high": {name: own.chance_high for name, own in stability.items()},
        "rows": after.rows,
        "reference_rows": before.rows,
        "explained_by": choose_method(scope, over_rows=True).name,
    }
    warnings = [_FEW_ROWS] * (min(after.rows, before.rows) < _ENOUGH_ROWS)
    if unconfirmed := [quoted(names[at]) for at in order if shifted[at] and not moved[at]]:
        warnings.append(_UNCONFIRMED.format(", ".join(unconfirmed[:_NAMES_SHOWN])))
    return Importance(shifts[:, :-1], tuple(shown), errors[:, :-1], details, warnings, signed=True)


def registered_rows(scope: Scope, sample: Floats, options: DriftOptions) -> Floats:
    """The reference, where the options name the stored sample or a registered background."""
    if options.reference in (None, STORED):
        return sample[: options.reference_rows]
    given = scope.backgrounds[str(options.reference)]  # in its owner's order, which may be sorted
    return np.random.default_rng(scope.seed).permutation(given)[: options.reference_rows]


def registered_queries(of_sample: Ints | None, options: DriftOptions) -> Floats | None:
    """The queries of `registered_rows`, which only a ranker's stored sample has."""
    if of_sample is None or options.reference not in (None, STORED):
        return None
    return of_sample[: options.reference_rows].astype(np.float64)


def _reference_and_rest(
    context: Context, options: DriftOptions, rows: Floats
) -> tuple[Floats, Floats]:
    if isinstance(options.reference, int):
        earlier, rows = rows[: options.reference], rows[options.reference :]
    else:
        earlier = registered_rows(context, context.sample, options)
    if min(len(rows), len(earlier)) < 2:
        raise InvalidInput.at(["instances"], "drift needs two rows, and two more to compare with")
    return earlier, rows


def _reference(
    context: Context, options: DriftOptions, rows: Floats, posted_queries: Floats, outputs: Ints
) -> Reference:
    def build(queries: Floats | None) -> Reference:
        return Reference(context, rows, len(outputs), explained(context, rows, outputs), queries)

    if isinstance(options.reference, int):
        return build(posted_queries)
    queries = registered_queries(context.sample_queries, options)
    key = ("drift", context.key, context.seed, options.reference, len(rows), outputs.tobytes())
    return context.model.prepared(key, partial(build, queries))


def may_be_training_rows(sample: Floats, rows: Floats) -> bool:
    """Whether these rows are from the registration's data, as far as its sample shows."""
    if np.shares_memory(rows, sample):
        return True
    ids = row_ids(np.concatenate([rows, sample]))
    return bool(np.isin(ids[: len(rows)], ids[len(rows) :]).mean() > _OVERLAP)
