"""What every kind of array here has in common, and the few primitives that NumPy does not dispatch.

NumPy hands `np.tanh(x)` or `np.sum(x)` to the type of `x`, so one formula runs on plain arrays, on
Tensors and on the compiler's traced arrays. It does not hand over `array[x]`, `np.add.at` or an `if`.
`take`, `index_add`, `index_set` and `check` stand in for those, and are dispatched in the same way.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

__all__ = ["check", "index_add", "index_set", "take"]

#: An ndarray, a NumPy scalar, or an `ArrayLike`.
Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def method(function: Callable[..., Any]) -> Callable[..., Array]:
    """Make `x.name(...)` mean `function(x, ...)`."""

    def call(self: Array, /, *args: Any, **kwargs: Any) -> Array:
        return function(self, *args, **kwargs)

    call.__name__ = function.__name__
    call.__doc__ = f"The same as `np.{function.__name__}(self, ...)`."
    return call


class ArrayLike(NDArrayOperatorsMixin):
    """ndarray's operators and methods, for a type with `shape`, `dtype` and NumPy's dispatch hooks."""

    __slots__ = ()
    __pandas_priority__ = 5000  # `series * x` is ours to compute

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype:
        raise NotImplementedError

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    def _surely_finite(self) -> bool:
        """True only if the values may be looked at now, and none of them is NaN or ∞."""
        return False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def real(self) -> Self:
        return self

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return self.swapaxes(-1, -2)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        return take(self, index)

    def __contains__(self: Array, value: Any) -> bool:
        return bool(np.any(self == value))

    def reshape(self: Array, *shape: Any, **options: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self: Array, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self: Array, dtype: Any, copy: bool = True) -> Array:
        return np.astype(self, dtype, copy=copy)

    def flatten(self, order: str = "C") -> Self:
        return (self.reshape(-1) if order == "C" else self.ravel(order)).copy()

    def fill(self: Array, value: Any) -> None:
        self[...] = value

    def sort(self: Array, axis: int = -1, **options: Any) -> None:
        self[...] = np.sort(self, axis, **options)

    def clip(self: Array, min: Any = None, max: Any = None) -> Array:
        return np.clip(self, min, max)

    all = method(np.all)
    any = method(np.any)
    argmax = method(np.argmax)
    argmin = method(np.argmin)
    argsort = method(np.argsort)
    conj = conjugate = method(np.conjugate)
    copy = method(np.copy)
    cumprod = method(np.cumprod)
    cumsum = method(np.cumsum)
    diagonal = method(np.diagonal)
    dot = method(np.dot)
    max = method(np.max)
    mean = method(np.mean)
    min = method(np.min)
    nonzero = method(np.nonzero)
    prod = method(np.prod)
    ravel = method(np.ravel)
    repeat = method(np.repeat)
    round = method(np.round)
    searchsorted = method(np.searchsorted)
    squeeze = method(np.squeeze)
    std = method(np.std)
    sum = method(np.sum)
    swapaxes = method(np.swapaxes)
    take = method(np.take)
    trace = method(np.trace)
    var = method(np.var)


def as_array(data: Any, dtype: Any = None) -> np.ndarray:
    """Copy a user's numbers into a new ndarray, or say why they are not real numbers."""
    if type(data) is not np.ndarray and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask; fill it first with .filled(value)")
    array = np.array(data if type(data) in (np.ndarray, list) else np.asarray(data))
    if array.dtype.kind == "O" and not any(isinstance(item, str | None) for item in array.flat):
        for item in array.flat:
            if not hasattr(item, "__float__"):
                raise TypeError(f"expected real numbers, got {type(item).__name__}")
        array = array.astype(np.float64)  # a table whose columns differ in type
    if array.dtype.kind not in "biuf":
        found = {"c": "complex numbers", "U": "text", "S": "text", "O": "text or None"}
        raise TypeError(f"expected real numbers, got {found.get(array.dtype.kind, array.dtype)}")
    if dtype is not None:
        return array.astype(dtype, copy=False)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def dispatched(function: _Function) -> _Function:
    """Hand calls to the `ArrayLike` among the arguments, as NumPy does for its own functions.

    The compiler runs such a function as it is, between two stretches of machine code, if it has no
    rule for it. So the function must be pure, and its result's shape must not depend on values.
    """

    @functools.wraps(function)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        for argument in args:
            for item in argument if type(argument) is tuple else (argument,):
                if isinstance(item, ArrayLike):
                    result = item.__array_function__(dispatch, (type(item),), args, kwargs)
                    if result is not NotImplemented:
                        return result
        return function(*args, **kwargs)

    return dispatch  # type: ignore[return-value]


_BASIC = (int, slice, type(None), type(...))


def is_basic(index: Any) -> bool:
    """Whether `index` holds only integers, slices, None and `...`, so that NumPy would give a view."""
    for part in index if type(index) is tuple else (index,):
        if type(part) not in _BASIC and not issubclass(type(part), np.integer):
            return False
    return True


@dispatched
def take(array: Array, index: Any) -> Array:
    """`array[index]`."""
    return array[index]


@dispatched
def index_set(array: Array, index: Any, values: Array) -> Array:
    """A copy of `array` after `array[index] = values`."""
    result = np.array(array)
    result[index] = values
    return result


@dispatched
def index_add(array: Array, index: Any, values: Array) -> Array:
    """A copy of `array` with `values` added at `index`, once for each time that an element is named.

    >>> index_add(np.zeros(3), np.array([2, 0, 2]), 1.0)
    array([1., 0., 2.])
    """
    result = np.array(array)
    if is_basic(index):
        result[index] += values
    else:
        np.add.at(result, index, values)
    return result


@dispatched
def check(ok: Array, message: str, values: Array = None, error: type[Exception] = ValueError) -> None:
    """Raise unless all of `ok` is true. Unlike an `if`, this also works in compiled code.

    `{}` in the message stands for the element of `values` at the first place where `ok` is false.
    """
    if np.count_nonzero(ok) != np.size(ok):
        if values is not None:
            message = message.replace("{}", str(np.broadcast_to(values, np.shape(ok)).flat[np.argmin(ok)]))
        raise error(message)


_NESTS = (list, tuple, dict)


def map_nested(function: Callable[[Any], Any], nest: Any) -> Any:
    """Apply `function` to everything inside nested lists, tuples and dicts, and keep the nesting.

    >>> map_nested(abs, {"a": [-1, (2, -3)]})
    {'a': [1, (2, 3)]}
    """
    if not isinstance(nest, _NESTS):
        return function(nest)
    if isinstance(nest, dict):
        return {key: map_nested(function, item) for key, item in nest.items()}
    items = [map_nested(function, item) for item in nest]
    return getattr(nest, "_make", type(nest))(items)  # named tuples are built by _make


def leaves(nest: Any) -> list[Any]:
    """Everything inside nested lists, tuples and dicts, in the order of `map_nested`."""
    if not isinstance(nest, _NESTS):
        return [nest]
    found: list[Any] = []
    for item in nest.values() if isinstance(nest, dict) else nest:
        if isinstance(item, _NESTS):
            found += leaves(item)
        else:
            found.append(item)
    return found
