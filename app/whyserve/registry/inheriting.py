"""A new version keeps its predecessor's policy, so that a retrained model decides as before."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import tenacity

from whyserve.core.batch import Batch
from whyserve.core.errors import Conflict, DataWarning, InvalidInput, Unavailable
from whyserve.formats import format_of
from whyserve.modalities import modality_of
from whyserve.registry.data import DEFAULT_BACKGROUND
from whyserve.registry.version import Lineage, ModelVersion

Json = dict[str, Any]

POLICY_CHANGED = "policy_changed"
_ATTEMPTS = 10


def _as_stored(version: ModelVersion, name: str) -> Any:
    return version.manifest.spec.model_dump(mode="json", include={name})[name]


def _background_rows(version: ModelVersion, name: str) -> Json:
    names = [each for each in version.manifest.backgrounds if each != DEFAULT_BACKGROUND]
    return {each: background_instances(version, each) for each in names}


# The fields of a spec that are inherited, each with how to read it from a version, as JSON.
INHERITED: dict[str, Callable[[ModelVersion, str], Any]] = {
    "decision": _as_stored,
    "id_column": _as_stored,
    "reasons": _as_stored,
    "groups": _as_stored,
    "backgrounds": _background_rows,
    "actions": _as_stored,
    "attributes": _as_stored,
    "query_column": _as_stored,
    "ranking": _as_stored,
}


def background_instances(version: ModelVersion, name: str) -> list[Json]:
    """A stored background as instances, without the columns whose values weren't kept."""
    schema = version.profile.schema
    rows = modality_of(schema).show(Batch(version.rows.backgrounds[name], version.manifest.unseen))
    return [{key: cell for key, cell in row.items() if key in schema.read_names} for row in rows]


@dataclass(frozen=True)
class Policy:
    """What a model's next version inherits."""

    version: int | None = None  # the one that it comes from
    fields: Json = field(default_factory=dict)  # those of `INHERITED` that it has, as in a spec
    has_offset: bool = False
    damaged: list[int] = field(default_factory=list)  # newer versions, which can't be read

    @classmethod
    def of_newest(cls, numbers: Iterable[int], read: Callable[[int], ModelVersion]) -> Policy:
        """A damaged version is passed over, since registering again is the cure for one."""
        damaged: list[int] = []
        for number in sorted(numbers, reverse=True):
            try:
                version = read(number)
                values = {name: value_of(version, name) for name, value_of in INHERITED.items()}
            except Unavailable as error:
                if error.code != "damaged_model":
                    raise
                damaged.append(number)
                continue
            fields = {name: value for name, value in values.items() if value}
            return cls(number, fields, version.manifest.spec.offset is not None, damaged)
        return cls(damaged=damaged)

    def passed_to(self, spec: Json) -> tuple[Json, Lineage]:
        """A new version's spec with the fields that it inherits, and where those came from."""
        if self.has_offset and "offset" not in spec:
            raise InvalidInput.at(
                ["spec", "offset"],
                f"version {self.version} has one. Give this model's, or None if it has none",
            )
        unset = [name for name in INHERITED if name not in spec]
        if self.damaged and unset:
            source = f"version {self.version}" if self.version else "no version"
            message = f"Version {self.damaged[0]} is damaged, so this one inherits from {source}."
            warnings.warn(message, DataWarning, stacklevel=2)
        inherited = {name: self.fields[name] for name in unset if name in self.fields}
        return inherited | spec, Lineage(self.version, unset, list(inherited))

    def check_same(self, earlier: Policy, names: list[str]) -> None:
        """Refuse a version that was built while another changed these fields of the policy."""
        if changed := [name for name in names if self.fields.get(name) != earlier.fields.get(name)]:
            raise Conflict(
                f"Version {self.version} has another {changed[0]} than this one inherited when it "
                "was built. Register it again.",
                code=POLICY_CHANGED,
            )


# A registration that another has overtaken is built again, with the newer policy.
again_if_overtaken = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: getattr(error, "code", "") == POLICY_CHANGED),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    reraise=True,
)


@contextmanager
def naming_inherited(lineage: Lineage, model: Any, id_column: str | None) -> Iterator[None]:
    """Where an inherited field fails a registration, say that, since the caller never gave it."""
    try:
        yield
    except InvalidInput as error:
        loc = [part for fault in error.errors[:1] for part in fault["loc"] if part != "spec"]
        name = str(loc[0]) if loc else "data"
        if name == "data" and id_column and _reads(model, id_column, error):
            name, loc = "id_column", ["id_column"]
        if name not in lineage.inherited:
            raise
        cause = error.errors[0]["message"] if loc[1:] else error.detail
        raise InvalidInput.at(
            ["spec", *loc],
            f"{cause.rstrip('.')}. This version inherits `{name}` from version "
            f"{lineage.predecessor}: give it anew, or None to drop it",
            error.code,
        ) from error


def _reads(model: Any, column: str, error: InvalidInput) -> bool:
    """Whether a model seems to have failed for the lack of this column."""
    if repr(column) in error.detail:
        return True
    return bool(error.errors) and column in (format_of(model).column_names(model) or ())
