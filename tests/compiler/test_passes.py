"""Each pass does its job. That the results are right is tested in test_kernels.py."""

import numpy as np

from tests.compiler.harness import program_of, targets
from tinygrad_nn.arrays import index_add
from tinygrad_nn.compiler.pipeline import translate

A = np.ones((8, 8), np.float32)


def passes(function, *arrays, **options):
    program, _ = program_of(function, *arrays, **options)
    kernels, layout, module = translate(program, targets()[-1])
    return [[node.op for node in kernel.nodes] for kernel in kernels], layout, str(module)


def test_views_cost_no_kernel():
    kernels, *_ = passes(lambda a: -a.T[::2, None, 1:].T.squeeze(), A)
    assert kernels == [["negative"]]


def test_what_is_unread_repeated_or_neutral_goes():
    def function(a):
        np.tanh(a @ a)
        return np.exp(a * 1) / 1 + np.exp(a - 0)

    assert passes(function, A)[0] == [["exp", "add"]]


def test_a_broadcast_value_is_computed_once():
    program, _ = program_of(lambda s: np.exp(np.broadcast_to(s, (100, 8))), A[0])
    assert [node.size for node in program.nodes] == [8]


def test_a_transposed_array_is_not_moved_between_ops():
    assert passes(lambda a: np.exp(a.T).T * a, A)[0] == [["exp", "multiply"]]


def test_a_product_takes_in_what_follows_it():
    kernels, layout, _ = passes(lambda x, w, b: np.maximum(x @ w.T + b, 0), A, A, A[0])
    assert kernels == [["reduce", "add", "maximum"]] and layout.arena_bytes == 0


def test_an_update_happens_in_place_and_its_gradient_is_never_stored():
    kernels, layout, _ = passes(lambda w, g, x: w - 0.1 * (g.T @ x), A, A, A, overwrites={0: 0})
    assert kernels == [["reduce", "multiply", "subtract"]] and layout.arena_bytes == 0


def test_a_sum_of_products_keeps_one_running_total():
    def function(a):
        return sum(a[k : k + 2].T @ a[:2] for k in range(6))

    kernels, layout, _ = passes(function, A)
    assert kernels == [["reduce", "add"]] * 6 and layout.arena_bytes == 2 * A.nbytes


def test_the_gradients_of_slices_go_into_one_array():
    def function(a):
        terms = [index_add(np.zeros_like(a), k, a[k]) for k in range(4)]
        return sum(terms[1:], terms[0])

    assert passes(function, A)[0] == [["copy"]] + [["scatter"]] * 4


def test_equal_kernels_share_their_code_and_memory():
    def function(h, steps):
        for _ in range(steps):
            h = np.tanh(h @ h)
        return h

    (_, few, short), (_, many, long) = (passes(lambda h, n=n: function(h, n), A) for n in (4, 40))
    assert few.arena_bytes == many.arena_bytes
    assert short.count("define") == long.count("define")
