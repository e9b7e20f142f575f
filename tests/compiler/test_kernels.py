"""Generated code against NumPy, at each vector width and at sizes that fill no register."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.compiler.harness import assert_like_numpy, compiled, program_of, targets
from tinygrad_nn.arrays import check, index_add, index_set, take
from tinygrad_nn.autograd.ops.activations import sigmoid
from tinygrad_nn.compiler import run
from tinygrad_nn.compiler.llvm import machine
from tinygrad_nn.compiler.pipeline import Executable, translate

each_target = pytest.mark.parametrize("target", targets(), ids=lambda target: f"{8 * target.vector_bytes}bit")
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, np.inf, -np.inf, np.nan, 1e-40, 1e30]


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([*shape, 1]).normal(size=shape).astype(dtype)


@each_target
@each_float
def test_exact_functions_give_numpys_bits_at_special_values(target, dtype):
    a, b = (x.ravel()[:-1].astype(dtype) for x in np.meshgrid(SPECIAL, SPECIAL))
    binary = [
        np.add,
        np.subtract,
        np.multiply,
        np.divide,
        np.maximum,
        np.minimum,
        np.copysign,
        np.logical_xor,
    ]
    binary += [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
    unary = [np.negative, np.abs, np.sign, np.sqrt, np.square, np.reciprocal, np.floor, np.ceil, np.rint]
    unary += [np.trunc, np.isnan, np.isinf, np.isfinite, np.logical_not]

    def function(a, b):
        with_constants = [np.maximum(a, 0), np.minimum(2, a), np.maximum(a, np.nan), a * b + a, a * 1, a**0.5]
        return [f(a, b) for f in binary] + [f(a) for f in unary] + with_constants + [np.where(a, b, 7)]

    assert_like_numpy(function, a, b, target=target)


@each_target
def test_relu_of_minus_zero_is_plus_zero(target):
    (result,) = compiled(lambda x: 1 / np.maximum(x, 0), np.array([-0.0, 0.0, -1.0] * 7), target=target)
    assert (result == np.inf).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_integers_wrap_and_divide_by_zero_as_in_numpy(dtype):
    info = np.iinfo(dtype)
    values = np.array([0, 1, 2, 7, 64, info.max, info.min, info.max - 1, -1 if info.min else 3], dtype)
    functions = [np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.maximum, np.less]
    functions += [np.bitwise_xor, np.left_shift, np.right_shift, np.divide]

    def function(a, b):
        return [f(a, b) for f in functions] + [-a, ~a, abs(a), np.sign(a), a**2, a.sum(), a.max(), a < 300]

    assert_like_numpy(function, *(x.ravel() for x in np.meshgrid(values, values)))


def test_casts_between_all_dtypes():
    dtypes = [bool, np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64, np.float32, float]
    arrays = [np.array([0, 1, 2.75, 100, 127.5]).astype(dtype) for dtype in dtypes]
    assert_like_numpy(lambda *xs: [x.astype(dtype) for x in xs for dtype in dtypes], *arrays)
    assert_like_numpy(lambda x: [x.astype(dtype) for dtype in dtypes], np.array([-1, -128, 5], np.int8))


@each_target
@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [(1, 203, 81, "f4"), (33, 17, 10, "f4"), (7, 130, 1, "f8"), (50, 67, 101, "f4"), (29, 300, 37, "f8")],
)
def test_products_in_each_layout(target, m, k, n, dtype):
    def function(a, b, at, bt, bias):
        return a @ b, np.tanh(a @ bt.T + bias), at.T @ b, (at.T @ bt.T).T * 2

    arrays = [normal(*shape, dtype=dtype) for shape in ((m, k), (k, n), (k, m), (n, k), (n,))]
    assert_like_numpy(function, *arrays, ulps=100, target=target)


def test_products_large_enough_for_panels_and_threads():
    def function(x, w, g):
        return np.maximum(x @ w.T, 0), g @ w, w - 0.1 * (g.T @ x)

    arrays = normal(131, 1024), normal(259, 1024), normal(131, 259)
    assert_like_numpy(function, *arrays, ulps=50, overwrites={2: 1})


def test_batched_and_integer_products():
    a, b = normal(3, 1, 5, 7), normal(4, 7, 9)
    assert_like_numpy(lambda a, b: (a @ b, a[0, 0, 0] @ b, a @ b[0, :, 0], b[0, 0] @ b[0, 0]), a, b, ulps=10)
    assert_like_numpy(lambda b: (np.ones((20, 7), "f") @ b, b @ np.full(9, 2, "f")), b, ulps=10)
    assert_like_numpy(lambda a: (a @ a.T, (a > 0) @ (a.T > 1)), (normal(5, 19) * 3).astype(int))


@each_target
def test_reductions_over_any_axes(target):
    x = normal(5, 19, 3)
    x[2, 7, 1] = np.nan

    def function(x):
        sums = [x.sum(axis) for axis in (None, 0, 1, 2, (0, 2))] + [np.exp(x).sum(-1), x[::2, ::-3].prod(1)]
        return [*sums, x.max(1), x.min(-1), x.argmax(1), x.argmin(), (x > 1).any(0), (x < 2).all(-1)]

    assert_like_numpy(function, x, ulps=8, target=target)


@each_target
@each_float
def test_unused_lanes_stay_out_of_a_sum(target, dtype):
    def function(a, b):
        return [f(a[:, :n].copy(), b[:n]).sum(1) for f in (np.divide, np.subtract) for n in (3, 6, 7, 14)]

    assert_like_numpy(
        function, normal(6, 14, dtype=dtype), normal(14, dtype=dtype) + 9, ulps=8, target=target
    )


def test_a_long_float32_sum_stays_exact():
    assert_like_numpy(np.sum, np.full(3_000_001, 0.1, np.float32), ulps=4)


@each_target
def test_views_and_copies(target):
    def function(x):
        windows = sliding_window_view(x[0], 3, axis=1)[:, ::2]
        moved = [x.T, x.transpose(0, 2, 1), x[1, ::-1, 1::2], x[..., ::5], x.T.reshape(-1), np.flip(x) + x]
        return [*moved, windows * 2, np.concatenate([x, x[:, :2] + 1], 1), x[:, :0], np.diagonal(x, 1)]

    assert_like_numpy(function, normal(3, 21, 35), target=target)


@each_target
def test_indexing_with_arrays(target):
    def function(x, i, j):
        mask = np.arange(7) % 2 == 0
        reads = [x[i], x[:, j], x[i, j], x[i, :, j], x[i[:, None], j], x[..., None, j], x[1, :, j], x[mask]]
        added = [index_add(x, i, x[0]), index_add(x, (i, j, 2), 1.0), index_add(x, (slice(1, 3), 0), x[0, 0])]
        return [*reads, *added, index_set(x, i, x[j]), index_set(x, x > 0, 0), take(np.arange(9.0), i)]

    i, j = np.array([6, 0, -1, 2, 0]), np.array([1, -5, 4, 4, 3], np.int32)
    assert_like_numpy(function, normal(7, 5, 19), i, j, target=target)


def test_outputs_may_overwrite_inputs_that_others_still_read():
    a, b = normal(9, 9), normal(9, 9) + 1
    swap = {0: 0, 1: 1}
    assert_like_numpy(lambda a, b: (b, a), a, b, overwrites=swap)
    assert_like_numpy(lambda a, b: (a + 1, b + a.T), a, b, overwrites=swap)
    assert_like_numpy(lambda a, b: (a.T + a, b @ b, b), a, b, overwrites=swap, ulps=8)
    assert_like_numpy(lambda a, b: (index_set(a, 0, a[1]), b - b.sum(0)), a, b, overwrites=swap, ulps=8)


def test_a_call_with_no_rule_runs_in_numpy():
    def function(a, b):
        sign, logarithm = np.linalg.slogdet(a * 2)
        return np.linalg.solve(a + 1, b * 2) + 1, sign * logarithm, np.sort(b)[::-1]

    assert_like_numpy(function, normal(4, 4, dtype=float), normal(4, dtype=float))


def test_a_failed_check_names_the_value():
    program, _ = program_of(lambda x: check(x < 5, "{} is too large", x) or x, np.arange(3))
    buffers = [run.Buffer(np.array(values)) for values in ([1, 8, 9], [0, 0, 0])]
    with pytest.raises(ValueError, match="8 is too large"):
        run.Runner(Executable(program), buffers)()


def test_it_compiles_for_aarch64():
    target = machine.Target("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32, masks=False)

    def function(x, w, i):
        h = np.tanh(x @ w.T)
        return np.log(np.exp(h).sum(1)), h.T @ x, w[i], x.T.copy(), np.sin(x[0, :5]), x.max(0)

    program, _ = program_of(function, normal(70, 301), normal(45, 301), np.array([1, 2]))
    code = machine.object_code(str(translate(program, target)[2]), target)
    assert code[:4] == b"\x7fELF" and int.from_bytes(code[18:20], "little") == 183  # EM_AARCH64


@each_target
@each_float
def test_maths_is_within_four_ulp_over_the_whole_range(target, dtype):
    wider = np.float64 if dtype == np.float32 else np.longdouble
    if np.finfo(wider).nmant <= np.finfo(dtype).nmant:
        pytest.skip("no wider float to compare with")
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = rng.integers(0, 256, 100_000 * info.bits // 8, np.uint8).view(dtype)
    limit = 1.2 * np.log(info.max)
    dense = [rng.uniform(-limit, limit, 50_000), rng.uniform(-2, 2, 100_000), 1 + rng.normal(size=9999) / 999]
    edges = [*SPECIAL, info.max, -info.max, info.tiny, info.smallest_subnormal, -info.smallest_subnormal]
    x = np.concatenate([any_bits, *[np.asarray(part, dtype) for part in (*dense, edges)]])
    functions = [np.exp, np.log, np.tanh, np.expm1, np.log1p]
    results = compiled(lambda x: [*[f(x) for f in functions], sigmoid(x)], x, target=target)
    with np.errstate(all="ignore"):
        for function, got in zip([*functions, lambda x: 1 / (1 + np.exp(-x))], results):
            exact = function(x.astype(wider))
            rounded = exact.astype(dtype)
            ordinary = np.isfinite(rounded) & (exact != 0)
            np.testing.assert_array_equal(got[~ordinary], rounded[~ordinary])
            assert (np.signbit(got) == np.signbit(rounded))[exact == 0].all()
            ulp = np.spacing(np.minimum(np.abs(rounded), info.max / 1.01))
            assert (np.abs(got - exact) / ulp)[ordinary].max() <= 4, function
