"""A model behind a URL, and its record in the registry."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from whyserve.core.arrays import Floats
from whyserve.core.errors import RemoteModelError
from whyserve.core.model import Model, Units
from whyserve.core.remote import RemoteSpec
from whyserve.core.schema import Schema
from whyserve.core.spec import Spec
from whyserve.formats.base import Settings
from whyserve.formats.remote.discovery import discover
from whyserve.formats.remote.endpoint import Endpoint, gather_scores
from whyserve.formats.remote.requests import Dialect
from whyserve.formats.remote.transport import Transport
from whyserve.formats.scores import Labels, Scale, Unusable, infer_scale

_HOW_TO_GET_SCORES = {
    "v1": "Make it return probabilities: KServe's scikit-learn server needs PREDICT_PROBA=true.",
    "v2": "Set output_name in the remote spec to its probabilities, such as predict_proba.",
    "mlflow": 'Log the model with pyfunc_predict_fn="predict_proba".',
}


class RemoteModel(Model):
    def __init__(self, schema: Schema, settings: Settings) -> None:
        self._scale = Scale.from_json(settings["scale"])
        super().__init__(schema, self._scale.task, self._scale.outputs, self._scale.units)
        transport = Transport(RemoteSpec(**settings["remote"]))
        self._endpoint = Endpoint(transport, schema, Dialect(**settings["dialect"]))
        self._names: list[str] = settings["names"]
        self._width: int = settings["width"]

    def predict(self, rows: Floats, units: Units) -> Floats:
        with _blaming_server(self._endpoint.transport):
            scores = gather_scores(self._endpoint.outputs(rows), self._names)
            if (width := scores.shape[1]) != self._width:
                if width == 1 and self.task == "classification" and not (scores % 1).any():
                    raise Labels
                raise Unusable(f"the wrong shape: {width} scores a row, not {self._width}")
            return self._scale.convert(scores, units)


def survey(
    remote: RemoteSpec, schema: Schema, sample: Floats, spec: Spec
) -> tuple[Settings, Floats]:
    """The settings that a RemoteModel needs, and the scores that they were found from."""
    transport = Transport(remote)
    with _blaming_server(transport):
        found = discover(transport, schema, sample, spec)
    names = found.names if len(found.names) > 1 else None
    settings = {
        "remote": remote.model_dump(),
        "dialect": asdict(found.dialect),
        "names": found.names,
        "width": found.scores.shape[1],
        "scale": asdict(infer_scale(found.scores, spec, names)),
    }
    return settings, found.scores


@contextmanager
def _blaming_server(transport: Transport) -> Iterator[None]:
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
