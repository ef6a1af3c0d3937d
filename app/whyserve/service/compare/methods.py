"""POST /compare: the same rows through several methods, with their agreement and faithfulness."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, TimedOut, TooLarge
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
from whyserve.service.compare.method_run import MethodRun
from whyserve.service.compare.schema import (
    COMPARABLE,
    DEFAULT_TOP,
    CompareRequest,
    MethodChoice,
)
from whyserve.service.finder import CHUNK_SECONDS
from whyserve.service.service import Service

MAX_ROWS = 1_000
_BESIDE_AUTO = ("kernel_shap", "lime", "integrated_gradients")


async def compare(service: Service, request: CompareRequest) -> Iterator[bytes]:
    """A `Comparison` as pieces of JSON. Nothing comes from the cache, or times would be void."""
    seconds = request.timeout_s or DEFAULT_TIMEOUT_SECONDS
    try:
        async with asyncio.timeout(seconds):
            runs = await service.registry.storage.call(_planned, service, request)
            return _as_json(await _comparison(service, request, runs), runs, request.top_k)
    except TimeoutError:
        raise TimedOut(
            f"The comparison took more than {seconds:g} s and was stopped. "
            "Raise timeout_s, or send fewer rows or methods."
        ) from None


async def _comparison(
    service: Service, request: CompareRequest, runs: list[MethodRun]
) -> dict[str, Any]:
    """Run each method and judge it. Returns a `Comparison` without its explanations."""
    plan, first = runs[0].plan, runs[0].request
    _check_size([run.plan for run in runs], len(request.instances))
    inputs, warnings = await asyncio.to_thread(parse_inputs, plan, first, request.instances)
    warnings += OutOfVocabulary.of(plan.scope.profile.schema, inputs.batch).warnings()
    service.finder.admit()
    for place, run in enumerate(runs):
        try:
            await run.run(service, inputs)
        except InvalidInput as error:
            raise _about_method(error, place) from None
    signed = tuple(run.is_signed for run in runs)
    if has_parts := plan.scope.profile.media is not None:
        curves, tables = await _curves_over_parts(service, plan, inputs.batch, runs, signed)
    else:
        tables = [np.stack([run.values for run in runs], axis=2)]
        curves = await _curves(service, plan, inputs.batch, Values(tables[0], signed))
    masked = PERCENTS if has_parts else masked_counts(len(plan.scope.players))
    top = request.top_k or DEFAULT_TOP
    deletions, agreement = await service.workers.run(judge, tables, curves, masked, top)
    header = header_for(plan, first)
    return {name: header[name] for name in ("model", "units", "seed", "background")} | {
        "masked": masked.tolist(),
        "masked_unit": "percent" if has_parts else "features",
        "methods": [run.fields() | {"deletion": deletions[at]} for at, run in enumerate(runs)],
        "random": deletions[-1],
        "agreement": [
            {"methods": [runs[at].label for at in pair]} | scores
            for pair, scores in agreement.items()
        ],
        "warnings": [*plan.warnings, *warnings],
    }


def _as_json(
    comparison: dict[str, Any], runs: list[MethodRun], top_k: int | None
) -> Iterator[bytes]:
    """The comparison's text, with each method's explanations written a part at a time."""
    methods = comparison.pop("methods")
    yield orjson.dumps(comparison)[:-1] + b',"methods":['
    for at, (fields, run) in enumerate(zip(methods, runs, strict=True)):
        yield b"," * (at > 0) + orjson.dumps(fields)[:-1] + b',"explanations":['
        for part, explanations in enumerate(run.explanations(top_k)):
            yield b"," * (part > 0) + orjson.dumps(explanations)[1:-1]
        yield b"]}"
    yield b"]}"


async def _curves(service: Service, plan: Plan, rows: Batch, values: Values) -> Floats:
    """The deletion curves of a table's rows, in short calls that let other requests between."""
    seconds = _curve_cost(plan, len(values.signed)) * plan.scope.profile.seconds_per_row
    size = max(1, int(CHUNK_SECONDS / seconds))
    parts = []
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        some = replace(values, array=values.array[part])
        parts.append(await service.finder.compute(plan, deletion_curves, rows.take(part), some))
    return np.concatenate(parts)


async def _curves_over_parts(
    service: Service, plan: Plan, rows: Batch, runs: list[MethodRun], signed: tuple[bool, ...]
) -> tuple[Floats, list[Floats]]:
    """The deletion curves of texts or images, and each one's values in its words or regions."""
    found, outputs = [], runs[0].values.shape[1]
    by_method = [chain.from_iterable(run.explanations(None)) for run in runs]
    attributions = ([each["attributions"] for each in own] for own in zip(*by_method, strict=True))
    for at in range(len(rows)):
        own = await asyncio.to_thread(lambda: list(islice(attributions, outputs)))
        found += await service.finder.compute(
            plan, curves_over_parts, rows.take([at]), [own], signed
        )
    return np.array([curves for curves, _ in found]), [values for _, values in found]


def _planned(service: Service, request: CompareRequest) -> list[MethodRun]:
    """A run for each method, all on one version even if another is promoted meanwhile."""
    shared = {name: value for name, value in request if name not in ("methods", "versions")}
    shared["model_version"] = service.registry.get(request.model_id, request.model_version).version

    def planned(choice: MethodChoice) -> MethodRun:
        if choice.method not in COMPARABLE:
            message = f"the methods that explain single rows are {', '.join(COMPARABLE)}"
            raise InvalidInput.at(["method"], message)
        fields = ExplainRequest.model_construct(**shared, **dict(choice))
        if (plan := service.plan(fields)).resolved.options.get("per") == "sentence":
            raise InvalidInput.at(["options", "per"], "methods are compared on the whole answer")
        return MethodRun(_label(choice), fields, plan)

    found: dict[str, MethodRun] = {}
    if request.methods is None:
        best = planned(MethodChoice(method=AUTO))
        found[best.plan.method.name] = replace(best, label=best.plan.method.name)
        for name in _BESIDE_AUTO:
            with suppress(InvalidInput):  # it doesn't suit this model
                found.setdefault(name, planned(MethodChoice(method=name)))
    for place, choice in enumerate(request.methods or ()):
        try:
            run = planned(choice)
        except InvalidInput as error:
            raise _about_method(error, place) from None
        if found.setdefault(run.label, run) is not run:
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
