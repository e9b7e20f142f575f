"""Functions of networks that NumPy lacks, in forms that do not overflow."""

from __future__ import annotations

import dataclasses

import numpy as np

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.backward import Node
from tinygrad_nn.autograd.masking import mask_along_axis, only_where
from tinygrad_nn.autograd.ops.products import affine
from tinygrad_nn.autograd.registry import define, elementwise, floating, implements

# NumPy takes twice as long over a small array if the other operand is a Python number, which it must convert.
_ONE = {kind: np.ones((), kind) for kind in "efdg"}
#: Beyond this the sigmoid rounds to 1.
_SATURATED = {kind: np.array(limit, kind) for kind, limit in zip("efdg", (10, 40, 40, 80))}


def _sigmoid(x: Array) -> Array:
    kind = x.dtype.char
    e = np.exp(np.minimum(x, _SATURATED.get(kind, 40.0)))
    return e / (_ONE.get(kind, 1) + e)


sigmoid = elementwise("sigmoid", lambda g, y, x: g * (y * (_ONE[y.dtype.char] - y)), forward=_sigmoid)
_relu = elementwise(
    "relu", lambda g, y, x: only_where(y > 0, g), forward=lambda x: np.maximum(x, 0), selects=True, mask=None
)
_relu_after_layer = dataclasses.replace(_relu, selects=False)


#: Ops with finite values and slopes at any finite input.
_TAME = {"affine", "matmul", "add", "reshape", "transpose", "windows", "first_max"}
_TAME |= {"astype", "concatenate", "multiply", "piece", "sigmoid", "subtract", "sum", "take", "tanh"}


@implements("relu")
def relu(x: Array) -> Array:
    """max(0, x). It drops elements as `np.where` does, so `relu(np.log(x))` has gradient 0 at 0.

    Behind a stack of ordinary layers there is nothing to mask, and we spare the cost.
    """
    node = getattr(x, "_node", None)
    if node is None:
        return _relu(x)
    if node.op is affine:  # the usual case, without the search
        source, weight, _ = node.parents
        if (source is None or source.op is _relu_after_layer) and weight is not None and weight.op is None:
            return _relu_after_layer(x)
    return _relu_after_layer(x) if _only_layers_behind(node) else _relu(x)


def _only_layers_behind(node: Node) -> bool:
    """Whether the graph back to the leaves and earlier relus is small, tame and has a matrix product."""
    waiting, names = [node], set()
    for node in waiting:
        if node.op is not None and node.op.name != "relu":
            if node.op.name not in _TAME or len(waiting) > 64:
                return False
            names.add(node.op.name)
            waiting += filter(None, node.parents)
    return "affine" in names or "matmul" in names


softplus = elementwise(
    "softplus",
    lambda g, y, x: g * sigmoid(x),
    forward=lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
)


def _threshold(x: Array, threshold: float, low: float, clip: float | None) -> Array:
    return np.where(x >= threshold, 1, np.where(x < threshold, low, x))  # NaN is neither, and stays


def _straight_through(
    g: Array, y: Array, x: Array, threshold: float, low: float, clip: float | None
) -> Array:
    return g if clip is None else np.where(np.abs(x - threshold) <= clip, g, 0)


#: 1 from the threshold up and `low` below it. The gradient passes as if this were the identity.
threshold = elementwise("threshold", _straight_through, forward=_threshold, mask=None)


def _peak(x: Array, axis: int | tuple[int, ...] | None) -> Array:
    """The largest element, kept finite so that subtracting it from ∞ gives no NaN."""
    limit = np.finfo(x.dtype).max
    return np.minimum(x.max(axis=axis, keepdims=True, initial=-limit), limit)


def _log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis=axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


log_softmax = define(
    "log_softmax",
    _log_softmax,
    lambda g, y, x, axis: g - np.exp(y) * g.sum(axis=axis, keepdims=True),
    mask=mask_along_axis,
)


@np.errstate(divide="ignore", over="ignore")
def _logsumexp(x: Array, axis: int | tuple[int, ...] | None) -> Array:
    peak = _peak(x, axis)
    return peak + np.log(np.exp(x - peak).sum(axis=axis, keepdims=True))


_logsumexp_op = define(
    "logsumexp",
    _logsumexp,
    lambda g, y, x, axis: g * np.exp(x - np.where(y == -np.inf, 0, y)),
    mask=mask_along_axis,
)


def logsumexp(x: Array, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Array:
    """log Σ exp(x), without overflow.

    >>> float(logsumexp(np.array([1000.0, 1000.0])))
    1000.6931471805599
    """
    result = _logsumexp_op(floating(x), axis=axis)
    return result if keepdims else result.squeeze(axis)


implements((np.logaddexp, "reduce"))(logsumexp)
