"""A model behind a URL, and its record in the registry."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import RemoteModelError
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.meaning import Evidence
from whyserve.formats.remote.discovery import discover
from whyserve.formats.remote.endpoint import Endpoint, gather_scores
from whyserve.formats.remote.feeds import by_position, named_inputs
from whyserve.formats.remote.requests import CallStyle
from whyserve.formats.remote.styles import has_names
from whyserve.formats.remote.transport import Transport
from whyserve.formats.scores import Labels, ScoreMeaning, Unusable, infer_scale
from whyserve.model.predictor import Predictor
from whyserve.model.remote import RemoteSpec
from whyserve.model.spec import Spec

CHECK_TOLERANCE = 1e-4  # of the spread of the scores; float32 rounds differently in each batch

_HOW_TO_GET_SCORES = {
    "v1": "Make it return probabilities: KServe's scikit-learn server needs PREDICT_PROBA=true.",
    "v2": "Set output_name in the remote spec to its probabilities, such as predict_proba.",
    "mlflow": 'Log the model with pyfunc_predict_fn="predict_proba".',
}


class RemotePredictor(Predictor):
    def __init__(self, schema: Schema, settings: FormatState) -> None:
        self._scale = ScoreMeaning.from_json(settings["scale"])
        scale = self._scale
        super().__init__(schema, scale.task, scale.outputs, scale.units, scale.classes)
        remote, dialect = RemoteSpec(**settings["remote"]), CallStyle(**settings["dialect"])
        self._endpoint = Endpoint(Transport(remote), schema, dialect, remote.batch_size)
        self._names: list[str] = settings["names"]
        self._width: int = settings["width"]
        self._check_scores = np.reshape(settings["check_scores"], (-1, self._width))
        self._drift: float = CHECK_TOLERANCE * settings["spread"] + 1e-9

    def predict(self, batch: Batch, units: Units) -> Floats:
        endpoint = replace(self._endpoint, schema=self.schema.with_texts(batch.texts))
        transport = endpoint.transport
        with blaming_server(transport):
            scores, checks = (gather_scores(o, self._names) for o in endpoint.outputs(batch.values))
            if (width := scores.shape[1]) != self._width:
                if width == 1 and self.task == "classification" and not (scores % 1).any():
                    raise Labels
                raise Unusable(f"the wrong shape: {width} scores a row, not {self._width}")
            predictions = self._scale.convert(scores, units)
        if not np.allclose(checks, self._check_scores, rtol=1e-5, atol=self._drift):
            raise RemoteModelError(
                f"{transport.who} no longer scores a check row as it first did. The model behind "
                "the URL has changed, differs between replicas, is random, or depends on the "
                "other rows of the batch. Register it again once it is steady.",
                code="remote_model_changed",
            )
        return predictions


def survey(
    remote: RemoteSpec, schema: Schema, sample: Floats, spec: Spec
) -> tuple[FormatState, Floats]:
    """The settings that a RemotePredictor needs, and the scores that they were found from."""
    transport = Transport(remote)
    with blaming_server(transport):
        found = discover(transport, schema, sample, spec)
    dialect = found.endpoint.dialect
    if dialect.layout == "arrays" and not remote.layout:
        _warn_of_order(transport, schema, dialect, spec)
    names = found.names if len(found.names) > 1 else None
    settings = {
        "remote": remote.model_dump() | {"batch_size": found.endpoint.batch_size},
        "dialect": asdict(dialect),
        "names": found.names,
        "width": found.scores.shape[1],
        "check_scores": found.check_scores.tolist(),
        "spread": float(np.ptp(found.scores, axis=0).max()),
        "scale": asdict(infer_scale(found.scores, spec, Evidence(names=names))),
    }
    return settings, found.scores


def _warn_of_order(transport: Transport, schema: Schema, dialect: CallStyle, spec: Spec) -> None:
    guessed = by_position(dialect.feeds or [], named_inputs(spec), schema)
    if len(guessed) <= 1 and not has_names(schema):
        return
    shares = ", then ".join(f"{len(feed['positions'])} for {feed['name']}" for feed in guessed)
    warnings.warn(
        f"{transport.who} takes rows without column names, so the columns of data must be in "
        f"the model's own order{f': {shares}' if shares else ''}. "
        'Set "layout": "arrays" in the remote spec to confirm that.',
        stacklevel=3,
    )


@contextmanager
def blaming_server(transport: Transport) -> Iterator[None]:
    try:
        yield
    except Labels as labels:
        raise RemoteModelError(
            f"{transport.who} answered with {labels}. "
            f"{_HOW_TO_GET_SCORES[transport.spec.protocol]} "
            'If they are whole-number predictions, register with task "regression".',
            code="remote_model_labels",
        ) from None
    except Unusable as fault:
        detail = transport.without_token(f"{transport.who} answered with {fault}.")
        raise RemoteModelError(detail) from None
