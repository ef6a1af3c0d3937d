"""A question with its sources and an answer, for a language model."""

from __future__ import annotations

from typing import Any

import numpy as np
import orjson

from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import is_frame
from whyserve.core.python_values import as_instances
from whyserve.core.schema import Players, Schema
from whyserve.modalities.base import Groups, Instance, RegistrationData
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.generation.mask import SourceMasker
from whyserve.modalities.table import Table
from whyserve.model.generation import ANSWER, SCHEMA, SOURCES
from whyserve.model.spec import Spec

_FORM = 'expected {"question": "…", "sources": ["…", "…"]}, with or without an "answer"'
# The other fields of a spec are about columns, labels or scores.
_FIELDS = {"task", "prompt", "system_prompt", "remote", "id_column", "background", "tags", "code"}
_OF_THE_SOURCES = ("attribution", "stderr", "parts")


class Generation(Table):
    name = "generation"
    masker = SourceMasker
    preferred_methods = ()
    only_methods = ("exact_shap", "kernel_shap", "leave_one_out")
    has_scalar_features, has_own_outputs = False, True
    background_rows, most_stored_rows = 1, 3  # each is scored at every check of a remote model

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return schema.has_sources

    @classmethod
    def read_data(cls, data: Any, labels: Any, spec: Spec) -> RegistrationData | None:
        if spec.task != "generation":
            return None
        given = [name for name, value in spec if value and name not in _FIELDS]
        for name in given + ["labels"] * (labels is not None):
            raise InvalidInput.at([name], "a model that generates text has no use for this")
        if data is None:
            raise InvalidInput.at(["data"], f"give a few typical instances; {_FORM}")
        instances = data if is_frame(data) else as_instances(data, "data")
        rows = cls(SCHEMA).parse(instances, RowFaults(["data"]))
        return RegistrationData(SCHEMA, rows.take(slice(cls.most_stored_rows)), None)

    def read(self, data: Any, faults: RowFaults) -> Batch:
        if hasattr(data, "to_pandas"):
            data = data.to_pandas()
        if is_frame(data):
            data = [*map(_with_sources_parsed, as_instances(data))]
        return super().read([_completed(each, at, faults) for at, each in enumerate(data)], faults)

    def players(self, groups: Groups) -> Players:
        if groups:
            raise InvalidInput.at(["groups"], "to explain some sources as one, join their texts")
        return Players((SOURCES,), np.zeros(self.schema.width, dtype=np.intp))

    def values_of(self, players: Players, instance: Instance) -> Instance:
        return instance

    def explanations(self, whole: dict[str, Any], instance: Instance) -> list[dict[str, Any]]:
        """The answer's, or one for each of its sentences. Their texts are read from `instance`."""
        (entry,), sources, found = whole["attributions"], instance[SOURCES], []
        instance[ANSWER] = answer = entry.pop(ANSWER, instance[ANSWER])
        for own in entry.pop("explained"):
            attribution = entry | {name: own.pop(name) for name in _OF_THE_SOURCES}
            attribution["parts"] = [
                part | {"text": sources[part["source"]][part["start"] : part["end"]]}
                for part in attribution["parts"]
            ]
            own["diagnostics"] |= whole["diagnostics"]
            own["residual"] = own["prediction"] - own["base_value"] - attribution["attribution"]
            own[ANSWER] = answer[own["start"] : own["end"]]
            found.append(whole | own | {"attributions": [attribution]})
        return found


def _completed(instance: Any, at: int, faults: RowFaults) -> Instance:
    """With all three fields, or else with a fault."""
    if not isinstance(instance, dict):
        faults.add(at, _FORM)
    elif absent := [name for name in SCHEMA.names[:2] if instance.get(name) is None]:
        faults.add(at, f"absent; {_FORM}", absent[0])
    elif instance.get(ANSWER) == "":
        faults.add(at, "it is empty; leave it out to explain the model's own", ANSWER)
    else:
        return {ANSWER: None} | instance
    return {"question": "", SOURCES: [], ANSWER: None}


def _with_sources_parsed(row: Any) -> Any:
    """A CSV file's cell holds the list as JSON."""
    if isinstance(row, dict) and isinstance(cell := row.get(SOURCES), str):
        try:
            return row | {SOURCES: orjson.loads(cell)}
        except orjson.JSONDecodeError:
            pass
    return row
