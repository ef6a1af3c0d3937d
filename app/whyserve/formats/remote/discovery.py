"""Find, once at registration, a way of calling a server that gives scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import RemoteModelError, TimedOut
from whyserve.core.remote import Gaps, Layout
from whyserve.core.schema import Schema
from whyserve.core.spec import Spec
from whyserve.formats.remote.endpoint import Endpoint, gather_scores
from whyserve.formats.remote.requests import CallStyle
from whyserve.formats.remote.transport import CallFailed, Transport
from whyserve.formats.scores import Labels, Unusable, choose_scores, listed

TRIAL_ROWS = 128
MOST_CLASSES = 20


@dataclass(frozen=True)
class Discovery:
    dialect: CallStyle
    names: list[str]  # the outputs that hold the scores
    scores: Floats
    check_scores: Floats  # one line, or none if a call has no room for the check row


def discover(transport: Transport, schema: Schema, sample: Floats, spec: Spec) -> Discovery:
    rows = _trial_rows(sample)
    failures: dict[str, Exception] = {}
    for dialect in _dialects(transport, schema, rows):
        try:
            return _try_for_probabilities(Endpoint(transport, schema, dialect), rows, spec)
        except Labels:
            raise
        except (Unusable, CallFailed) as failure:
            if isinstance(failure, CallFailed) and not failure.about_content:
                raise
            failures.setdefault(dialect.layout, failure)
    raise _most_telling(failures)


def _trial_rows(sample: Floats) -> Floats:
    """Some rows, with a gap and a value in every column that has them."""
    gaps = np.isnan(sample)
    first = np.arange(min(len(sample), TRIAL_ROWS))
    return sample[np.unique(np.concatenate([first, gaps.argmax(axis=0), gaps.argmin(axis=0)]))]


def _check_row(schema: Schema, rows: Floats) -> list[float]:
    """A value from each column of the data. A text is the first of its categories."""
    present = np.nan_to_num(rows[np.isnan(rows).argmin(axis=0), np.arange(schema.width)])
    is_text = [schema.column_at(at).kind == "text" for at in range(schema.width)]
    return np.where(is_text, 0, present).tolist()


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
    return Discovery(endpoint.dialect, names, found, gather_scores(of_check, names)[:1])


def _are_labels(values: np.ndarray, spec: Spec) -> bool:
    """Texts, or one column of a few whole numbers. A regression can say that it is one."""
    if values.dtype == object:
        return True
    whole = np.isfinite(values).all() and (values == np.round(values)).all()
    if spec.task == "regression" or values.shape[1] > 1 or not whole:
        return False
    few = min(MOST_CLASSES, max(2, len(values) // 2))
    return spec.task == "classification" or len(np.unique(values)) <= few


def _dialects(transport: Transport, schema: Schema, rows: Floats) -> Iterator[CallStyle]:
    remote = transport.spec
    declared = _declared_inputs(transport) if remote.protocol == "v2" else {}
    datatypes = {name: datatype for name, (datatype, _) in declared.items()}
    flat = [name for name, (_, axes) in declared.items() if axes == 1]
    input_name = remote.input_name or next(iter(declared), "input-0")
    output_name = remote.output_name if remote.protocol == "v2" else None
    check_row = _check_row(schema, rows)
    all_gaps: list[Gaps] = ["null", "nan"] if np.isnan(rows).any() else ["null"]
    for layout in [remote.layout] if remote.layout else _layouts(transport, schema, declared):
        for gaps in [remote.gaps] if remote.gaps else all_gaps:
            yield CallStyle(layout, gaps, input_name, output_name, datatypes, flat, check_row)


def _layouts(transport: Transport, schema: Schema, declared: dict[str, Any]) -> list[Layout]:
    """Names go first where there are any, since a server can't notice arrays in a wrong order."""
    remote = transport.spec
    one_tensor = len(declared) == 1 and declared.keys() != set(schema.names)
    if schema.tensor_shape or remote.input_name or one_tensor:
        return ["arrays"]
    named: list[Layout] = ["columns", "lists"] if remote.protocol == "v1" else ["columns"]
    return [*named, "arrays"] if has_names(schema) or len(declared) > 1 else ["arrays", *named]


def has_names(schema: Schema) -> bool:
    """Whether the data came with column names of its own."""
    return not schema.tensor_shape and schema.names != tuple(f"x{n}" for n in range(schema.width))


def _declared_inputs(transport: Transport) -> dict[str, tuple[str, int]]:
    """Each input's datatype and number of axes, if the server has v2 metadata for the model."""
    if not transport.spec.url.endswith("/infer"):
        return {}
    try:
        inputs = transport.call("GET", transport.spec.url.removesuffix("/infer"))["inputs"]
        return {str(i["name"]): (str(i["datatype"]), len(i["shape"])) for i in inputs}
    except (CallFailed, TimedOut, Unusable, KeyError, TypeError):
        return {}
