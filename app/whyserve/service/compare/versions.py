"""POST /compare with `versions`: the same rows through two versions of a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Profile
from whyserve.model.ranking import NO_QUERY_COLUMN
from whyserve.registry.data import DEFAULT_BACKGROUND
from whyserve.registry.inheriting import background_instances
from whyserve.registry.version import ModelVersion
from whyserve.service.compare.changes import change_pages, requests_of
from whyserve.service.compare.methods import MAX_ROWS
from whyserve.service.compare.schema import CompareRequest
from whyserve.service.compare.scoring import queries_in, shared_ranking
from whyserve.service.loop import time_limit
from whyserve.service.service import Service

_OWN_BACKGROUNDS = (
    "The second version can't take the first one's background, so each has its own, and a shift "
    "may come from that and not from the model."
)
_ONE_DECISION = "Only one of the versions has a decision, so no row counts as changed."


async def compare_versions(
    service: Service, request: CompareRequest, notes: Sequence[str] = ()
) -> Iterator[dict[str, Any]]:
    """The pages of a result with `changes`. Each becomes JSON only when it is asked for."""
    if len(request.instances) > MAX_ROWS and not request.recorded:
        raise TooLarge(
            f"A comparison is limited to {MAX_ROWS:,} rows. The client and the command line run "
            "a larger one as two jobs."
        )
    async with time_limit(request.timeout_s):
        settled = await service.registry.storage.call(settle, service, request)
        settled["notes"] += notes
        bodies = [each | {"timeout_s": request.timeout_s} for each in requests_of(settled)]
        before, after = [await service.answer(parse_body(ExplainRequest, each)) for each in bodies]
    return change_pages(before.pages(), after.pages(), settled)


def settle(service: Service, request: CompareRequest) -> dict[str, Any]:
    """The result's `request`: an /explain body for each version, with like units and outputs."""
    if request.methods or request.model_version:
        raise InvalidInput.at(["versions"], "give this without methods and model_version")
    old, new = [service.registry.get(request.model_id, at) for at in request.versions or ()]
    _check_alike(old.profile, new.profile)
    units = request.units or next((u for u in old.profile.units if u in new.profile.units), None)
    if units is None:
        raise InvalidInput.at(["versions"], "they have no units in common")
    shared = {"model_id": request.model_id, "units": units, "seed": request.seed}
    shared |= {"groups": request.groups, "by": request.by}
    if request.groups is None and old.profile.schema.groups != new.profile.schema.groups:
        shared["groups"] = {}

    def plan(version: ModelVersion, **fields: Any) -> Any:
        body = (
            shared | {"model_version": version.version, "background": request.background} | fields
        )
        return service.plan(parse_body(ExplainRequest, body))

    usual, classes, notes = (
        plan(old, outputs=request.outputs).replay["outputs"],
        old.profile.public_task == new.profile.public_task == "classification",
        [],
    )
    outputs = list(old.profile.outputs) if classes else usual
    try:
        second = plan(new, outputs=outputs, background=_rows_of(old, request.background))
    except InvalidInput:
        second, notes = plan(new, outputs=outputs), [_OWN_BACKGROUNDS]
    if not classes and bool(old.profile.decision) != bool(new.profile.decision):
        notes.append(_ONE_DECISION)
    return {
        "model_id": request.model_id,
        "requests": [plan(old, outputs=outputs).replay, second.replay],
        "outputs": usual,
        "classes": classes,
        "notes": notes,
        **_judged(request, old.profile, new.profile, units),
        **{name: getattr(request, name) for name in ("top_k", "instances", "ids", "id_column")},
    }


def _judged(request: CompareRequest, old: Profile, new: Profile, units: str) -> dict[str, Any]:
    """What scoring the versions against labels takes. A bad label is refused before any work."""
    if request.labels is None:
        return {}
    if (count := len(request.labels)) != len(request.instances):
        message = f"there are {count:,} labels for {len(request.instances):,} rows"
        raise InvalidInput.at(["labels"], message)
    if (ranking := shared_ranking(old, new)) and not ranking.query_column:
        raise InvalidInput.at(["labels"], f"{NO_QUERY_COLUMN}, or leave the labels out")
    if ranking:
        queries_in(request.instances, request.labels, ranking)
    if known := [label for label in request.labels if label is not None]:
        parse_labels(replace(old, ranking=ranking), known, len(known))
    judged: dict[str, Any] = {
        "task": old.task,
        "outputs": [*old.outputs],
        "classes": [*old.classes],
        # A ranker's order is the same in any of its units.
        "units": [units] if ranking else [each for each in old.units if each in new.units],
    }
    judged |= {"ranking": ranking.model_dump()} if ranking else {}
    return {"labels": request.labels, "judged": judged}


def _check_alike(old: Profile, new: Profile) -> None:
    if (old.task, set(old.outputs)) != (new.task, set(new.outputs)):
        raise InvalidInput.at(["versions"], "they have different outputs")


def _rows_of(version: ModelVersion, background: Any) -> Any:
    """A version's background as instances, so that the other version can use it too."""
    if isinstance(background, list):
        return background
    return background_instances(version, background or DEFAULT_BACKGROUND)
