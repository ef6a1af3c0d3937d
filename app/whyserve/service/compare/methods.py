"""POST /compare: the same rows through several methods, with their agreement and faithfulness."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, TimedOut, TooLarge
from whyserve.core.inputs import Inputs
from whyserve.engine.inputs import MAX_ATTRIBUTIONS, MAX_EVALUATIONS, parse_inputs
from whyserve.engine.plan import Plan
from whyserve.engine.request import DEFAULT_TIMEOUT_SECONDS, ExplainRequest
from whyserve.engine.views import header_for
from whyserve.methods.auto import AUTO
from whyserve.modalities.vocabulary import OutOfVocabulary
from whyserve.service.compare.faithfulness import (
    PERCENTS,
    RANDOM_PAIRS,
    Values,
    curves_over_parts,
    deletion_curves,
    judge,
    masked_counts,
)
from whyserve.service.compare.method_run import MethodRun, Run
from whyserve.service.compare.schema import (
    COMPARABLE,
    DEFAULT_TOP,
    CompareRequest,
    Comparison,
    MethodChoice,
)
from whyserve.service.finder import CHUNK_SECONDS
from whyserve.service.service import Service

__all__ = ["CompareRequest", "Comparison", "compare"]

MAX_ROWS = 1_000
_BESIDE_AUTO = ("kernel_shap", "lime", "integrated_gradients")


async def compare(service: Service, request: CompareRequest) -> dict[str, Any]:
    """A `Comparison`, as plain JSON data. Nothing comes from the cache, or times would be void."""
    entrants = await asyncio.to_thread(_entrants, service, request)
    plans = [entrant.plan for entrant in entrants]
    _check_size(plans, len(request.instances))
    first = entrants[0].request
    inputs, warnings = await asyncio.to_thread(parse_inputs, plans[0], first, request.instances)
    warnings += OutOfVocabulary.of(plans[0].scope.profile.schema, inputs.batch).warnings()
    service.finder.admit()
    seconds = request.timeout_s or DEFAULT_TIMEOUT_SECONDS
    try:
        async with asyncio.timeout(seconds):
            found = await _comparison(service, entrants, inputs, request.top_k or DEFAULT_TOP)
            return found | {"warnings": [*plans[0].warnings, *warnings]}
    except TimeoutError:
        raise TimedOut(
            f"The comparison took more than {seconds:g} s and was stopped. "
            "Raise timeout_s, or send fewer rows or methods."
        ) from None


async def _comparison(
    service: Service, entrants: list[MethodRun], inputs: Inputs, top: int
) -> dict[str, Any]:
    plan, rows, runs = entrants[0].plan, inputs.batch, []
    for place, entrant in enumerate(entrants):
        try:
            runs.append(await entrant.run(service, inputs))
        except InvalidInput as error:
            raise _about_method(error, place) from None
    signed, masked = tuple(run.signed for run in runs), masked_counts(len(plan.scope.players))
    if has_parts := plan.scope.profile.media is not None:
        curves, tables = await _curves_over_parts(service, plan, rows, runs)
        masked = PERCENTS
    else:
        tables = [np.stack([run.values for run in runs], axis=2)]
        curves = await _curves(service, plan, rows, Values(tables[0], signed))
    deletions, agreement = await service.workers.run(judge, tables, curves, masked, top)
    header = header_for(plan, entrants[0].request)
    return {name: header[name] for name in ("model", "units", "seed", "background")} | {
        "masked": masked.tolist(),
        "masked_unit": "percent" if has_parts else "features",
        "methods": [run.fields | {"deletion": deletions[at]} for at, run in enumerate(runs)],
        "random": deletions[-1],
        "agreement": [
            {"methods": [entrants[at].label for at in pair]} | scores
            for pair, scores in agreement.items()
        ],
    }


async def _curves(service: Service, plan: Plan, rows: Batch, values: Values) -> Floats:
    """In short calls, which let other requests in between."""
    seconds = _curve_cost(plan, len(values.signed)) * plan.scope.profile.seconds_per_row
    size = max(1, int(CHUNK_SECONDS / seconds))
    parts = []
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        some = replace(values, array=values.array[part])
        parts.append(await service.finder.compute(plan, deletion_curves, rows.take(part), some))
    return np.concatenate(parts)


async def _curves_over_parts(
    service: Service, plan: Plan, rows: Batch, runs: list[Run]
) -> tuple[Floats, list[Floats]]:
    found, outputs, signed = [], runs[0].values.shape[1], tuple(run.signed for run in runs)
    for at in range(len(rows)):
        own = [[run.attributions[at * outputs + k] for run in runs] for k in range(outputs)]
        found += await service.finder.compute(
            plan, curves_over_parts, rows.take([at]), [own], signed
        )
    return np.array([curves for curves, _ in found]), [values for _, values in found]


def _entrants(service: Service, request: CompareRequest) -> list[MethodRun]:
    """All on one version, even if another is registered or promoted meanwhile."""
    shared = {name: value for name, value in request if name not in ("methods", "versions")}
    shared["model_version"] = service.registry.get(request.model_id, request.model_version).version

    def planned(choice: MethodChoice) -> MethodRun:
        if choice.method not in COMPARABLE:
            message = f"the methods that explain single rows are {', '.join(COMPARABLE)}"
            raise InvalidInput.at(["method"], message)
        fields = ExplainRequest.model_construct(**shared, **dict(choice))
        return MethodRun(_label(choice), fields, service.plan(fields))

    found: dict[str, MethodRun] = {}
    if request.methods is None:
        best = planned(MethodChoice(method=AUTO))
        found[best.plan.method.name] = replace(best, label=best.plan.method.name)
        for name in _BESIDE_AUTO:
            with suppress(InvalidInput):  # it doesn't suit this model
                found.setdefault(name, planned(MethodChoice(method=name)))
    for place, choice in enumerate(request.methods or ()):
        try:
            entrant = planned(choice)
        except InvalidInput as error:
            raise _about_method(error, place) from None
        if found.setdefault(entrant.label, entrant) is not entrant:
            raise InvalidInput.at(["methods", place], "this repeats an earlier entry; remove it")
    return list(found.values())


def _label(choice: MethodChoice) -> str:
    given = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in sorted(choice.options.items())
    ]
    return f"{choice.method} ({', '.join(given)})" if given else choice.method


def _about_method(error: InvalidInput, place: int) -> InvalidInput:
    """An error of /explain, with its method and options found in `methods`."""
    for fault in error.errors:
        if fault["loc"][:1] in (["method"], ["options"]):
            fault["loc"][:0] = ["methods", place]
    return InvalidInput.of(error.errors, error.code) if error.errors else error


def _curve_cost(plan: Plan, methods: int) -> int:
    """The model rows that one row's deletion curves take."""
    orders = methods * len(plan.resolved.outputs or (0,)) + 2 * RANDOM_PAIRS
    return orders * len(masked_counts(len(plan.scope.players))) * len(plan.scope.background)


def _check_size(plans: list[Plan], row_count: int) -> None:
    attributions = row_count * plans[0].values_per_row * len(plans)
    evaluations = row_count * (sum(plan.cost for plan in plans) + _curve_cost(plans[0], len(plans)))
    for count, most, what, code in (
        (row_count, MAX_ROWS, "rows", None),
        (attributions, MAX_ATTRIBUTIONS, "attributions", None),
        (evaluations, MAX_EVALUATIONS, "model predictions", "too_much_work"),
    ):
        if count > most:
            raise TooLarge(
                f"A comparison is limited to {most:,} {what}, and this one takes {count:,.0f}. "
                "Send fewer rows, methods or outputs.",
                code=code,
            )
