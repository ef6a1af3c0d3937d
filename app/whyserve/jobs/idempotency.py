"""What of a request tells a retry from another job, in a form that outlasts releases."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from whyserve.engine.request import ExplainRequest
from whyserve.readers import Dialect
from whyserve.results.reasons import ReasonsRequest

# Stored digests cover these fields, with these values where none was given. Never change them.
_DIGESTED_FIELDS: dict[type[BaseModel], dict[str, Any]] = {
    ExplainRequest: {
        "model_version": None,
        "instances": None,
        "labels": None,
        "method": "auto",
        "options": {},
        "outputs": None,
        "units": None,
        "background": None,
        "groups": None,
        "top_k": None,
        "summarize": False,
        "reasons": None,
        "seed": 0,
        "timeout_s": None,
    },
    ReasonsRequest: {"count": 4, "direction": "increase"},
    Dialect: {
        "separator": None,
        "decimal": None,
        "encoding": "utf-8-sig",
        "date_order": None,
        "sheet": None,
        "header_row": None,
        "na": [],
        "text": [],
    },
}


def stable_fields(body: BaseModel) -> dict[str, Any]:
    """A field added later counts only where it differs from its default."""
    kind = type(body)
    covered = next((_DIGESTED_FIELDS[base] for base in kind.mro() if base in _DIGESTED_FIELDS), {})
    return covered | {
        name: value
        for name, value in vars(body).items()
        if name in body.model_fields_set and value != kind.model_fields[name].default
    }
