"""The graph, and the walk back through it."""

import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tg
from tinygrad_nn import Tensor


def leaf(values, **options):
    return Tensor(values, requires_grad=True, **options)


def test_a_shared_result_gets_all_its_gradients_before_its_rule_runs(run):
    def gradient(values):
        x = leaf(values)
        h = x * x
        (h * h + h).backward()
        return x.grad

    assert run(gradient, np.array(3.0)).item() == 114


def test_each_node_is_visited_once():
    visits = []
    counted = tg.op(lambda x: x, lambda grad, output, x: visits.append(1) or grad)
    y = x = leaf(1.0)
    for _ in range(40):  # 2⁴⁰ paths
        y = counted(y)
        y = y + y
    y.backward()
    assert (len(visits), x.grad.item()) == (40, 2**40)


def test_a_second_backward_adds_the_same_again(run):
    def gradient(values):
        x = leaf(values)
        y = 3 * x * x
        y.backward()
        y.backward()
        return x.grad

    assert run(gradient, np.array(2.0)).item() == 24


@pytest.mark.parametrize("length", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_a_long_chain_overflows_no_stack(length):
    y = x = leaf(0.0)
    for _ in range(length):
        y = y + 1
    y.backward()
    del y
    assert x.grad.item() == 1


def test_a_long_chain_of_views_overflows_no_stack():
    x = leaf([1.0, 2.0])
    y = base = x * 1
    for _ in range(5001):
        y = y[::-1]
    base[0] = 0
    (y * [3, 4]).sum().backward()
    assert x.grad.tolist() == [0, 3]


def test_memory_grows_in_step_with_the_graph():
    def peak(length):
        gc.collect()  # empties Python's lists of spare tuples, whose reuse tracemalloc would not count
        tracemalloc.start()
        y = leaf(0.0)
        for _ in range(length):
            y = y + 1
        y.backward()
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(4000) < 5 * peak(1000)


def test_rows_add_their_gradients_into_one_array():
    x = leaf(np.ones((50, 2)))
    shared = x + 0  # its gradient is the very array that the sum hands on, which must not be written into
    total = (shared + x).sum() + sum(row.sum() * k for k, row in enumerate(shared))
    total.backward()
    assert_array_equal(x.grad, np.arange(2.0, 52)[:, None] * [1, 1])


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x,
        lambda x: x[1:].T,
        lambda x: tg.grad(lambda y: (y * x).sum() ** 2)(x),
        lambda x: tg.vmap(np.sin)(x),
    ],
)
def test_a_graph_is_freed_with_its_result_and_needs_no_collector(compute):
    gc.disable()
    try:
        middle = np.exp(leaf([1.0, 2.0]))
        array = weakref.ref(middle.array)
        result = np.sum(compute(middle) * 2)
        result.backward()
        del middle
        assert array() is not None
        del result
        assert array() is None
    finally:
        gc.enable()


def test_backward_says_what_it_needs():
    x = leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match=r"shape \(2,\).*\.sum\(\)"):
        (x * 2).backward()
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        Tensor(1.0).backward()
    with pytest.raises(RuntimeError, match="in a jit function, call backward"):
        tg.jit(lambda: x.sum())().backward()
    with pytest.raises(ValueError, match=r"shape \(2,\) got a gradient of shape \(3,\)"):
        x.backward([1, 2, 3])


def test_no_grad_holds_for_its_own_thread_only():
    x, recorded = leaf(1.0), []
    with tg.no_grad():
        other = threading.Thread(target=lambda: recorded.append((x * 2).requires_grad))
        other.start()
        other.join()
        assert not (x * 2).requires_grad
        with tg.enable_grad():
            assert (x * 2).requires_grad
    assert recorded == [True]
    assert not tg.no_grad()(lambda: x * 2)().requires_grad


def test_create_graph_gives_gradients_that_can_be_differentiated():
    x = leaf(2.0)
    (x**4).backward(create_graph=True)
    slope, x.grad = x.grad, None
    slope.backward()
    assert (slope.item(), x.grad.item()) == (32, 48)


def test_inner_results_keep_a_gradient_only_when_asked():
    x = leaf([1.0, 2.0])
    kept, other = x * 2, x * 3
    kept.retain_grad()
    (kept * other).backward([1, 10])
    assert (kept.grad.tolist(), other.grad) == ([3, 60], None)


def test_each_gradient_has_its_tensors_dtype():
    narrow, wide = leaf([1.0], dtype=np.float32), leaf([2.0])
    (narrow * wide * np.array([3])).backward()
    assert (narrow.grad.dtype, wide.grad.dtype) == (np.float32, np.float64)
    assert_allclose([narrow.grad.item(), wide.grad.item()], [6, 3])


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient():
    a, b = leaf(1.0), leaf(2.0)
    y = a * b
    a.requires_grad = False
    y.backward()
    assert (a.grad, b.grad.item()) == (None, 1)
