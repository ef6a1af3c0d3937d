"""Run a method, using a structure that was only probed just for the rows on which it holds."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch
from whyserve.methods.kernel_shap import KernelShap, KernelShapOptions
from whyserve.model.method import Attribution, Context, EntryMethod, Options
from whyserve.model.probes import passes_probes

_STAND_IN = KernelShap(), KernelShapOptions(max_evaluations=2**20)
_MIXES_MORE = (
    "A step of the Pipeline mixes raw columns for this row in a way that registration didn't see, "
    "so it was explained by kernel_shap, which is slower. Name those columns in `derived`, and "
    "register the model again."
)


def run_rows(context: Context, method: Any, options: Options, rows: Batch, outputs: Ints) -> Any:
    """A `RowMethod`'s `Attribution`, or an `EntryMethod`'s `Findings`.

    `outputs` is (rows, k): the positions in the model's outputs to explain for each row.
    """
    run = method.find if isinstance(method, EntryMethod) else method.explain
    if not context.model.probes or (passed := passes_probes(*context.unpack(rows))).all():
        return run(context, options, rows, outputs)
    fallback = _stand_in if method.needs else run
    others = fallback(context.black_box(), options, rows.take(~passed), outputs[~passed])
    if not passed.any():
        return others
    own = run(context, options, rows.take(passed), outputs[passed])
    return _interleaved(own, others, passed, outputs.shape[1])


def run_dataset(
    context: Context,
    method: Any,
    options: Options,
    rows: Batch,
    labels: Floats | None,
    outputs: Ints | None,
) -> Any:
    """What a dataset method measures. Most have no single row to check the probes on."""
    if not (method.needs or method.checks_probes):
        context = context.without_probed()
    return method.measure(context, options, rows, labels, outputs)


def _stand_in(context: Context, _: Options, rows: Batch, outputs: Ints) -> Attribution:
    method, options = _STAND_IN
    found = method.explain(context, options, rows, outputs)
    return replace(
        found,
        warnings=[[_MIXES_MORE, *own] for own in found.warnings],
        diagnostics=[[{"method": method.name} | one for one in own] for own in found.diagnostics],
    )


def _interleaved(own: Any, others: Any, is_own: Bools, outputs: int) -> Any:
    """Both results in the rows' order. A field that one lacks is blank in its rows."""
    order, counts = np.argsort(np.argsort(~is_own, kind="stable")), (is_own.sum(), (~is_own).sum())
    joined: dict[str, Any] = {}
    for name in (field.name for field in fields(own)):
        parts = list(zip((getattr(own, name), getattr(others, name)), counts, strict=True))
        shapes = [part.shape[1:] for part, _ in parts if isinstance(part, np.ndarray)]
        if shapes:
            arrays = [np.full((n, *shapes[0]), np.nan) if p is None else p for p, n in parts]
            joined[name] = np.concatenate(arrays)[order]
        elif any(part and isinstance(part, list) for part, _ in parts):
            blank: list[Any] = [] if name == "warnings" else [{}] * outputs
            entries = [entry for part, count in parts for entry in part or [blank] * count]
            joined[name] = [entries[at] for at in order]
    return replace(own, **joined)
