"""One stored version: its manifest, its rows, and the checks that they are whole."""

from __future__ import annotations

import hashlib
import io
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import BaseModel

from whyserve.core.arrays import Floats, Ints
from whyserve.core.cached import cached_property
from whyserve.core.errors import Conflict, Unavailable, describe_exception
from whyserve.model.profile import Profile
from whyserve.model.spec import Spec
from whyserve.registry.migrations import FORMAT_VERSION, Fields, migrate
from whyserve.results.terms import ModelTerms
from whyserve.storage import open_storage

MANIFEST = "manifest.json"
ROWS = "rows.npz"
MODEL_FOLDER = "model"
UNREGISTERED = "model", 0  # the id and number of a version that no registry holds


@dataclass(frozen=True)
class Lineage:
    """Where a version's policy came from."""

    predecessor: int | None  # the newest version when it was built
    unset: list[str]  # the fields that it could inherit, since its registration didn't give them
    inherited: list[str]  # those of them that the predecessor had


class Manifest(BaseModel):
    """All that is known of a version without loading its model."""

    format_version: int = FORMAT_VERSION
    fingerprint: str = ""
    created_at: str
    format: str
    settings: dict[str, Any]  # the format's own
    spec: Spec  # without rows
    profile: Profile
    backgrounds: dict[str, int]  # rows in each, in the order of their arrays
    sample_rows: int
    has_labels: bool
    unseen: dict[int, str]  # texts in the stored rows that are outside the categories
    files: dict[str, str]  # the SHA-256 of every other file
    origin: dict[str, Any]
    libraries: dict[str, str]
    python: str = platform.python_version()
    tags: dict[str, str] = {}
    lineage: Lineage | None = None  # formats 1 and 2 have none

    @classmethod
    def parse(
        cls,
        stored: bytes,
        subject: str,
        model_file: Callable[[str], Path] | None = None,
        *,
        check: bool = True,
    ) -> Manifest:
        """Read a manifest of any format so far. `subject` names the version in an error.

        `model_file` finds a stored file of its model by name, for what older formats don't say.
        """
        fields = orjson.loads(stored)
        if fields["format_version"] > FORMAT_VERSION:
            message = f"{subject} was stored by a newer whyserve. Upgrade."
            raise Conflict(message, code="newer_format")
        if check and _fingerprint(fields) != fields["fingerprint"]:
            raise ValueError(f"{MANIFEST} doesn't match its fingerprint")
        migrate(fields, model_file)
        return cls.model_validate(fields)

    def write(self, folder: Path) -> None:
        """Store it in a version's folder, with the fingerprint of its present fields."""
        fields = self.model_dump(mode="json")
        (folder / MANIFEST).write_bytes(
            orjson.dumps(fields | {"fingerprint": _fingerprint(fields)})
        )


def identity_of(fields: Fields) -> list[Any]:
    """The fields of a manifest that can change a number."""
    identity = [fields[key] for key in ("format", "settings", "spec", "unseen", "files")]
    identity += [fields["profile"][key] for key in ("schema", "task", "outputs", "units")]
    return [*identity, list(fields["backgrounds"])]


def _fingerprint(fields: Fields) -> str:
    """It is taken over the stored JSON, before any migration, so that no release changes it."""
    identity = identity_of(fields)
    if "values" in (ranges := fields["profile"].get("seen") or {}):
        identity.append(ranges)  # plans depend on them, and so on rows that aren't stored
    return f"sha256:{hashlib.sha256(orjson.dumps(identity)).hexdigest()}"


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file of a version but its manifest, by its path within the folder."""
    paths = sorted(set(filter(Path.is_file, folder.rglob("*"))) - {folder / MANIFEST})
    return {path.relative_to(folder).as_posix(): hash_file(path) for path in paths}


@dataclass(frozen=True, eq=False)
class StoredRows:
    """A version's canonical rows. The sample and each background have shape (rows, width)."""

    sample: Floats
    labels: Floats | None
    backgrounds: dict[str, Floats]
    predictions: Floats  # of the first sample rows, to notice a model that has changed
    attributes: list[dict[str, Any]] | None = None  # for each sample row, those that are no inputs
    queries: Ints | None = None  # the same, where it holds whole queries: numbers, and never ids

    def write(self, path: Path) -> None:
        arrays: dict[str, Any] = {"sample": self.sample, "predictions": self.predictions}
        arrays |= {f"background_{at}": rows for at, rows in enumerate(self.backgrounds.values())}
        if self.labels is not None:
            arrays["labels"] = self.labels
        if self.queries is not None:
            arrays["queries"] = self.queries
        if self.attributes:
            arrays["attributes"] = np.frombuffer(orjson.dumps(self.attributes), np.uint8)
        np.savez(path, **arrays)


class Place(NamedTuple):
    """Where another process finds a version."""

    folder: str
    source: str


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """A registered version.

    `model_id`, `version`, `fingerprint`, `tags` and `inherited` are public.
    """

    model_id: str
    version: int
    folder: Path
    manifest: Manifest
    source: str = ""  # in an object store, from which `folder` is filled as files are needed

    @classmethod
    def read(cls, model_id: str, version: int, folder: Path, source: str = "") -> ModelVersion:
        def fetched(name: str) -> Path:
            if source and not (folder / name).exists():
                open_storage(source).download(name, folder / name)
            return folder / name

        with _reading(model_id, version):
            stored, subject = fetched(MANIFEST).read_bytes(), f"Version {version} of {model_id!r}"
            manifest = Manifest.parse(stored, subject, lambda at: fetched(f"{MODEL_FOLDER}/{at}"))
            return cls(model_id, version, folder, manifest, source)

    def __repr__(self) -> str:
        return f"ModelVersion({self.model_id!r}, {self.version}, {self.fingerprint!r})"

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @property
    def place(self) -> Place:
        return Place(str(self.folder), self.source)

    @property
    def tags(self) -> dict[str, str]:
        return dict(self.manifest.tags)

    @property
    def inherited(self) -> list[str]:
        """The fields of its spec that it took from its predecessor."""
        return list(self.manifest.lineage.inherited) if self.manifest.lineage else []

    @property
    def profile(self) -> Profile:
        return self.manifest.profile

    @cached_property
    def terms(self) -> ModelTerms:
        profile, wording = self.profile, self.manifest.spec.reasons
        return ModelTerms(profile.schema, profile.task, profile.outputs, profile.decision, wording)

    @cached_property
    def rows(self) -> StoredRows:
        self.check_files(ROWS)
        arrays = np.load(io.BytesIO((self.folder / ROWS).read_bytes()))
        names = enumerate(self.manifest.backgrounds)
        backgrounds = {name: arrays[f"background_{at}"] for at, name in names}
        labels = arrays["labels"] if self.manifest.has_labels else None
        attributes = orjson.loads(arrays["attributes"].data) if "attributes" in arrays else None
        sample, predictions, queries = map(arrays.get, ("sample", "predictions", "queries"))
        return StoredRows(sample, labels, backgrounds, predictions, attributes, queries)

    def check_files(self, *names: str) -> None:
        """Call this before reading them, since it also fetches them."""
        with _reading(self.model_id, self.version):
            for name in names:
                if Path(name).is_absolute() or ".." in Path(name).parts:
                    raise ValueError(f"{MANIFEST} names a file outside its folder")
                if self.source and (self.folder / name).exists() and self._is_whole(name):
                    continue
                if self.source:
                    open_storage(self.source).download(name, self.folder / name)
                if not self._is_whole(name):
                    raise ValueError(f"{name} has changed since it was registered")

    def _is_whole(self, name: str) -> bool:
        return hash_file(self.folder / name) == self.manifest.files[name]


@contextmanager
def _reading(model_id: str, version: int) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else describe_exception(error)
        cause = cause or "a file is missing"
        raise Unavailable(
            f"Version {version} of {model_id!r} is damaged in the registry ({cause}). "
            "Restore its folder, or register the model again.",
            code="damaged_model",
        ) from error
