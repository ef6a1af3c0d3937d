"""Store a module or an exported program in the plainest form that still predicts as it does."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from whyserve.core.arrays import BATCH_ROWS, Floats
from whyserve.core.errors import InvalidInput, Unsupported, WhyserveError, describe_exception
from whyserve.core.schema import Schema
from whyserve.formats.base import FormatState, comes_from
from whyserve.formats.meaning import Evidence, stretched
from whyserve.formats.pickling import dump_object
from whyserve.formats.scores import infer_scale
from whyserve.formats.torch import exporting, modules
from whyserve.formats.torch.dispatch import largest_result
from whyserve.formats.torch.ending import read_ending
from whyserve.formats.torch.feed import declared_feed, exported_feed, tensors, typings
from whyserve.formats.torch.gates import find_gates
from whyserve.formats.torch.model import EXPORTED, PICKLED, RANGES, SCRIPTED, exported_function
from whyserve.formats.torch.program import GRAPH, Program
from whyserve.formats.torch.runner import LARGEST_TENSOR_BYTES, Runner
from whyserve.model.spec import Spec

_EXAMPLE_ROWS = 5  # unlike any size that export would take for a special case
_COMPARED_ROWS = 256


def save(model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec) -> FormatState:
    """Write the model into `folder`, and return the settings that `TorchModel` loads it by."""
    rows = sample[np.arange(max(len(sample), _EXAMPLE_ROWS)) % len(sample)]
    with torch.inference_mode(False), torch.random.fork_rng([]):
        store = _store_exported if isinstance(model, ExportedProgram) else _store_module
        runner, settings = store(model, folder, schema, rows, spec)
        runner = _with_batch_limits(runner, rows)
        np.save(folder / RANGES, [np.fmin.reduce(rows), np.fmax.reduce(rows)])
        return settings | {
            "feed": [asdict(argument) for argument in runner.feed],
            "least_rows": runner.least_rows,
            "most_rows": runner.most_rows,
            "scale": asdict(infer_scale(runner(rows), spec, _evidence(model, runner, rows, spec))),
            "gates": find_gates(runner, rows, spec),
        }


def _evidence(model: Any, runner: Runner, rows: Floats, spec: Spec) -> Evidence:
    # The image networks of these libraries end in the logits of a softmax. Any other's outputs
    # stay as they are, and the highest is the one to explain.
    is_classifier = comes_from(model, "timm") or comes_from(model, "torchvision")
    return Evidence(
        ending=read_ending(runner, rows[: runner.least_rows]),
        usual=("classification", "log_odds" if is_classifier else "margin") if spec.image else None,
        probe=lambda: runner(stretched(runner.schema, rows)),
    )


def own_runner(model: Any, schema: Schema, rows: Floats, spec: Spec) -> Runner:
    """Runs an exported program, or a copy of a module, as it was given."""
    if isinstance(model, ExportedProgram):
        feed = exported_feed(declared_feed(schema, spec, "float32"), _named_inputs(model))
        if size := _fixed_batch_size(model):
            return Runner(_padding(exported_function(model), size), feed, schema, 1, size)
        return Runner(exported_function(model), feed, schema)
    module = modules.private_copy(model)
    floats, passing = modules.float_type(module), modules.passing_of(module, spec)
    feed = declared_feed(schema, spec, floats)
    function = modules.Positional(module, [argument.name for argument in feed], passing)
    return _first_that_runs(
        [Runner(function, each, schema) for each in typings(feed, schema, floats)], rows
    )


def _store_module(
    model: Any, folder: Path, schema: Schema, rows: Floats, spec: Spec
) -> tuple[Runner, FormatState]:
    eager = own_runner(model, schema, rows, spec)
    function = cast(modules.Positional, eager.function)
    module, passing = function.module, modules.passing_of(function.module, spec)
    if isinstance(module, torch.jit.ScriptModule):
        module.save(folder / SCRIPTED)
        return eager, {"file": SCRIPTED, "passing": passing}

    def program() -> Program:
        # A copy again: running the module on traced tensors may leave them in its attributes.
        traced = modules.Positional(modules.private_copy(module), function.names, passing)
        example = tensors(eager.feed, schema, rows[:_EXAMPLE_ROWS])
        return exporting.to_program(exporting.export(traced, example), modules.PREFIX)

    try:
        return _store_program(program, folder, eager, rows), {"file": GRAPH}
    except Unsupported as unsupported:
        dump_object(module, folder / PICKLED)
        return eager, {"file": PICKLED, "passing": passing, "no_graph": str(unsupported)}


def _store_exported(
    exported: ExportedProgram, folder: Path, schema: Schema, rows: Floats, spec: Spec
) -> tuple[Runner, FormatState]:
    original = own_runner(exported, schema, rows, spec)
    original(rows[:_EXAMPLE_ROWS])
    try:
        return _store_program(lambda: exporting.to_program(exported), folder, original, rows), {
            "file": GRAPH
        }
    except Unsupported as unsupported:
        if size := _fixed_batch_size(exported):
            raise InvalidInput(
                f"The model was exported for batches of exactly {size}. Export it again, on "
                "two rows or more, with dynamic_shapes=({0: torch.export.Dim.DYNAMIC},).",
                code="unsupported_model",
            ) from None
        torch.export.save(exported, folder / EXPORTED)
        return original, {"file": EXPORTED, "no_graph": str(unsupported)}


def _fixed_batch_size(exported: ExportedProgram) -> int | None:
    sizes = (example.shape[0] for example in _named_inputs(exported).values())
    return next((size for size in sizes if isinstance(size, int)), None)


def _named_inputs(exported: ExportedProgram) -> dict[str, Any]:
    """Examples by the name of the argument, or by the key where it is a dict."""
    nodes = exporting.user_inputs(exported)
    leaves = pytree.tree_leaves_with_path(exported.example_inputs)
    keys = [getattr(path[-1], "key", None) for path, x in leaves if isinstance(x, torch.Tensor)]
    keys = keys or [None] * len(nodes)
    return {key or node.name: node.meta["val"] for key, node in zip(keys, nodes, strict=True)}


def _padding(function: Callable[..., Any], size: int) -> Callable[..., Any]:
    """A function of batches of exactly `size` rows, made to take smaller ones too."""

    def padded(*inputs: torch.Tensor) -> list[torch.Tensor]:
        count = len(inputs[0])
        results = function(*(x[torch.arange(size) % count] for x in inputs))
        return [modules.scores_of(results, size)[:count]]

    return padded


def _first_that_runs(runners: list[Runner], rows: Floats) -> Runner:
    """The first runner that takes the rows. If none does, the error is about the first one."""
    failures = []
    for runner in runners:
        try:
            runner(rows[:_EXAMPLE_ROWS])
        except Exception as error:
            failures.append(error)
        else:
            return runner
    if isinstance(failures[0], WhyserveError):
        raise failures[0]
    given = ", ".join(
        f"{a.name} as {a.dtype} in shape {[_EXAMPLE_ROWS, *a.shape]}" for a in runners[0].feed[:20]
    )
    raise InvalidInput(
        f"The model doesn't run on this data. {describe_exception(failures[0])}. It was given "
        f"{given}. The `inputs` spec says how columns reach `forward`.",
        code="model_refused_input",
    ) from failures[0]


def _store_program(
    make: Callable[[], Program], folder: Path, original: Runner, rows: Floats
) -> Runner:
    """Write the graph, and keep it if what was written predicts as the model itself does."""
    rows = rows[:_COMPARED_ROWS]
    expected = original(rows)
    try:
        make().save(folder)
        stored = Runner(Program.load(folder), original.feed, original.schema)
        for count in (1, 3, len(rows)):
            if not _same(stored(rows[:count]), expected[:count], expected):
                raise Unsupported("its exported graph doesn't predict as the model does")
    except OSError:
        raise
    except Exception as error:
        for path in folder.iterdir():
            path.unlink()
        if isinstance(error, Unsupported):
            raise
        raise Unsupported(f"torch.export can't trace it ({describe_exception(error)})") from error
    return stored


def _same(found: Floats, expected: Floats, all_expected: Floats) -> bool:
    slack = 1e-5 * np.abs(np.nan_to_num(all_expected)).max()
    return found.shape == expected.shape and np.allclose(found, expected, 0, slack, equal_nan=True)


def _with_batch_limits(runner: Runner, rows: Floats) -> Runner:
    """The runner with the smallest batch that works, and the largest that memory allows."""
    example = tensors(runner.feed, runner.schema, rows[:_EXAMPLE_ROWS])
    per_row = largest_result(lambda: runner.function(*example)) / _EXAMPLE_ROWS
    most = int(np.clip(LARGEST_TENSOR_BYTES / max(per_row, 1), 2, BATCH_ROWS))
    alone, expected = replace(runner, least_rows=1, most_rows=most), runner(rows[:_EXAMPLE_ROWS])
    try:
        if _same(alone(rows[:1]), expected[:1], expected):
            return alone
    except Exception:  # it needs two rows
        pass
    return replace(runner, most_rows=most)
