"""Tests made from the registry: each op and each NumPy function, on each of its inputs in `cases.py`."""

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.autograd.cases import CASES
from tinygrad_nn import Tensor
from tinygrad_nn.autograd.backward import nodes_behind
from tinygrad_nn.autograd.registry import OPS
from tinygrad_nn.autograd.tensor import FUNCTIONS

GROUPS = {}
for each in CASES:
    GROUPS.setdefault(each.label.rsplit("-", 1)[0], []).append(each)

every_function = pytest.mark.parametrize("cases", GROUPS.values(), ids=GROUPS)


def tracked(case):
    return [Tensor(x, requires_grad=True) for x in case.inputs]


def assert_same(ours, expected, label, tolerance=1e-11, dtypes=True):
    assert len(ours) == len(expected), label
    for y, wanted in zip(ours, expected):
        y, wanted = y.numpy() if isinstance(y, Tensor) else np.asarray(y), np.asarray(wanted)
        assert y.shape == wanted.shape, label
        assert y.dtype == wanted.dtype or not dtypes, label
        assert np.allclose(y, wanted, rtol=tolerance, atol=tolerance), f"{label}: {y} is not {wanted}"


def gradient_of(f, count):
    """The gradient of a scalar that depends on every result of `f`, and not linearly."""
    return tg.grad(lambda *xs: sum(np.sum(np.sin(y * 1.0)) for y in f(*xs)), tuple(range(count)))


def to_second_order(case):
    count = len(case.inputs)
    first = gradient_of(case, count)
    return lambda *xs: [*map(tg.as_tensor, case(*xs)), *first(*xs), *gradient_of(first, count)(*xs)]


def test_every_function_has_inputs():
    assert set(FUNCTIONS) - {case.key for case in CASES} == {None}  # None refuses functions with no rule


def test_every_op_has_inputs():
    results = [y for case in CASES for y in case(*tracked(case))]
    results.append(tg.grad(np.linalg.det)(Tensor(np.eye(2), requires_grad=True)))
    nodes = nodes_behind([y._node for y in results if isinstance(y, Tensor)], 0)
    assert set(OPS) <= {node.op.name for node in nodes if node.op}


@every_function
def test_value_is_numpys(cases):
    for case in cases:
        assert_same(case(*tracked(case)), case.expected(*case.inputs), case.label)
        narrow = [x.astype(np.float32) for x in case.inputs]
        assert_same(case(*map(Tensor, narrow)), case.expected(*narrow), case.label, 1e-4)


@every_function
def test_first_and_second_derivatives(cases):
    for case in cases:
        if case.key != "threshold":
            assert tg.gradcheck(case, *case.inputs, order=2), case.label


def test_threshold_passes_its_gradient_straight_through():
    for case in GROUPS["threshold"]:
        (x,) = case.inputs
        passes = np.abs(x - case.kwargs["threshold"]) <= (case.kwargs["clip"] or np.inf)
        _, pullback = tg.vjp(case, x)
        assert_same(pullback([x * 3]), [x * 3 * passes], case.label)


@every_function
def test_result_follows_a_write_to_the_input_only_where_numpys_does(cases):
    for case in cases:
        arrays, tensors = case.inputs, [Tensor(x) for x in case.inputs]
        if all(x.ndim for x in arrays):
            ours, expected = case(*tensors), case.expected(*arrays)
            for x in arrays + tensors:
                x[...] = 0.75
            assert_same(ours, expected, case.label)


@pytest.mark.slow
@every_function
def test_vmap_is_a_loop(cases):
    for case in cases:
        f, inputs = to_second_order(case), case.inputs
        for mapped in {
            (0,) * len(inputs),
            (0,) + (None,) * (len(inputs) - 1),
            (None,) * (len(inputs) - 1) + (0,),
        }:
            rows = [
                [x if axis is None else x * scale for x, axis in zip(inputs, mapped)] for scale in (1, 1.05)
            ]
            expected = [np.stack(ys).numpy() for ys in zip(*[f(*map(Tensor, row)) for row in rows])]
            stacks = [Tensor(a if axis is None else np.stack([a, b])) for a, b, axis in zip(*rows, mapped)]
            assert_same(tg.vmap(f, mapped)(*stacks), expected, case.label, 1e-9)


@pytest.mark.slow
@every_function
def test_derivatives_through_vmap(cases):
    case = cases[0]
    if case.key != "threshold":
        first, *others = case.inputs
        f = tg.vmap(case, (0,) + (None,) * len(others))
        assert tg.gradcheck(f, np.stack([first, first * 1.05]), *others, order=2)


CHUNKS = [CASES[first : first + 40] for first in range(0, len(CASES), 40)]


@pytest.mark.slow
@pytest.mark.parametrize("cases", CHUNKS, ids=[chunk[0].label for chunk in CHUNKS])
def test_compiled_is_eager(cases):
    functions = tuple(to_second_order(case) for case in cases)

    def everything(inputs):
        return [f(*xs) for f, xs in zip(functions, inputs)]

    compiled = tg.jit(everything)
    for scale in (1.02, 1.01, 1.0):  # the last call runs machine code, on values that no trace has seen
        inputs = [[Tensor(x * scale) for x in case.inputs] for case in cases]
        results = compiled(inputs)
    assert compiled.compiled
    for case, ours, expected in zip(cases, results, everything(inputs)):
        assert_same(ours, [y.numpy() for y in expected], case.label, 1e-9)
