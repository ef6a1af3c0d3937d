"""ONNX models, run by ONNX Runtime."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception, require
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import Format, FormatState, comes_from
from whyserve.formats.meaning import Evidence, is_distribution, stretched
from whyserve.formats.onnx.feeds import GraphInput, plan_feeds
from whyserve.formats.onnx.graph import (
    check_self_contained,
    class_lists,
    read_ending,
    without_zipmap,
)
from whyserve.formats.scores import ScoreMeaning, Unusable, choose_scores, infer_scale
from whyserve.model.labels import class_name
from whyserve.model.predictor import Predictor
from whyserve.model.spec import Spec

FILE = "model.onnx"
TRIAL_ROWS = 256

Outputs = dict[str, np.ndarray]


def read_onnx(path: Path) -> Any:
    return require("onnx", "onnx").load_model_from_string(path.read_bytes())


def read_trusted_onnx(path: Path) -> Any:
    """Read an ONNX file, with any weights that it keeps in files beside it."""
    return require("onnx", "onnx").load_model(path, format="protobuf")


class Session:
    def __init__(self, path: Path, schema: Schema, feeds: list[GraphInput]) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to Microsoft
        runtime = require("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # each worker has a core
        options.log_severity_level = 4  # failures are raised too
        self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._schema, self._feeds = schema, feeds
        self._batch = next((feed.batch for feed in feeds if feed.batch), None)
        self.tensor_outputs = [
            output.name
            for output in self._session.get_outputs()
            if output.type.startswith("tensor")
        ]

    def run(self, batch: Batch, names: list[str]) -> Outputs:
        """Each named output with a line for each row, or none of it if it has no such lines."""
        rows, schema = batch.values, self._schema.with_texts(batch.texts)
        size = self._batch or len(rows)
        padded = np.pad(rows, [(0, -len(rows) % size), (0, 0)], mode="edge")
        parts = [
            self._run(schema, padded[at : at + size], names) for at in range(0, len(rows), size)
        ]
        return {
            name: np.concatenate([part[at].reshape(size, -1) for part in parts])[: len(rows)]
            for at, name in enumerate(names)
            if parts[0][at].shape[:1] == (size,) or size == 1
        }

    def _run(self, schema: Schema, rows: Floats, names: list[str]) -> list[np.ndarray]:
        return self._session.run(names, {f.name: f.tensor(schema, rows) for f in self._feeds})


class OnnxPredictor(Predictor):
    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        self._scale = ScoreMeaning.from_json(settings["scale"])
        scale = self._scale
        super().__init__(schema, scale.task, scale.outputs, scale.units, scale.classes)
        self._session = Session(folder / FILE, schema, [GraphInput(**f) for f in settings["feeds"]])
        self._names: list[str] = settings["names"]

    def predict(self, batch: Batch, units: Units) -> Floats:
        return self._scale.convert(
            _joined(self._session.run(batch, self._names), self._names), units
        )


class OnnxFormat(Format):
    name = "onnx"

    def claims(self, model: Any) -> bool:
        return comes_from(model, "onnx") and type(model).__name__ == "ModelProto"

    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        check_self_contained(model)
        feeds = plan_feeds(model, schema, spec)
        outputs = _try_out(model, folder / FILE, schema, feeds, sample[:TRIAL_ROWS])
        names = _score_names(outputs, spec)
        scores = _joined(outputs, names)
        classes, given = _classes(model, outputs, scores)
        if spec.outputs == names and len(names) != scores.shape[1]:
            spec = spec.model_copy(update={"outputs": None})  # it only chose the graph's output

        def probe() -> Floats:
            far = Batch(stretched(schema, sample))
            return _joined(Session(folder / FILE, schema, feeds).run(far, names), names)

        evidence = Evidence(
            "classification" if classes else None,
            given,
            classes or (names if len(names) > 1 else None),
            read_ending(model, names),
            probe=probe,
        )
        scale = infer_scale(scores, spec, evidence)
        return {"feeds": [asdict(feed) for feed in feeds], "names": names, "scale": asdict(scale)}

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        return OnnxPredictor(folder, schema, settings)


def _try_out(
    model: Any, path: Path, schema: Schema, feeds: list[GraphInput], rows: Floats
) -> Outputs:
    path.write_bytes(without_zipmap(model).SerializeToString())
    try:
        session = Session(path, schema, feeds)
        return session.run(Batch(rows), session.tensor_outputs)
    except WhyserveError:
        raise
    except Exception as error:
        raise InvalidInput(
            f"ONNX Runtime can't run the model on data. {describe_exception(error)}",
            code="unreadable_model",
        ) from error


def _score_names(outputs: Outputs, spec: Spec) -> list[str]:
    floats = {name: values for name, values in outputs.items() if values.dtype.kind == "f"}
    if spec.outputs and floats.keys() >= set(spec.outputs):
        return spec.outputs
    try:
        return choose_scores(floats, "the spec's outputs")
    except Unusable as fault:
        raise InvalidInput(f"The ONNX model gives {fault}.", code="unsupported_model") from None


def _joined(outputs: Outputs, names: list[str]) -> Floats:
    return np.hstack([outputs[name] for name in names], dtype=np.float64)


def _classes(model: Any, outputs: Outputs, scores: Floats) -> tuple[list[str] | None, Units | None]:
    """The graph's list of classes by which the scores mostly name its label, and their units."""
    units: Units = "probability" if is_distribution(scores) else "margin"
    labels = [v for v in outputs.values() if v.dtype.kind != "f" and v.shape[1] == 1]
    if labels and scores.shape[1] == 1:  # a binary classifier's score of its second class
        units = "probability" if ((scores >= 0) & (scores <= 1)).all() else "margin"
        scores = np.hstack([(units == "probability") - scores, scores])
    lists = [classes for classes in class_lists(model) if len(classes) == scores.shape[1] > 1]
    if not lists:
        return None, None
    if not labels:
        return lists[0], units
    predicted = np.array([class_name(label) for label in labels[0].ravel().tolist()])
    for classes in lists:
        if np.mean(np.array(classes)[scores.argmax(axis=1)] == predicted) >= 0.5:
            return classes, units
    raise InvalidInput(
        "The ONNX model's scores contradict its own labels, so the class of each is unknown. "
        "Export it with probabilities, or register the model that it was converted from.",
        code="unsupported_model",
    )
