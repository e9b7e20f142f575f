"""Test inputs for every op and every NumPy function. `test_ops.py` makes its tests from this table."""

import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy import linalg
from numpy.lib.stride_tricks import sliding_window_view

from tinygrad_nn import arrays
from tinygrad_nn.arrays import leaves, map_nested
from tinygrad_nn.autograd.registry import OPS
from tinygrad_nn.autograd.tensor import FUNCTIONS


class X:
    """Stands for an array to differentiate by: these values, or random ones of this shape."""

    def __init__(self, *shape, low=-2.0, high=2.0, values=None):
        self.shape, self.low, self.high, self.values = shape, low, high, values

    def draw(self, generator):
        if self.values is not None:
            return np.array(self.values, dtype=float)
        return generator.uniform(self.low, self.high, self.shape)


def P(*shape):
    return X(*shape, low=0.5, high=2.0)


def V(values):
    return X(values=values)


@dataclass
class Case:
    label: str
    key: object
    function: object
    reference: object
    args: tuple
    kwargs: dict

    @property
    def inputs(self):
        generator = np.random.default_rng(zlib.crc32(self.label.encode()))
        return [x.draw(generator) for x in leaves((self.args, self.kwargs)) if isinstance(x, X)]

    def call(self, function, inputs):
        remaining = iter(inputs)
        args, kwargs = map_nested(
            lambda x: next(remaining) if isinstance(x, X) else x, (self.args, self.kwargs)
        )
        return leaves(function(*args, **kwargs))

    def __call__(self, *inputs):
        return self.call(self.function, inputs)

    def expected(self, *inputs):
        return self.call(self.reference, inputs)


CASES = []


def case(key, *args, reference=None, through=None, **kwargs):
    """Test `key(*args, **kwargs)`, or `through(...)` where `key` cannot simply be called."""
    if isinstance(key, str):
        name, function = key, through or FUNCTIONS.get(key) or OPS[key]
    elif isinstance(key, tuple):
        name, function = f"{key[0].__name__}.{key[1]}", getattr(*key)
    else:
        name = "linalg." * (getattr(key, "__module__", "") == "numpy.linalg") + key.__name__
        function = through or key
    label = f"{name}-{sum(earlier.label.rsplit('-', 1)[0] == name for earlier in CASES)}"
    CASES.append(Case(label, key, function, reference or function, args, kwargs))


MASK = np.array([[True, False, True], [False, True, True]])

# Element by element

for names, low, high in [
    (
        "negative positive conjugate exp exp2 expm1 square sin cos arctan sinh cosh tanh arcsinh absolute",
        -2,
        2,
    ),
    ("fabs sign floor ceil trunc rint deg2rad radians rad2deg degrees sinc real copy modf isfinite", -2, 2),
    ("round around nan_to_num", -2, 2),
    ("log log2 log10 log1p sqrt cbrt reciprocal", 0.5, 2),
    ("tan arcsin arccos arctanh", -0.9, 0.9),
    ("arccosh", 1.2, 3),
]:
    for name in names.split():
        for shape in [(3,), (), (0, 2)]:
            case(getattr(np, name), X(*shape, low=low, high=high))

BINARY = (
    "add subtract multiply maximum minimum fmax fmin logaddexp logaddexp2 hypot arctan2 copysign heaviside"
)
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
DIVIDING = "divide power float_power remainder fmod floor_divide divmod"
for name in f"{BINARY} {COMPARISONS} {DIVIDING}".split():
    ufunc, Y = getattr(np, name), P if name in DIVIDING.split() else X
    case(ufunc, Y(2, 1), Y(2))
    case(ufunc, Y(), Y())
    case(ufunc, Y(0, 2), Y(1))
    case(ufunc, 1.5, Y(2))
    case(ufunc, Y(2, 1), [1, 2])

case(np.power, X(3), 2)
case(np.power, X(3), 3.0)
case(np.power, V([0.0, -1.0]), 0)
case(np.power, V([0.0, -1.0, 2.0]), np.array([1, 2, -1]))
case(np.remainder, V([-1.3, 2.2]), V([0.5, -0.7]))
case(np.fmod, V([-1.3, 2.2]), V([0.5, -0.7]))
case(np.fmax, X(2), np.array([np.nan, 0.0]))
case(np.fmin, np.array([np.nan, 0.0]), X(2))
case(np.heaviside, np.array([-1.0, 0.0, 1.0]), X(3))
case(np.sinc, V([0.0, 1e-7, 0.1, -0.159, 0.16]))
case(np.cbrt, V([-2.0]))
case(np.round, X(3), 1)
case(np.astype, X(2), np.float64)
case(np.astype, X(2), np.int32)
case(np.where, MASK, X(3), X(2, 1))
case(np.where, True, X(), 0)
case(np.where, np.zeros(0, bool), X(0), X(1))
case(np.select, [MASK, MASK[::-1]], [X(3), X(2, 1)], default=X())
case(np.clip, X(2, 3), -1, 1)
case(np.clip, X(2), X(2, 1, low=-1, high=0), P())
case(np.clip, X(3), None, [0.0, 1.0, -1.0])
case(np.clip, X(), min=0.1)
case(np.ufunc, X(2), X(3), through=np.subtract.outer)
case(np.ufunc, X(2), [1, 2], through=np.multiply, dtype=np.float64)
case(np.ufunc, V([-1.0, 2.0]), through=lambda x: np.log(x, where=x > 0, out=x * 3))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def logsumexp(x, axis):
    return np.log(np.exp(x).sum(axis, keepdims=True))


def normal_cdf(x):
    return np.vectorize(math.erfc, otypes=[x.dtype])(-x / math.sqrt(2)) / 2


for shape in [(2, 2), (), (0, 2)]:
    case("sigmoid", X(*shape), reference=sigmoid)
    case("relu", X(*shape), reference=lambda x: np.maximum(x, 0))
    case("softplus", X(*shape), reference=lambda x: np.log(1 + np.exp(x)))
    case("normal_cdf", X(*shape), reference=normal_cdf)
    case("floored_log", X(*shape, low=0.1, high=1), reference=np.log)
    case("root", P(*shape), degree=2, reference=lambda x, degree: np.sqrt(x))
    case("root", P(*shape), degree=3.0, reference=lambda x, degree: np.cbrt(x))
    case("round", X(*shape), decimals=0, reference=np.round)
    case("sum_of_squares", X(*shape), 0.5, reference=lambda x, scale: scale * np.sum(x**2))
    for low, clip in [(-1, None), (0, 1.0)]:
        case(
            "threshold",
            X(*shape),
            **{"threshold": 0.25, "low": low, "clip": clip},
            reference=lambda x, threshold, low, clip: np.where(x >= threshold, 1, low).astype(x.dtype),
        )
for shape, axis in [((2, 3), -1), ((2, 3), 0), ((0, 2), 1)]:
    case("log_softmax", X(*shape), axis=axis, reference=lambda x, axis: x - logsumexp(x, axis))
    case("logsumexp", X(*shape), axis=axis, reference=logsumexp)
    case((np.logaddexp, "reduce"), X(*shape), axis=axis)
for axis in (None, -1):
    case(
        "masked_sum",
        X(2, 3),
        MASK,
        -2.0,
        axis=axis,
        reference=lambda x, mask, scale, axis: scale * x.sum(axis, where=mask),
    )
for shape in [(3,), (2, 3), (1, 2, 3), (0, 3)]:
    case("affine", X(*shape), X(2, 3), X(2), reference=lambda x, weight, bias: x @ weight.T + bias)
case("affine", np.ones((1, 3), np.float32), X(2, 3), None, reference=lambda x, weight, bias: x @ weight.T)


def windows(x, axis, size, stride, dilation):
    starts = np.arange(0, x.shape[axis] - (size - 1) * dilation, stride)
    return np.take(x, starts[:, None] + dilation * np.arange(size), axis)


for shape, size, stride, dilation in [
    ((1, 7), 3, 2, 1),
    ((1, 4, 2), 2, 2, 1),
    ((1, 6), 2, 1, 2),
    ((0, 4), 2, 1, 1),
]:
    case("windows", X(*shape), axis=1, size=size, stride=stride, dilation=dilation, reference=windows)
for shape, axis in [((2, 3), 0), ((2, 3), 1), ((0, 3), 1)]:
    case("first_max", X(*shape), axis=axis, reference=np.max)

# Along axes

for name in "sum mean prod max min amax amin ptp var std average median nansum nanprod nanmean".split():  # noqa: SIM905
    function = getattr(np, name)
    case(function, X(2, 2))
    case(function, X())
    case(function, X(2, 3), -1)
    case(function, X(2, 1, 2), axis=(0, -1), keepdims=True)
    case(function, X(0, 2), axis=1, **{"weights": P(2)} if name == "average" else {})
for function in (np.sum, np.prod):
    case(function, X(0, 2), axis=0)
    case(function, X(2), axis=())
    case(function, X(), axis=0)
    case(function, X(2, 3), 1, np.float64, initial=2.0, where=MASK)
for function in (np.max, np.min):
    case(function, X(2, 3), axis=0, initial=0.3, where=MASK)
    case(function, X(0), initial=1.0)
for function in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmax, np.nanmin):
    case(function, X(2, 3), through=lambda x, f=function: f(np.where(MASK, x, np.nan), axis=-1))
for function in (np.prod, np.cumprod):
    case(function, V([2.0, 0.0, 3.0]))
    case(function, V([0.0, 2.0, 0.0, 1.5, -1.0]))
for function in (np.cumsum, np.cumprod):
    for shape, axis in [((2, 2), None), ((2, 3), -1), ((3, 1), 0), ((), None), ((0, 2), 0)]:
        case(function, X(*shape), axis)
for ufunc in (np.add, np.multiply, np.maximum, np.minimum):
    case((ufunc, "reduce"), X(2, 2))
    case((ufunc, "reduce"), X(2, 2), axis=None, keepdims=True)
for ufunc in (np.add, np.multiply):
    case((ufunc, "accumulate"), X(2, 2))
case(np.mean, X(2, 3), axis=1, where=MASK)
case(np.var, X(2, 3), axis=1, where=MASK, ddof=1)
case(np.std, X(3), ddof=1, dtype=np.float64)
case(np.average, X(2, 3), axis=-1, weights=P(3), returned=True)
case(np.average, [1, 2], weights=P(2))
case(np.average, X(2, 1, 3), axis=(2, 0), weights=np.arange(6).reshape(3, 2))
case(np.quantile, X(2, 3), [0, 0.3, 1], axis=1, keepdims=True)
case(np.percentile, X(4), 40)
case(np.cov, X(2, 3))
case(np.cov, X(3), X(3), bias=True)
case(np.cov, X(3, 2), rowvar=False, ddof=2)
case(np.corrcoef, X(4), [1, 3, 2, 5])
for shape, axis in [((4,), -1), ((2, 2), 0), ((2, 2), None), ((0, 2), -1)]:
    case(np.sort, X(*shape), axis=axis)

# Shapes

case(np.reshape, X(2, 3), (3, -1))
case(np.reshape, X(2, 3), (3, 2), order="F")
case(np.reshape, X(), 1)
case(np.reshape, X(0, 2), (2, 0, 3))
for shape in [(2, 1, 2), (), (0, 2)]:
    for function in (
        np.ravel,
        np.squeeze,
        np.transpose,
        np.flip,
        np.atleast_1d,
        np.atleast_2d,
        np.atleast_3d,
    ):
        case(function, X(*shape))
    for function in (np.shape, np.ndim, np.size):
        case(function, X(*shape))
    case(np.expand_dims, X(*shape), (0, -1))
    case(np.broadcast_to, X(*shape), (2, *shape))
    case(np.tile, X(*shape), (1, 2))
    case(np.repeat, X(*shape), 2)
    case(np.roll, X(*shape), 1)
    case(np.stack, [X(*shape), np.ones(shape, np.float32), X(*shape)], -1)
    case(np.full_like, X(*shape), X())
    case(np.append, X(*shape), [1, 2])
    case(np.kron, X(*shape), X(2))
    case(np.outer, X(*shape), X(2))
    case(np.polyval, X(3), X(*shape))
case(np.atleast_2d, X(2), 1.0)
case(np.squeeze, X(1, 2, 1), axis=-1)
case(np.transpose, X(1, 2, 3), (-1, 0, 1))
case(np.swapaxes, X(1, 2, 3), 0, -1)
case(np.moveaxis, X(1, 2, 3), [0, -1], [-1, 1])
case(np.rollaxis, X(1, 2, 3), 2, 1)
case(np.flip, X(2, 3), -1)
for function in (
    np.matrix_transpose,
    linalg.matrix_transpose,
    np.flipud,
    np.fliplr,
    np.rot90,
    np.tril,
    np.triu,
):
    case(function, X(2, 3))
    case(function, X(0, 2))
case(np.rot90, X(1, 2, 3), -1, (2, 1))
case(np.tril, X(1, 3, 2), -1)
case(np.triu, X(3), 1)
case(np.broadcast_to, X(2, 1), (2, 3))
case(np.broadcast_arrays, X(2, 1), X(2), 1.0)
case(np.concatenate, [X(2, 1), X(2, 2), X(2, 0)], -1)
case(np.concatenate, ([0], X(2), [X(), 1.0]))
case(np.concatenate, [X(2, 1), X()], axis=None)
case(np.hstack, [X(), X(2), 1])
for function in (np.hstack, np.vstack, np.dstack, np.column_stack):
    case(function, (X(2), [1, 2], X(2)))
    case(function, [X(2, 1), X(2, 1)])
case(np.block, [[X(2, 1), np.eye(2)], [X(), X(2)]])
case(np.append, X(1, 2), X(2, 2), axis=0)
case(np.insert, X(3), 1, X())
case(np.insert, X(2, 2), [0, 2], X(2, 1), axis=-1)
case(np.delete, X(2, 3), [0, -1], axis=1)
case(np.delete, X(2, 2), slice(1, 3))
case(np.split, X(1, 4), 2, -1)
case(np.split, X(4), [1, 3, 7])
case(np.array_split, X(4), 3)
for function in (np.hsplit, np.vsplit, np.dsplit):
    case(function, X(2, 1, 2), [1])
case(np.unstack, X(2, 3), axis=-1)
case(np.tile, X(2), 1)
case(np.tile, X(2), 0)
case(np.repeat, X(2, 2), 2, axis=-1)
case(np.repeat, X(3, 1), [2, 0, 1], axis=0)
case(np.roll, X(2, 3), (1, -4), (0, -1))
case(np.roll, X(3), 0, 0)
case(sliding_window_view, X(2, 3), (2, 2))
case(sliding_window_view, X(1, 4), 3, axis=-1)
case(np.meshgrid, X(2), X(3))
case(np.meshgrid, X(2), [1, 2], indexing="ij", sparse=True)
case(np.pad, X(2, 2), 1)
case(np.pad, X(2), 0)
case(np.pad, X(0), (1, 2), constant_values=X(2))
case(np.pad, X(1, 2), ((1, 0), (1, 2)), constant_values=((1, 2), (3, 4)))
for mode in ("edge", "reflect", "symmetric", "wrap"):
    case(np.pad, X(1, 3), ((0, 0), (4, 1)), mode)
for k in (0, 1, -1, 5, -5):
    case(np.diag, X(2, 3), k)
    case(np.diagonal, X(3, 1, 2), k, -1, 0)
for k in (0, 1, -1):
    case(np.diag, X(2), k)
    case(np.trace, X(2, 3), k)
for function in (np.diag, np.diagflat, np.trace, linalg.diagonal, linalg.trace):
    case(function, X(2, 2))
    case(function, X(0, 0))

# Indexing

INDICES = [
    1,
    (-1, 0),
    (...,),
    (None, slice(None, None, -1), ..., None, 1),
    slice(2, 2),
    [1, 0, 1, -1],
    [],
    ([[0], [1]], [2, 0]),
    (slice(None), np.array([2, 2])),
    (np.array(1), slice(1, None)),
    MASK,
    (..., MASK[0]),
    True,
]


def written(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def added(x, index, values):
    x = x.copy()
    np.add.at(x, index, values)
    return x


for index in INDICES:
    selected = np.empty((2, 3))[index].shape
    case(arrays.take, X(2, 3), index)
    case(arrays.index_set, X(2, 3), index, X(*selected[-1:]), through=written)
    case(arrays.index_add, X(2, 3), index, X(*selected[-1:]), through=added)
case(arrays.take, X(), ())
case(arrays.take, X(2, 1, 2), ([0, 1], slice(None), [1, 1]))
case(arrays.index_set, np.zeros(3), slice(1, None), X(1, 2))
case(arrays.index_set, X(3), slice(2), [X(), 1.0], through=written)
case(arrays.index_set, X(4), X(), through=lambda x, value: written(x, x > 0, value))
case(arrays.index_set, X(3, 2), X(2), through=lambda x, row: written(x, x[:, 0] > 0, row))
case(arrays.index_add, np.zeros(3), np.array([2, 0, 2]), X())
case("piece", X(2, 3), index=(1,), reference=lambda x, index: x[index].copy())
case(np.take, X(2, 3), [[5, 0], [0, -1]])
case(np.take, X(2, 3), 1, axis=-1)
case(np.take, X(3), [-4, 5], mode="wrap")
case(np.take, X(3), [-4, 5], mode="clip")
case(np.take, X(3), [])
case(np.take_along_axis, X(2, 3), np.array([[2, 2], [0, -1]]), -1)
case(np.take_along_axis, X(2, 3), np.array([[1, 0, 1]]), 0)
case(np.take_along_axis, X(2, 2), np.array([3, 0]), None)
case(np.take_along_axis, X(2, 3), through=lambda x: np.take_along_axis(x, x.argmax(1, keepdims=True), 1))


def after(write):
    def changed(x, *args):
        x = x * 1
        write(x, *args)
        return x

    return changed


def subtract_in_place(x, y):
    x -= y
    x[1:] *= x[:-1]


case(np.put_along_axis, X(2, 3), np.array([[2], [0]]), X(2, 1), 1, through=after(np.put_along_axis))
case(np.copyto, X(2, 3), X(3), through=after(lambda x, y: np.copyto(x, y, where=MASK)))
case(np.clip, X(3), through=after(lambda x: np.clip(x, -1, 1, out=x)))
case(np.fill_diagonal, X(2, 3), X(), through=after(np.fill_diagonal))
case("in place", X(3), X(), through=after(subtract_in_place))
case(arrays.check, P(2), through=lambda x: [arrays.check(x > 0, "{} is negative", x), x * x][1])

# Products

for a, b in [
    ((2, 3), (3, 2)),
    ((3,), (3, 2)),
    ((2, 3), (3,)),
    ((3,), (3,)),
    ((2, 0), (0, 2)),
    ((2, 1, 2), (2, 1)),
]:
    case(np.matmul, X(*a), X(*b))
    case(np.dot, X(*a), X(*b))
for a, b in [((2, 1, 1, 2), (2, 2, 1)), ((2,), (2, 2, 1)), ((2, 1, 2), (2,)), ((1, 2), (2, 2, 1))]:
    case(np.matmul, X(*a), X(*b))
    case(np.dot, X(*a), X(*b))
case(np.matmul, [[1, 2]], X(2))
case(linalg.matmul, X(2, 2), X(2))
case(np.dot, X(), X(2))
case(np.dot, X(2), [1, 2])
case(np.inner, X(2, 2), X(1, 2))
case(np.inner, X(), X(2))
case(np.vdot, X(2, 2), X(4))
case(linalg.outer, X(2), X(3))
case(np.kron, X(2, 2), X(1, 2))
for function in (np.vecdot, linalg.vecdot):
    case(function, X(2, 2), X(2))
    case(function, X(2, 3), X(2, 1), axis=0)
for function in (np.cross, linalg.cross):
    case(function, X(2, 3), X(3))
    case(function, X(3, 1), np.ones((3, 2), np.float32), axis=0)
case(np.tensordot, X(1, 2, 2), X(2, 2))
case(np.tensordot, X(2), X(2), 0)
case(np.tensordot, X(2, 1, 3), X(3, 2), ([0, -1], [1, 0]))
case(linalg.tensordot, X(2, 0), X(0, 2), axes=1)
for subscripts, *shapes in [
    ("ij,jk->ki", (2, 2), (2, 3)),
    ("ij, jk", (2, 2), (2, 1)),
    ("bA", (2, 3)),
    ("ii", (2, 2)),
    ("iji->ji", (2, 2, 2)),
    ("ij->", (2, 2)),
    ("i,j", (2,), (2,)),
    ("i,i,i->", (2,), (2,), (2,)),
    ("i,ij,j", (2,), (2, 2), (2,)),
    ("bij,bjk->bik", (2, 1, 2), (2, 2, 1)),
    ("...j,...j->...", (2, 1, 2), (2, 2)),
    ("i...,i", (2, 3), (2,)),
    ("ij,ij->i", (2, 1), (2, 3)),
    (",i->i", (), (2,)),
    ("ij,jk", (2, 0), (0, 2)),
]:
    case(np.einsum, subscripts, *[X(*shape) for shape in shapes])
case(np.einsum, X(2, 2), [0, 1], [1, 2], [1], [0])
case(np.einsum, X(2, 2), [..., 1], X(2), [1], optimize=True)

# Linear algebra

SQUARE = [[3.0, 0.5, -0.4], [0.7, 2.0, 0.3], [-0.2, 0.6, 1.0]]
STACK = [[[2.0, 0.3], [0.5, 1.0]], [[1.0, -0.2], [-0.4, 3.0]]]
for function in (linalg.inv, linalg.det, linalg.slogdet, linalg.cholesky, linalg.eigvalsh, linalg.svdvals):
    case(function, V(SQUARE))
    case(function, V(STACK))
    case(function, X(0, 2, 2))
for matrix in (SQUARE, STACK):  # an eigenvector's sign is arbitrary
    case(linalg.eigh, V(matrix), through=lambda a: [part**2 for part in linalg.eigh(a)])
case(linalg.eigvalsh, V(STACK), "U")
case(linalg.svdvals, X(2, 3))
case(linalg.cholesky, V(STACK), upper=True)
case(linalg.det, V([[1.0, 2.0], [2.0, 4.0]]))
case(linalg.det, V(np.outer([1, 2, 3], [1, 0, 1])))
case(linalg.slogdet, V([[0.0, 2.0], [1.0, 1.0]]))
case(linalg.solve, V(SQUARE), X(3))
case(linalg.solve, V(STACK), X(2))
case(linalg.solve, V(STACK), X(2, 1))
case(linalg.solve, [[2, 1], [0, 1]], X(2, 2, 1))
for n in (0, 1, 5, -2):
    case(linalg.matrix_power, V(STACK[0]), n)
case(linalg.multi_dot, [X(2), X(2, 2), X(2, 1)])
for order in (None, 0, 1, 3, -1, np.inf, -np.inf):
    case(linalg.norm, X(2, 2), order, axis=-1)
for order in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
    case(linalg.norm, X(2, 1, 2), order, axis=(2, 0), keepdims=True)
for shape in [(), (0,), (2, 1, 2)]:
    case(linalg.norm, X(*shape))
case(linalg.vector_norm, X(2, 2), ord=3, keepdims=True)
case(linalg.matrix_norm, X(1, 2, 2), ord=1)

# Numerical methods

case(np.diff, X(4), 2)
case(np.diff, X(2, 2), axis=0, prepend=X(), append=X(1, 2))
case(np.diff, X(0))
case(np.trapezoid, X(2, 3), V([0.0, 0.5, 2.0]))
case(np.trapezoid, X(3, 1), dx=P(), axis=0)
case(np.gradient, X(2, 3))
case(np.gradient, X(3), 0.5)
case(np.gradient, X(4, 1), V([0.0, 0.5, 2.0, 2.25]), axis=0, edge_order=2)
case(np.linspace, X(), X(), 4)
case(np.linspace, 0, X(2), 3, endpoint=False, retstep=True, axis=-1)
case(np.interp, V([-1.0, 0.2, 1.5, 3.0]), V([0.0, 1.0, 2.0]), X(3))
case(np.interp, [-1.0, 3.0], [0.0], X(1), X(), 2.0)
case(np.polyval, [1, 2, 3], X(2))
for mode in ("full", "same", "valid"):
    for function in (np.convolve, np.correlate):
        case(function, X(3), X(2), mode)
        case(function, X(2), X(4), mode)
case(np.logspace, X(), 1, 3, base=2.0)
case(np.vander, V([0.0, -1.5]), 3)
case(np.vander, X(2), increasing=True)
case(
    np.piecewise, V([-1.0, 0.5, 2.0]), through=lambda x: np.piecewise(x, [x > 0, x > 1], [np.log, 3, np.sin])
)
case(np.apply_along_axis, lambda lane: np.outer(lane, lane[:1]), 0, X(2, 3))
case(np.apply_along_axis, np.prod, -1, X(2, 2))
case(np.array, X(2), through=lambda x: np.array([[x[1], x[0] * x[1]], -x], like=x))
