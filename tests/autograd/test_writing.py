"""Changing things in place: never a stale value, and never a gradient for values that were not used."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tg
from tinygrad_nn import Tensor, optim


def leaf(values):
    return Tensor(values, requires_grad=True)


@pytest.mark.parametrize("kind", [np.array, list, Tensor])
def test_operands_and_indices_may_change_after_they_were_used(kind):
    w, factor, index, mask = leaf([1.0, 1.0]), kind([2.0, 2.0]), kind([0]), kind([True, False])
    y = (w * factor)[index] + np.where(mask, w, 0).sum() + np.einsum("i,i", w, factor) + w[mask]
    factor[0], index[0], mask[0] = 9, 1, False
    y.backward()
    assert w.grad.tolist() == [6, 2]


def test_the_data_of_a_tensor_is_its_own():
    source = np.ones(2)
    x, y = Tensor(source), Tensor(np.zeros(2))
    y.data = source
    source[0] = 9
    assert x.tolist() == y.tolist() == [1, 1]


def test_backward_after_a_step_gives_the_gradient_at_the_old_weights(run):
    def gradient(values):
        w = leaf(values)
        loss = (w * w).sum()
        loss.backward()
        optim.SGD([w], lr=1).step()
        w.grad = None
        loss.backward()
        return w.grad

    assert run(gradient, np.array([3.0])).tolist() == [6]


@pytest.mark.parametrize("shape", [(), (2,)])
def test_the_ways_of_updating_a_weight(run, shape):
    def updated(values):
        p, seen = leaf(values), []
        (p * p).sum().backward()
        for gradient in [p.grad]:
            gradient *= 0.5
        p.grad *= 0.5
        p.data -= 2 * p.grad
        seen.append(p.numpy())
        with tg.no_grad():
            for weight in [p]:
                weight -= 1
        seen.append(p.numpy())
        p.data = values * 2
        seen.append(p.numpy())
        p.data[...] = 1
        assert p.is_leaf
        assert p.requires_grad
        return [*seen, p.numpy()]

    assert_array_equal(run(updated, np.full(shape, 4.0)), [np.full(shape, x) for x in (0, -1, 8, 1)])


def test_a_leaf_cannot_change_while_it_is_recorded():
    p = leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match=r"\.data.*no_grad"):
        p -= 1
    with pytest.raises(RuntimeError, match=r"\.data.*no_grad"):
        p[:1][0] = 5
    p.data[0] = 3
    with tg.no_grad():
        p[1:] *= 2
    assert p.tolist() == [3, 4]


def test_writes_that_do_not_fit_change_nothing():
    x, whole = Tensor([1.0, 2.0], name="x"), Tensor([1, 2])
    with pytest.raises(ValueError, match=r'"x" has shape \(2,\).*\(2, 2\)'):
        x += np.ones((2, 2))
    with pytest.raises(TypeError, match="float64 into int64"):
        whole /= 2
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(x, (3, 2))[0] = 1
    assert x.tolist() == whole.tolist() == [1, 2]


def overwrite(x):
    y = np.sqrt(x)
    y[0] = x[1] ** 2
    y[1] += y[0]
    return y


def chained(x):
    table = np.outer(x, x)
    table[0][1] = 5
    table.T[0] *= x
    return table


def read_after_write(x):
    table = np.zeros_like(np.outer(x, x))
    row, column, element = table[0], table[:, 1:], table[0, 0]
    table += x
    return row * column + element


def swapped(x):
    table = np.stack([x, x * x])
    table[0], table[1] = table[1], table[0]  # with views this is no swap, in NumPy too
    x[0], x[1] = x[1], x[0]
    return table * x


def scalars_never_change(x):
    first = total = x.sum()
    total += x[0]
    total *= x
    return first * total


def masked(x):
    x[x > 1.5] = 0
    return x * x


@pytest.mark.parametrize("f", [overwrite, chained, read_after_write, swapped, scalars_never_change, masked])
def test_numpy_code_that_writes_gives_numpys_values_and_their_gradient(f, run):
    x = np.array([1.25, 2.0])
    value, jacobian, mapped = run(lambda x: (tg.vjp(f, x)[0], tg.jacobian(f)(x), tg.vmap(f)(x[None])), x)
    assert_allclose(value, f(x.copy()))
    assert_allclose(mapped[0], value)
    slopes = [(f(x + step) - f(x - step)) / 2e-6 for step in np.eye(2) * 1e-6]
    assert_allclose(jacobian, np.stack(slopes, -1), atol=1e-7)
    assert x.tolist() == [1.25, 2]


def test_a_view_gains_a_graph_when_its_base_does():
    base, w = Tensor([0.0, 0.0]), leaf(2.0)
    view = base[:1]
    base[0] = w
    with pytest.raises(TypeError, match="would lose"):
        np.asarray(view)
    view.backward()
    assert w.grad.item() == 1


def test_a_view_cut_without_recording_loses_no_gradient():
    w = leaf(2.0)
    plain, result = Tensor([1.0, 1.0]), w * [1, 1]
    with tg.no_grad():
        of_plain, of_result = plain[:1], result[:1]
    of_plain *= w
    plain.sum().backward()
    assert w.grad.item() == 1
    with pytest.raises(RuntimeError, match="cut inside no_grad"):
        of_result *= w


CUTS = [
    lambda x: x[::-1],
    lambda x: x[..., :2],
    lambda x: x[0] if x.ndim > 1 else x[None],
    lambda x: x[[0, 0]],
    lambda x: x.T,
    lambda x: x.reshape(-1),
    lambda x: x.copy(),
    lambda x: x * 2,
]
WRITES = [
    lambda x, y: x.__setitem__(0, y.sum()),
    lambda x, y: x.__iadd__(y.mean()),
    lambda x, y: x.__imul__(x[::-1] / 4),
    lambda x, y: x.__setitem__((..., [-1]), 0.5),
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(CUTS + WRITES), st.integers(0, 9), st.integers(0, 9)), max_size=8))
def test_any_mix_of_views_and_writes_acts_as_in_numpy(program):
    def f(x):
        arrays = [x]
        for step, first, second in program:
            a, b = arrays[first % len(arrays)], arrays[second % len(arrays)]
            arrays.append(step(a)) if step in CUTS else step(a, b)
        return np.concatenate(arrays, None)

    x, direction = np.random.default_rng(0).uniform(0.5, 1, (2, 2, 3))
    value, slope = tg.jvp(f, (x,), (direction,))
    assert_allclose(value, f(x.copy()))
    assert_allclose(slope, (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6, rtol=1e-5, atol=1e-6)
