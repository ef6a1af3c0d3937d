"""Register a model with a server."""

from __future__ import annotations

import os
import warnings
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whyserve.client.connection import Connection, dumps
from whyserve.core.errors import InvalidInput, describe_exception
from whyserve.core.python_values import as_instances, plain

Json = dict[str, Any]

_LABELS = "whyserve_label"


def publish(
    connection: Connection,
    route: str,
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
    are_files = _is_file(data) and labels is None and (model is None or _is_file(model))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        if are_files and not spec.get("code"):
            paths = {"data": Path(data)} | ({} if model is None else {"model": Path(model)})
            form |= dialect | {"spec": _as_text(spec, dialect)}
        elif model is None and spec.get("remote"):  # only the server need reach it
            path, target = _data_file(scratch, data, labels, spec, dialect)
            paths = {"data": path}
            form |= {"spec": _as_text(spec | {"target": target}, dialect)}
        else:
            options = {"labels": labels, "trust": trust, "dialect": _parsed(dialect), **spec}
            paths = {"model": _bundle(scratch, model, data, options)}
        files = {key: (p.name, stack.enter_context(p.open("rb"))) for key, p in paths.items()}
        return connection.call(
            "POST", route, files=files, data=form, seconds=None, repeatable=if_changed
        )


def _is_file(given: Any) -> bool:
    return isinstance(given, str | Path) and os.path.isfile(given)


def _parsed(dialect: Json) -> Any:
    from whyserve.engine.request import parse_body
    from whyserve.readers import Dialect

    return parse_body(Dialect, dialect)


def _bundle(scratch: Path, model: Any, data: Any, options: Json) -> Path:
    from whyserve.registry import Registry, bundle

    version = Registry(scratch / "registry").register("model", model, data, **options)
    bundle.pack(version, path := scratch / f"version{bundle.SUFFIX}")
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
    table, labels = load_data(data, labels, parsed, None, _parsed(dialect))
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

    named = {name: rows(given) for name, given in spec.get("backgrounds", {}).items()}
    fields = spec | {"background": rows(spec.get("background")), "backgrounds": named}
    return dumps(plain(fields, "spec")).decode()
