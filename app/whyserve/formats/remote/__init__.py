"""Models behind a URL: KServe V1 and TF Serving, Open Inference V2, MLflow, and OpenAI's."""

from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.schema import Schema
from whyserve.formats.base import Format, FormatState
from whyserve.model.predictor import Predictor
from whyserve.model.remote import RemoteSpec
from whyserve.model.spec import Spec


class RemoteFormat(Format):
    name = "remote"

    def claims(self, model: Any) -> bool:
        return isinstance(model, RemoteSpec)

    def generates_text(self, model: Any) -> bool:
        return bool(model.protocol == "openai")

    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        from whyserve.formats.remote import model as tables
        from whyserve.formats.remote.openai import discovery

        survey = discovery.survey if self.generates_text(model) else tables.survey
        settings, scores = survey(model, schema, sample, spec)
        # In place of weights, so that another model at the same URL has another fingerprint.
        np.save(folder / "scores.npy", scores)
        return settings

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        from whyserve.formats.remote.model import RemotePredictor
        from whyserve.formats.remote.openai.model import RemoteGenerator

        return (RemoteGenerator if schema.has_sources else RemotePredictor)(schema, settings)
