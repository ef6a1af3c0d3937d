"""Rules for operations that move values, and for layers of weights, pooling and embeddings."""

import itertools
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from whyserve.formats.torch.lowering.calls import NoRule, Operation, Rule, rule
from whyserve.gradients.graph.steps.native import Convolution, Resampling
from whyserve.gradients.graph.symbols import Symbol
from whyserve.gradients.rules import names

_MOVING = names(
    "cat stack clone flip roll repeat index index_select gather take index_put index_copy "
    "slice_scatter select_scatter pixel_shuffle pixel_unshuffle channel_shuffle im2col tril triu "
    "diag_embed constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d "
    "replication_pad1d replication_pad2d replication_pad3d"
)
_MOVED = ("self", "tensors", "values", "source", "src")
_SUM, _MEAN, _MAX = range(3)  # the modes of an embedding bag


def moving_rule(call: Operation) -> Rule | None:
    return _move if call.name in _MOVING else None


def _move(call: Operation) -> Symbol:
    """Run the operation on the elements' numbers, plus one, which leaves 0 for any padding."""
    if call.name in ("index", "index_select") and "self" not in call.varying:
        return _index_table(call)
    if not set(call.varying) <= set(_MOVED) or call.get("accumulate"):
        raise NoRule
    free = [name for name in _MOVED if name in call.arguments]
    like = next(x for x in pytree.tree_leaves(call.arguments) if isinstance(x, Symbol))

    def numbered(x: Any) -> torch.Tensor:
        elements = like.lift(x).elements if np.prod(x.shape) else np.empty(x.shape)
        return torch.tensor(elements + 1.0)

    numbers = [pytree.tree_map(numbered, call[name]) for name in free]
    pads = {"value": 0} if call.get("value") else {}
    moved = call.function_of(*free, *pads)(*numbers, *pads.values()).numpy().astype(np.intp) - 1
    if (moved < 0).any():
        moved = np.where(moved < 0, like.lift(call.get("value", 0)).elements, moved)
    return Symbol(like.builder, np.asarray(moved))


def _index_table(call: Operation) -> Symbol:
    """`table[ids]`, which is an embedding by another name."""
    ids = pytree.tree_leaves(call.get("indices") or call["index"])
    given = pytree.tree_leaves(call.tensors.get("indices") or call.tensors["index"])
    if len(ids) > 1 or call.get("dim", 0) != 0 or given[0].dtype == torch.bool:
        raise NoRule
    return ids[0].look_up(call["self"])


@rule("embedding")
def _embedding(call: Operation) -> Symbol:
    if call.varying == ["weight"]:
        return call["weight"][call["indices"].astype(np.intp)]
    return call.only("indices").look_up(call["weight"])


@rule("embedding_bag embedding_bag_forward_only")
def _embedding_bag(call: Operation) -> Symbol:
    if not set(call.varying) <= {"indices", "per_sample_weights"}:
        raise NoRule
    like, table = call[call.varying[0]], call["weight"]
    ids = like.lift(call["indices"])
    starts = call["offsets"].astype(int).tolist()
    edges = starts if call["include_last_offset"] else [*starts, ids.shape[0]]
    vectors = ids.look_up(table)
    if call["per_sample_weights"] is not None:
        vectors = vectors * call["per_sample_weights"][:, None]
    counted = (np.arange(len(table)) != call["padding_idx"]).astype(table.dtype)[:, None]
    present = ids.look_up(counted) if call["padding_idx"] >= 0 else np.ones((*ids.shape, 1))
    parts = itertools.starmap(slice, itertools.pairwise(edges))
    bags = [_pool_bag(vectors[part], present[part], call["mode"]) for part in parts]
    return bags[0].join(bags[1:], 0)


def _pool_bag(vectors: Symbol, present: Any, mode: int) -> Symbol:
    if not vectors.shape[0] or (mode == _MAX and isinstance(present, Symbol)):
        raise NoRule
    if mode == _MAX:
        return vectors.max([0])
    total = (vectors * present).sum([0])
    if mode == _SUM:
        return total
    return total / (present.sum([0]).at_least(1) if isinstance(present, Symbol) else len(present))


@rule("mm bmm addmm baddbmm mv addmv dot")
def _matrix_product(call: Operation) -> Symbol:
    *base, left, right = (call[n] for n, x in call.tensors.items() if isinstance(x, torch.Tensor))
    left = left.reshape((1, -1)) if len(left.shape) == 1 else left
    right = right.reshape((-1, 1)) if len(right.shape) == 1 else right
    product = (left @ right).reshape(tuple(call.result.shape)) * call.get("alpha", 1)
    return product + base[0] * call["beta"] if base and call["beta"] else product


@rule("trilinear")
def _bilinear(call: Operation) -> Symbol:
    """`nn.Bilinear`, as a dense layer on the outer product."""
    if call["expand1"] != [1, 3] or call["expand3"] != [1, 2] or "i2" in call.varying:
        raise NoRule
    outer = call["i1"][:, :, None] * call["i3"][:, None, :]
    return outer.reshape((outer.shape[0], -1)) @ call["i2"].reshape(len(call["i2"]), -1).T


@rule("convolution")
def _convolution(call: Operation) -> Symbol:
    x, shape = call.only("input"), tuple(call.result.shape)
    settings = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
    weight = torch.from_numpy(call["weight"])
    made = x.step(Convolution(weight, [call[name] for name in settings], x.shape, shape), shape)
    if call["bias"] is None:
        return made
    return made + call["bias"].reshape(-1, *[1] * (len(shape) - 2))


@rule(
    "avg_pool2d avg_pool3d adaptive_avg_pool2d adaptive_avg_pool3d upsample_nearest1d "
    "upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d "
    "upsample_bicubic2d upsample_trilinear3d upsample_nearest_exact1d upsample_nearest_exact2d"
)
def _resample(call: Operation) -> Symbol:
    x, shape = call["self"], tuple(call.result.shape)
    return x.step(Resampling(call.function_of("self"), x.shape, shape), shape)


@rule("max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d")
def _max_pool(call: Operation) -> Symbol:
    x, shape = call["self"], call.result[0].shape
    rank = 2 if "2d" in call.name else 3
    index = []
    for axis in range(-rank, 0):
        windows = _windows(call, axis, x.shape[axis], shape[axis])
        # The pooled axes come first, and then the axes within a window.
        placed = [1] * 2 * rank
        placed[axis - rank], placed[axis] = windows.shape
        index.append(windows.reshape(placed))
    inside = np.all(np.broadcast_arrays(*(each >= 0 for each in index)), axis=0)
    elements = x.elements[(..., *index)]
    if not inside.all():
        elements = np.where(inside, elements, x.lift(-np.inf).elements)
    return Symbol(x.builder, elements).max(range(-rank, 0))


def _windows(call: Operation, axis: int, length: int, count: int) -> np.ndarray:
    """The positions in each window along one axis, with −1 for those outside."""
    at = np.arange(count)[:, None]
    if call.name.startswith("adaptive"):
        starts, stops = at * length // count, -(-(at + 1) * length // count)
        positions = starts + np.arange((stops - starts).max())
        return np.where(positions < stops, positions, -1)

    def setting(name: str) -> int:
        values = np.atleast_1d(call[name] if np.size(call[name]) else call["kernel_size"])
        return int(values[axis if len(values) > 1 else 0])

    offsets = np.arange(setting("kernel_size")) * setting("dilation") - setting("padding")
    positions = at * setting("stride") + offsets
    return np.where((positions >= 0) & (positions < length), positions, -1)
