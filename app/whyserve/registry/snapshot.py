"""A version that is held in memory, so that it needs no registry and can be pickled."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cached

from whyserve.formats.pickling import CODE_SUFFIX, storing_code
from whyserve.formats.sources import open_source
from whyserve.model.verified import DEFAULT_PREPARED_BYTES
from whyserve.registry.building import build_version, parse_spec
from whyserve.registry.loading import LoadedModel, load
from whyserve.registry.version import MANIFEST, UNREGISTERED, ModelVersion

Files = dict[str, bytes]  # by path within a version's folder

_KEPT_BYTES = 2 * 2**30  # of unpickled models, in one process


class Snapshot:
    """A version's files in memory, and the model that is loaded from them.

    Make one with `Snapshot.build` or `Snapshot.of`. Its pickle holds the files alone, and opens on
    any machine with the model's libraries. Unpickling it again in one process gives the same
    object, so the model is loaded once there. Hold `lock` while computing with `loaded`.
    """

    def __init__(self, model_id: str, number: int, files: Files) -> None:
        self.model_id, self.number, self._files = model_id, number, files
        self.lock = threading.RLock()
        self._loaded: LoadedModel | None = None

    @classmethod
    def build(
        cls,
        model: Any,
        data: Any = None,
        labels: Any = None,
        *,
        trust: bool = False,
        dialect: Any = None,
        **spec: Any,
    ) -> Snapshot:
        """Copy and check a model as `Registry.register` does, but for the fresh-process trial.

        The version is number 0 of "model". It is loaded, and its default method is prepared.
        """
        parsed, snapshot = parse_spec(spec), cls(*UNREGISTERED, {})

        def build_in(folder: Path) -> LoadedModel:
            with storing_code(parsed.code, lambda libraries: None):
                source = open_source(model, parsed, trust=trust)
                loaded = build_version(folder, source, data, labels, parsed, dialect)
            snapshot._files = _read_files(loaded.version)
            return loaded

        snapshot._loaded = _in_scratch(build_in)
        return snapshot

    @classmethod
    def of(cls, version: ModelVersion) -> Snapshot:
        """Read a stored version, from a folder or a bucket. The registry isn't needed again."""
        return cls(version.model_id, version.version, _read_files(version))

    @property
    def loaded(self) -> LoadedModel:
        """The model, loaded at first use with a worker's checks. Its `version.folder` is gone."""
        if self._loaded is None:
            with self.lock:
                self._loaded = self._loaded or _in_scratch(self._load_in)
        return self._loaded

    @property
    def most_bytes(self) -> int:
        """About the most that it takes: its files, the model from them, and what is prepared."""
        return 2 * sum(map(len, self._files.values())) + DEFAULT_PREPARED_BYTES

    def _load_in(self, folder: Path) -> LoadedModel:
        for name, content in self._files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return load(ModelVersion.read(self.model_id, self.number, folder), DEFAULT_PREPARED_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.model_id, self.number, self._files)


@cached(
    LRUCache(_KEPT_BYTES, lambda snapshot: min(snapshot.most_bytes, _KEPT_BYTES)),
    # The manifest holds the hash of every other file.
    key=lambda model_id, number, files: (model_id, number, files[MANIFEST]),
    lock=threading.Lock(),
)
def _unpickle(model_id: str, number: int, files: Files) -> Snapshot:
    return Snapshot(model_id, number, files)


def _read_files(version: ModelVersion) -> Files:
    version.check_files(*version.manifest.files)
    names = (MANIFEST, *version.manifest.files)
    return {name: (version.folder / name).read_bytes() for name in names}


def _in_scratch(load_in: Callable[[Path], LoadedModel]) -> LoadedModel:
    """Load a model from a private temporary folder, and delete the folder.

    The user's own modules and their data files may be opened at any call. They alone stay, for as
    long as the model lives.
    """
    folder = Path(tempfile.mkdtemp(prefix="whyserve-"))
    try:
        loaded = load_in(folder)
        loaded.version.rows  # noqa: B018 (read now, and kept)
    except BaseException:
        shutil.rmtree(folder)
        raise
    files = {MANIFEST, *loaded.version.manifest.files}
    if code := {name for name in files if f"{CODE_SUFFIX}/" in name}:
        for name in files - code:
            (folder / name).unlink()
        weakref.finalize(loaded.model.predictor, _remove, folder, os.getpid())
    else:
        _remove(folder, os.getpid())
    return loaded


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)
