"""Sums of products. Each is a few transposes around `matmul`, so it runs in BLAS and compiles."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd.registry import implements, operand

#: An array with a label for each axis.
_Term: TypeAlias = tuple[Array, list[Hashable]]


def _grouped(term: _Term, *groups: Sequence[Hashable]) -> Array:
    """The term's array with one axis for each group of labels."""
    a, labels = term
    order = [labels.index(label) for group in groups for label in group]
    shape = tuple(math.prod(a.shape[labels.index(label)] for label in group) for group in groups)
    a = a if order == sorted(order) else a.transpose(order)
    return a if a.shape == shape else a.reshape(shape)


def _contracted(left: _Term, right: _Term, wanted: Sequence[Hashable]) -> _Term:
    """The product of two terms, summed over the labels that both have and nothing later wants."""
    lengths = dict(zip(left[1] + right[1], left[0].shape + right[0].shape))
    stack = [label for label in left[1] if label in right[1] and label in wanted]
    summed = [label for label in left[1] if label in right[1] and label not in wanted]
    rows = [label for label in left[1] if label not in right[1]]
    columns = [label for label in right[1] if label not in left[1]]
    each = [stack] if stack else []
    a, b = _grouped(left, *each, rows, summed), _grouped(right, *each, summed, columns)
    labels = stack + rows + columns
    return (a @ b if summed else a * b).reshape([lengths[label] for label in labels]), labels


def _simplified(term: _Term, wanted: Sequence[Hashable]) -> _Term:
    """The term with diagonals taken for repeated labels, and summed over labels that nothing else wants."""
    a, labels = term
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if a.shape[first] != a.shape[second]:
                raise ValueError(f"einsum repeats {label!r} for axes of different lengths in shape {a.shape}")
            a = np.diagonal(a, 0, first, second)
            labels = [x for k, x in enumerate(labels) if k not in (first, second)] + [label]
    alone = tuple(k for k, label in enumerate(labels) if label not in wanted)
    if alone:
        a = a.sum(axis=alone, dtype=a.dtype)
    return a, [label for label in labels if label in wanted]


def _parsed(operands: Sequence[Any]) -> tuple[list[_Term], list[Hashable]]:
    """The terms and the output's labels. The axes under `...` are labelled −1, −2, ... from the right."""
    if not isinstance(operands[0], str):  # einsum(a, [0, 1], b, [1, 2], [0, 2])
        alphabet = string.ascii_uppercase + string.ascii_lowercase
        lists = [*operands[1::2], *[operands[-1]] * (len(operands) % 2)]
        texts = ["".join("..." if k is ... else alphabet[k] for k in numbers) for numbers in lists]
        count = len(operands) // 2
        operands = ["->".join([",".join(texts[:count]), *texts[count:]]), *operands[: 2 * count : 2]]
    inputs, arrow, output = operands[0].replace(" ", "").partition("->")
    arrays = [operand(a) for a in operands[1:]]
    if inputs.count(",") + 1 != len(arrays):
        raise ValueError(
            f"einsum {operands[0]!r} names {inputs.count(',') + 1} operands, and got {len(arrays)}"
        )

    def labelled(text: str, ndim: int) -> list[Hashable]:
        before, dots, after = text.partition("...")
        spare = ndim - len(before + after)
        if spare < 0 or (spare and not dots) or not set(before + after) <= set(string.ascii_letters):
            raise ValueError(f"einsum {operands[0]!r} has subscripts {text!r} for {ndim} axes")
        return [*before, *range(-spare, 0), *after]

    terms = [(a, labelled(text, a.ndim)) for a, text in zip(arrays, inputs.split(","))]
    every = [label for _, labels in terms for label in labels]
    if not arrow:
        output = "..." + "".join(sorted(x for x in every if isinstance(x, str) and every.count(x) == 1))
    wanted = labelled(output, len(output.replace("...", "")) + len({x for x in every if isinstance(x, int)}))
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(every):
        raise ValueError(f"einsum {operands[0]!r} must name each output axis once, and after an input's axis")
    return terms, wanted


@implements(np.einsum)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Array:
    """The pair of terms with the smallest product goes first, whatever `optimize` says."""
    given, output = _parsed(operands)
    lengths: dict[Hashable, int] = {}
    for a, labels in given:
        for label, n in zip(labels, a.shape):
            if lengths.get(label, 1) == 1:
                lengths[label] = n
            elif n not in (1, lengths[label]):
                raise ValueError(f"einsum got lengths {lengths[label]} and {n} for {label!r}")
    dtype = np.result_type(*[a.dtype for a, _ in given]) if dtype is None else dtype
    terms = []
    for a, labels in given:  # an axis of length 1 that stands for a longer one can go
        kept = [label for label, n in zip(labels, a.shape) if n == lengths[label]]
        a = a if len(kept) == a.ndim else a.reshape([lengths[label] for label in kept])
        terms.append((a.astype(dtype, copy=False), kept))

    def wanted_beside(*places: int) -> list[Hashable]:
        return output + [label for k, (_, labels) in enumerate(terms) if k not in places for label in labels]

    def result_size(pair: tuple[int, int]) -> int:
        labels = {label for k in pair for label in terms[k][1]} & set(wanted_beside(*pair))
        return math.prod(lengths[label] for label in labels)

    terms = [_simplified(term, wanted_beside(k)) for k, term in enumerate(terms)]
    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=result_size)
        product = _contracted(terms[i], terms[j], wanted_beside(i, j))
        terms = [product] + [term for k, term in enumerate(terms) if k not in (i, j)]
    result, labels = terms[0]
    return result.transpose([labels.index(label) for label in output])


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = operand(a), operand(b)
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, a.ndim), normalize_axis_tuple(second, b.ndim)
    if [a.shape[k] for k in first] != [b.shape[k] for k in second]:
        raise ValueError(
            f"cannot sum axes {first} of shape {a.shape} against axes {second} of shape {b.shape}"
        )
    labels: list[Hashable] = [first[second.index(k)] if k in second else a.ndim + k for k in range(b.ndim)]
    return _contracted((a, list(range(a.ndim))), (b, labels), ())[0]


@implements(np.inner)
def inner(a: Array, b: Array, /) -> Array:
    a, b = operand(a), operand(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer, np.linalg.outer)
def outer(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    return a.reshape(a.size, 1) * b.reshape(b.size)


implements(np.vdot)(lambda a, b: np.ravel(operand(a)) @ np.ravel(operand(b)))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Array, b: Array, /, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(operand(a), axis, -1), np.moveaxis(operand(b), axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot got vectors of lengths {a.shape[-1]} and {b.shape[-1]}")
    return (a * b).sum(-1)


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    ndim = max(a.ndim, b.ndim)
    blocks, within = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    product = a.reshape([k for n in blocks for k in (n, 1)]) * b.reshape([k for n in within for k in (1, n)])
    return product.reshape([m * n for m, n in zip(blocks, within)])


@implements(np.cross, np.linalg.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(operand(a), axisa, 0), np.moveaxis(operand(b), axisb, 0)
    if (len(a), len(b)) != (3, 3):
        raise ValueError(f"np.cross takes vectors of length 3, got {len(a)} and {len(b)}")
    (ax, ay, az), (bx, by, bz) = a, b
    return np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], axisc)
