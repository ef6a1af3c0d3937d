"""Find, once at registration, a way of calling a server that gives scores."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import RemoteModelError, WhyserveError
from whyserve.core.schema import Schema
from whyserve.formats.remote.declared import read_declared
from whyserve.formats.remote.endpoint import Endpoint, gather_scores
from whyserve.formats.remote.feeds import named_inputs
from whyserve.formats.remote.styles import call_styles
from whyserve.formats.remote.transport import CallFailed, Transport
from whyserve.formats.scores import Labels, Unusable, choose_scores, listed
from whyserve.model.spec import Spec

TRIAL_ROWS = 128
MOST_CLASSES = 20


@dataclass(frozen=True)
class Discovery:
    endpoint: Endpoint
    names: list[str]  # the outputs that hold the scores
    scores: Floats
    check_scores: Floats  # one line, or none if a call has no room for the check row


def discover(transport: Transport, schema: Schema, sample: Floats, spec: Spec) -> Discovery:
    rows = _trial_rows(sample)
    failures: dict[str, Exception] = {}
    declared = read_declared(transport)
    for dialect, size in call_styles(transport.spec, named_inputs(spec), declared, schema, rows):
        try:
            found = _try_for_probabilities(Endpoint(transport, schema, dialect, size), rows, spec)
            return replace(found, endpoint=_ready_for_missing_values(found.endpoint, rows))
        except Labels:
            raise
        except (Unusable, CallFailed) as failure:
            if isinstance(failure, CallFailed) and not failure.about_content:
                raise
            failures.setdefault(dialect.layout, failure)
    raise _most_telling(failures)


def _trial_rows(sample: Floats) -> Floats:
    """Some rows, with a missing and a present value in every column that has them."""
    missing = np.isnan(sample)
    first = np.arange(min(len(sample), TRIAL_ROWS))
    return sample[
        np.unique(np.concatenate([first, missing.argmax(axis=0), missing.argmin(axis=0)]))
    ]


def _ready_for_missing_values(endpoint: Endpoint, rows: Floats) -> Endpoint:
    """Requests may have them though the data has none, so one is tried here."""
    schema, remote = endpoint.schema, endpoint.transport.spec
    kinds = np.array([schema.column_at(at).kind for at in range(schema.width)])
    floats = np.isin(kinds, ["number", "tensor"])
    numbers = floats if floats.any() else kinds == "integer"
    if remote.gaps or endpoint.dialect.strict or np.isnan(rows).any() or not numbers.any():
        return endpoint
    row = rows[:1].copy()
    row[0, numbers.argmax()] = np.nan
    once = Transport(remote.model_copy(update={"retries": 0}))
    for dialect in (endpoint.dialect, replace(endpoint.dialect, gaps="nan")):
        with suppress(WhyserveError, Unusable):
            replace(endpoint, transport=once, dialect=dialect).outputs(row)
            return replace(endpoint, dialect=dialect)
    return endpoint


def _most_telling(failures: dict[str, Exception]) -> Exception:
    """A reply that can't be used says more than a refusal does."""
    for failure in failures.values():
        if isinstance(failure, Unusable) or len(set(map(str, failures.values()))) == 1:
            return failure
    tried = " ".join(f"As {layout}: {failure}" for layout, failure in failures.items())
    return RemoteModelError(f"The rows of data were refused in every layout. {tried}")


def _try_for_probabilities(endpoint: Endpoint, rows: Floats, spec: Spec) -> Discovery:
    try:
        return _try(endpoint, rows, spec)
    except Labels as labels:
        if endpoint.transport.spec.protocol != "v2" or endpoint.dialect.output_name:
            raise
        asking = replace(endpoint.dialect, output_name="predict_proba")  # MLServer's name
        try:
            return _try(replace(endpoint, dialect=asking), rows, spec)
        except (Unusable, CallFailed):
            raise labels from None


def _try(endpoint: Endpoint, rows: Floats, spec: Spec) -> Discovery:
    outputs, of_check = endpoint.outputs(rows)
    if (named := endpoint.transport.spec.output_name) is not None:
        if named not in outputs:
            raise Unusable(f"no output {named!r}, only {listed(outputs)}")
        outputs = {named: outputs[named]}
    scores = {name: values for name, values in outputs.items() if not _are_labels(values, spec)}
    names = choose_scores(scores, "output_name in the remote spec")
    found = gather_scores(outputs, names)
    return Discovery(endpoint, names, found, gather_scores(of_check, names)[:1])


def _are_labels(values: np.ndarray, spec: Spec) -> bool:
    """Texts, or one column of a few whole numbers. A regression can say that it is one."""
    if values.dtype == object:
        return True
    whole = np.isfinite(values).all() and (values == np.round(values)).all()
    if spec.task == "regression" or values.shape[1] > 1 or not whole:
        return False
    few = min(MOST_CLASSES, max(2, len(values) // 2))
    return spec.task == "classification" or len(np.unique(values)) <= few
