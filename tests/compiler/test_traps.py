"""Programs on which a pass gives a wrong result if it drops one of its conditions."""

import numpy as np
import pytest

from tests.compiler.harness import assert_like_numpy, targets
from tinygrad_nn.arrays import index_add, index_set

A = np.arange(1, 50, dtype=np.float32).reshape(7, 7)


def test_adding_zero_changes_a_negative_zero():
    assert_like_numpy(lambda x: [1 / (x - -0.0), 1 / (x + 0.0), 1 / (x - 0.0)], np.array([-0.0, 0.0]))


def test_a_scatter_in_a_sum_keeps_what_it_scattered_into():
    assert_like_numpy(lambda a: [a + index_add(a.T, 1, a[0]), a + index_add(np.ones_like(a), 2, a[0])], A)


def test_a_scatter_spares_the_other_readers_of_its_target():
    def function(a):
        shared = -a
        return index_set(shared, 0, 7), index_add(shared, 1, a[0]), shared.T + 1

    assert_like_numpy(function, A)


def test_a_value_that_is_read_both_in_order_and_out_of_order_is_finished_first():
    def function(a):
        negated, doubled = -a, a * 2
        return negated + negated.T, doubled * doubled[::-1]

    assert_like_numpy(function, A)


@pytest.mark.parametrize("target", targets(), ids=lambda target: f"{8 * target.vector_bytes}bit")
def test_the_zeros_past_a_ragged_end_stay_out_of_a_reduction(target):
    def function(*rows):
        return [
            result
            for row in rows
            for result in (row.min(), (-row).max(), (row + 1).sum(), (row > 0).all(), (row + 2) @ (row + 3))
        ]

    assert_like_numpy(function, *[A.ravel()[:length] for length in (7, 19, 45)], target=target)
