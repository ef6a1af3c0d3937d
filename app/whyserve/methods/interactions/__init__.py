"""Shapley interaction indices of pairs (Grabisch and Roubens, 1999), against the background."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from whyserve import trees as kernels
from whyserve.core.arrays import Floats, Ints, batches
from whyserve.core.batch import Batch
from whyserve.games import game_of
from whyserve.games.coalitions import MAX_EVALUATIONS, enumeration_rows
from whyserve.games.costs import LinkedCosts
from whyserve.methods.additive import additive_structure
from whyserve.methods.interactions.estimates import (
    FEWEST_DRAWS,
    Pairs,
    draw_size,
    enumerated,
    sampled,
)
from whyserve.methods.kernel_shap import KernelShap, KernelShapOptions
from whyserve.methods.linear_shap import LinearShap
from whyserve.methods.named import needs_features
from whyserve.methods.tree_shap import TreeShap
from whyserve.modalities import modality_of
from whyserve.model.method import (
    Attribution,
    Context,
    EntryMethod,
    Findings,
    Options,
    RowMethod,
    Scope,
)
from whyserve.results.explanations.answers import is_visible, residual_warning

MAX_PLAYERS = 500

_MOST_ENUMERATED = 18  # players; their table is held whole
_LINKED_ENUMERATION = 2**21  # coalitions that parsed trees score in about a second
_MOST_ON_A_PATH = 62  # players, as the bits of one word
_DRAWS_WANTED = 200


class InteractionOptions(Options):
    max_evaluations: int = Field(
        200_000,
        ge=1,
        le=MAX_EVALUATIONS,
        description="The most model rows for each instance, where trees or weights don't give the "
        "answer. Left out, it grows as far as a wide model needs.",
    )


class ShapInteractions(EntryMethod[InteractionOptions]):
    name = "shap_interactions"
    delegates = ("linear_shap", "tree_shap", "kernel_shap")
    summary = "Which pairs of features act together, and each feature's effect alone."
    result_kind = "interactions"
    options = InteractionOptions
    takes_rivals = True

    def unsupported_reason(self, scope: Scope, options: InteractionOptions) -> str | None:
        if len(scope.players) > MAX_PLAYERS:
            return f"it takes up to {MAX_PLAYERS} features; join some by `groups`"
        least = min(FEWEST_DRAWS * draw_size(len(scope.players)), enumeration_rows(scope))
        is_set = "max_evaluations" in options.model_fields_set
        if is_set and options.max_evaluations < least and not _closed_form(scope):
            return f"it needs a max_evaluations of at least {least:,.0f} for so many features"
        return needs_features(scope)

    def resolve(
        self, scope: Scope, options: InteractionOptions, has_labels: bool
    ) -> InteractionOptions:
        if "max_evaluations" in options.model_fields_set:
            return options
        wanted = _DRAWS_WANTED * draw_size(len(scope.players))
        if LinkedCosts.of(scope) and enumeration_rows(scope) <= _LINKED_ENUMERATION:
            wanted = int(enumeration_rows(scope))
        return InteractionOptions(max_evaluations=max(options.max_evaluations, wanted))

    def cost(self, scope: Scope, options: InteractionOptions) -> float:
        if method := _closed_form(scope):
            return 8 * method.cost(scope, method.options())
        return min(options.max_evaluations, enumeration_rows(scope))

    def values_per_output(self, scope: Scope, options: InteractionOptions) -> int:
        return len(scope.players) * (len(scope.players) + 1) // 2

    def find(
        self, context: Context, options: InteractionOptions, instances: Batch, outputs: Ints
    ) -> Findings:
        context, rows = context.unpack(instances)
        entries: list[list[dict[str, Any]]] = []
        for batch in batches(len(rows), outputs.shape[1] * len(context.players) ** 2):
            found = self.measure(context, options, rows[batch], outputs[batch])
            entries += (
                _entries(context, *each)
                for each in zip(rows[batch], outputs[batch], found, strict=True)
            )
        failed = [
            any(not e["exact"] and np.isnan(e["main"][0]["stderr"]) for e in own) for own in entries
        ]
        return Findings(entries, [[residual_warning(self.name)] * each for each in failed])

    def measure(
        self, context: Context, options: InteractionOptions, rows: Floats, outputs: Ints
    ) -> list[Pairs]:
        structure, method = context.model.structure, _closed_form(context)
        if method and structure and not structure.encoding.mixing:
            return _from_structure(context, method, rows, outputs)
        return [_played(context, options, row, own) for row, own in zip(rows, outputs, strict=True)]


def _closed_form(scope: Scope) -> RowMethod[Any] | None:
    if scope.route.kind != "exact":
        return None
    size = scope.profile.structure.tree_size
    if size and min(size.depth, len(scope.players)) > _MOST_ON_A_PATH:
        return None
    return TreeShap() if size else LinearShap()


def _from_structure(
    context: Context, method: RowMethod[Any], rows: Floats, outputs: Ints
) -> list[Pairs]:
    found: Attribution = method.explain(context, method.options(), Batch(rows), outputs)
    assert found.base_value is not None
    pairs = np.zeros((*found.values.shape, len(context.players)))  # a weighted sum has none
    if isinstance(method, TreeShap):
        kernels.add_pairs(context, additive_structure(context), rows, outputs, pairs)
    return list(map(Pairs, found.prediction, found.base_value, found.values, pairs))


def _played(context: Context, options: InteractionOptions, row: Floats, outputs: Ints) -> Pairs:
    budget, everything = options.max_evaluations, enumeration_rows(context)
    game = game_of(context, row, outputs, min(budget, everything))
    if everything <= budget and len(context.players) <= _MOST_ENUMERATED:
        return enumerated(game)
    # The pairs' draws would give Shapley values too, but not ones that add up.
    shapley = KernelShap()
    ample = shapley.resolve(context, KernelShapOptions(tolerance=0), False)
    found = shapley.explain(context, ample, Batch(row[None]), outputs[None])
    assert found.stderr is not None
    pairs = sampled(game, budget, context.rng(row))
    assert pairs.main_stderr is not None
    main_stderr = np.hypot(pairs.main_stderr, np.nan_to_num(found.stderr[0]))
    return replace(pairs, values=found.values[0], main_stderr=main_stderr)


def _entries(context: Context, row: Floats, outputs: Ints, found: Pairs) -> list[dict[str, Any]]:
    kind, names = modality_of(context.profile.schema), context.players.names
    shown = kind.values_of(context.players, kind.show(Batch(row[None], context.texts))[0])
    first, second = np.triu_indices(len(names), 1)
    entries = []
    for k, output in enumerate(outputs.tolist()):
        main, pairs = (
            found.values[k] - found.pairs[k].sum(axis=1) / 2,
            found.pairs[k, first, second],
        )
        errors = (
            np.full(len(pairs), np.nan) if found.stderr is None else found.stderr[k, first, second]
        )
        main_errors = (
            np.full(len(main), np.nan) if found.main_stderr is None else found.main_stderr[k]
        )
        listed = [at for at in _by_size(pairs) if pairs[at] or errors[at] > 0]
        residual = found.prediction[k] - found.base_value[k] - main.sum() - pairs.sum()
        entries.append(
            {
                "output": context.profile.outputs[output],
                "prediction": found.prediction[k],
                "base_value": found.base_value[k],
                "main": [
                    {
                        "feature": names[at],
                        "value": shown[names[at]],
                        "attribution": main[at],
                        "stderr": main_errors[at],
                    }
                    for at in _by_size(main)
                ],
                "pairs": [
                    {
                        "features": [names[first[at]], names[second[at]]],
                        "interaction": pairs[at],
                        "stderr": errors[at],
                    }
                    for at in listed
                ],
                "rest": 0.0,
                "residual": residual,
                "exact": found.stderr is None
                and not is_visible(
                    residual,
                    np.abs(found.values[k]).sum(),
                    found.prediction[k],
                    found.base_value[k],
                ),
            }
        )
    return entries


def _by_size(values: Floats) -> list[int]:
    return list(np.argsort(-np.abs(values), kind="stable").tolist())
