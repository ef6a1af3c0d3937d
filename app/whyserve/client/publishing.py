"""Register a model with a server."""

from __future__ import annotations

import os
import warnings
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from whyserve.client.connection import Connection, dumps
from whyserve.core.errors import InvalidInput, describe_exception
from whyserve.core.python_values import as_instances, plain

Json = dict[str, Any]

_LABELS = "whyserve_label"


def model_path(model_id: str) -> str:
    return f"/models/{quote(model_id, safe='')}"


def publish(
    connection: Connection,
    model_id: str,
    model: Any,
    data: Any,
    spec: Json,
    *,
    labels: Any = None,
    trust: bool = False,
    dialect: Json,
    if_changed: bool = False,
) -> Json:
    """The server's reply. Files go as they are; anything else is built and checked here first."""
    form: Json = {"if_changed": "true"} if if_changed else {}

    def send(paths: dict[str, Path], **fields: Any) -> Json:
        with ExitStack() as stack:
            files = {key: (p.name, stack.enter_context(p.open("rb"))) for key, p in paths.items()}
            options: Json = {"data": form | fields, "seconds": None, "repeatable": if_changed}
            route = f"{model_path(model_id)}/versions"
            return connection.call("POST", route, files=files, **options)

    are_files = _is_file(data) and labels is None and (model is None or _is_file(model))
    if are_files and not spec.get("code"):
        paths = {"data": Path(data)} | ({} if model is None else {"model": Path(model)})
        return send(paths, **dialect, spec=_as_text(spec, dialect))
    if model is None and spec.get("remote"):  # only the server need reach it
        with TemporaryDirectory() as scratch:
            path, target = _data_file(Path(scratch), data, labels, spec, dialect)
            return send({"data": path}, spec=_as_text(spec | {"target": target}, dialect))
    from whyserve.registry.inheriting import again_if_overtaken

    @again_if_overtaken
    def send_built() -> Json:
        policy = connection.call("GET", f"{model_path(model_id)}/policy")
        options = {"labels": labels, "trust": trust, "dialect": _parsed(dialect), **spec}
        with TemporaryDirectory() as scratch:
            return send({"model": _bundle(Path(scratch), policy, model, data, options)})

    return send_built()


def _is_file(given: Any) -> bool:
    return isinstance(given, str | Path) and os.path.isfile(given)


def _parsed(dialect: Json) -> Any:
    from whyserve.engine.request import parse_body
    from whyserve.readers import Dialect

    return parse_body(Dialect, dialect)


def _bundle(scratch: Path, policy: Json, model: Any, data: Any, options: Json) -> Path:
    """A version that inherits the server's `policy`, as one file."""
    from whyserve.registry import Registry, bundle
    from whyserve.registry.inheriting import Policy

    with Registry(scratch / "registry").building(Policy(**policy), model, data, **options) as built:
        bundle.pack(built, path := scratch / f"version{bundle.SUFFIX}")
    return path


def _data_file(
    scratch: Path, data: Any, labels: Any, spec: Json, dialect: Json
) -> tuple[Path, list[str] | None]:
    """The rows as a file, and the names of its columns of labels."""
    import numpy as np
    import pandas as pd

    from whyserve.engine.request import parse_body
    from whyserve.model.spec import Spec
    from whyserve.registry.data import load_data

    parsed = parse_body(Spec, {"target": spec.get("target")}, "spec")
    table, labels, _ = load_data(data, labels, parsed, None, _parsed(dialect))
    if isinstance(table, np.ndarray):
        if labels is not None:
            raise InvalidInput.at(["labels"], "a remote model's tensors are sent without labels")
        np.save(scratch / "data.npy", table)
        return scratch / "data.npy", None
    columns = pd.DataFrame(labels).add_prefix(_LABELS)
    try:
        labelled = table.assign(**{str(name): column.array for name, column in columns.items()})
        labelled.to_parquet(scratch / "data.parquet", index=False)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InvalidInput.at(["data"], f"it can't be sent. {describe_exception(error)}") from error
    return scratch / "data.parquet", list(columns.columns) or None


def _as_text(spec: Json, dialect: Json) -> str:
    """A server can't open the files that a spec names, so their rows are sent."""

    def rows(background: Any) -> Any:
        if isinstance(background, str | Path):
            from whyserve.core.errors import DataWarning
            from whyserve.readers import read_table

            background = read_table(background, dialect=_parsed(dialect))
            for guess in getattr(background, "attrs", {}).get("warnings", ()):
                warnings.warn(guess, DataWarning, stacklevel=2)
        is_count = background is None or isinstance(background, Integral)
        return background if is_count else as_instances(background, "background")

    fields = spec | {"background": rows(spec.get("background"))}
    if named := spec.get("backgrounds"):
        fields["backgrounds"] = {name: rows(given) for name, given in named.items()}
    return dumps(plain(fields, "spec")).decode()
