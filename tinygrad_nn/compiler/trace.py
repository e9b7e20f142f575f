"""Tracing: run NumPy code on arrays that write down each call made on them.

A traced array carries its real value, so a trace is also an ordinary run of the code.
"""

from __future__ import annotations

import functools
import operator
import sys
import sysconfig
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from tinygrad_nn.arrays import ArrayLike, Shape, index_set, leaves, map_nested, take

LIBRARY_FOLDERS = (str(Path(__file__).parents[1]), str(Path(np.__file__).parent))
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")

#: Python loops are unrolled, so a trace could otherwise grow without end.
MOST_CALLS = 200_000
#: Functions whose answer follows from shapes and dtypes.
_STATIC = {np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj}
_STATIC |= {np.may_share_memory, np.shares_memory}
#: Functions whose result's shape follows from values.
_DYNAMIC = {np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.compress, np.extract, np.bincount}
_DYNAMIC |= {np.trim_zeros, np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d}
_WRITING = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}


class TraceError(RuntimeError):
    """The code does something that a compiled program could not repeat."""


@functools.cache
def is_library(filename: str) -> bool:
    """Whether this file belongs to Python, NumPy or this package, and so not to the user."""
    standard = filename.startswith((_STANDARD_LIBRARY, "<frozen")) and "-packages" not in filename
    return standard or filename.startswith(LIBRARY_FOLDERS)


def user_line() -> str:
    """Where the user's code is now."""
    frame: Any = sys._getframe(1)
    while frame.f_back is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(frozen=True, slots=True)
class Symbol:
    """An input or a result. A `number` is a Python number, which adapts to the dtype of an array."""

    index: int
    shape: Shape
    dtype: np.dtype
    number: bool

    def __repr__(self) -> str:
        return f"t{self.index}"


@dataclass(frozen=True, slots=True)
class Constant:
    """An array that the code made without traced values. Equal elements are stored once."""

    data: bytes
    shape: Shape
    dtype: np.dtype

    @classmethod
    def of(cls, array: np.ndarray | np.generic) -> Constant:
        data, first = array.tobytes(), array.flat[:1].tobytes()
        return cls(first if data == first * array.size else data, array.shape, array.dtype)

    def __repr__(self) -> str:
        return " ".join(np.array2string(self.array, threshold=8).split())

    @property
    def array(self) -> np.ndarray:
        flat = np.frombuffer(self.data, self.dtype)
        return np.broadcast_to(flat[0], self.shape) if flat.size == 1 else flat.reshape(self.shape)


@dataclass(frozen=True, slots=True)
class Call:
    """`results = function(*args, **kwargs)`, with Symbols and Constants in place of the arrays."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[Symbol, ...]
    line: str = field(compare=False)

    def __str__(self) -> str:
        named = [f"{key}={value!r}" for key, value in self.kwargs.items()]
        results = "".join(f"{result!r}: {result.dtype}{list(result.shape)} = " for result in self.results)
        return f"{results}{self.function.__name__}({', '.join([*map(repr, self.args), *named])})"

    def key(self) -> tuple[Any, ...]:
        return self.function, _frozen(self.args), _frozen(self.kwargs), self.results


def _frozen(item: Any) -> Any:
    """A hashable twin of an argument that tells 1 from 1.0 and 0.0 from −0.0, and equals itself if NaN."""
    if isinstance(item, dict):
        return dict, _frozen(tuple(item.items()))
    if isinstance(item, list | tuple):
        return type(item), *map(_frozen, item)
    return repr(item) if isinstance(item, int | float | slice) else item


def as_number(x: Any) -> Any:
    """`x.item()`, under a name that the trace can record."""
    return x.item() if hasattr(x, "item") else x


class Trace:
    """The calls made so far. `expand` may rewrite a call in terms of others, or return NotImplemented."""

    def __init__(self, expand: Callable[..., Any] = lambda function, args, kwargs: NotImplemented) -> None:
        self.inputs: list[Symbol] = []
        self.calls: list[Call] = []
        self.expand = expand
        #: The inputs that are numbers and steered the Python code, each with the line where it did.
        self.pinned: dict[Symbol, str] = {}
        #: The first thing that could not be traced, even if the code went on to catch the error.
        self.failure: TraceError | None = None
        self._thread: int | None = threading.get_ident()
        self._count = 0

    def close(self) -> None:
        """From now on, any traced array that is still around acts as its value."""
        self._thread = None
        del self.expand

    @property
    def active(self) -> bool:
        return self._thread == threading.get_ident()

    def refuse(self, problem: str, line: str | None = None) -> NoReturn:
        error = TraceError(f"cannot compile {line or user_line()}: {problem}")
        self.failure = self.failure or error
        raise error

    def input(self, value: Any) -> Traced:
        traced = self._traced(value, None)
        traced.shared = True
        self.inputs.append(traced.symbol)
        return traced

    def _traced(self, value: Any, sources: frozenset[Symbol] | None) -> Traced:
        number = type(value) in (bool, int, float)
        dtype = np.dtype(type(value)) if number else value.dtype
        if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
            self.refuse(f"compiled code works in float32, float64, integers and booleans, not {dtype}")
        self._count += 1
        symbol = Symbol(self._count, np.shape(value), dtype, number)
        if sources is None:
            sources = frozenset([symbol])
        return (Number if number else Traced)(self, symbol, value, sources)

    def operand(self, item: Any) -> Any:
        """How a call's argument is written down."""
        if isinstance(item, Traced):
            return item.symbol if item.owner is self else self.operand(item.value)
        if isinstance(item, slice):
            return slice(*[x if x is None else operator.index(x) for x in (item.start, item.stop, item.step)])
        if hasattr(item, "__array__") and not isinstance(item, type):
            return Constant.of(np.asarray(item))
        return item

    def record(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Make the call on the values, write it down, and return its traced results."""
        if len(self.calls) >= MOST_CALLS:
            self.refuse(f"it makes over {MOST_CALLS:,} NumPy calls; compile the body of the loop instead")
        operands = [item for item in leaves((args, kwargs)) if isinstance(item, Traced)]
        result = function(*map_nested(concrete, args), **map_nested(concrete, kwargs))
        # Only what comes from a few numbers alone may steer Python, so only that needs its sources.
        sources = frozenset().union(*[item.sources for item in operands])
        if not all(symbol.number for symbol in sources):
            sources = frozenset([next(symbol for symbol in sources if not symbol.number)])
        made: list[Traced] = []

        def traced(value: Any) -> Any:
            if value is None:
                return None
            if not isinstance(value, np.ndarray | np.generic | int | float):
                self.refuse(f"{function.__name__} returns a {type(value).__name__} that depends on values")
            made.append(self._traced(value, sources))
            for item in operands:
                if not isinstance(function, np.ufunc) and np.may_share_memory(item.value, value):
                    item.shared = made[-1].shared = True
            return made[-1]

        result = map_nested(traced, result)
        args, kwargs = map_nested(self.operand, (tuple(args), kwargs))
        self.calls.append(Call(function, args, kwargs, tuple(item.symbol for item in made), user_line()))
        return result


def concrete(item: Any) -> Any:
    """The value behind a traced array."""
    return item.value if isinstance(item, Traced) else item


def _is_mask(part: Any) -> bool:
    return isinstance(part, Traced) and part.dtype == bool


class Traced(ArrayLike):
    """An array inside a trace."""

    __slots__ = ("owner", "shared", "sources", "symbol", "value")

    def __init__(self, trace: Trace, symbol: Symbol, value: Any, sources: frozenset[Symbol]) -> None:
        self.owner, self.symbol, self.value, self.sources = trace, symbol, value, sources
        #: Whether another array shows the same memory, so that a write in place would have to reach it too.
        self.shared = False

    @property
    def shape(self) -> Shape:
        return self.symbol.shape

    @property
    def dtype(self) -> np.dtype:
        return self.symbol.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, out: Any = None, **kwargs: Any) -> Any:
        function = ufunc if how == "__call__" else getattr(ufunc, how)
        if how == "at" and self.owner.active:
            self.owner.refuse(f"np.{ufunc.__name__}.at writes in place; use tinygrad_nn.arrays.index_add")
        result = self.__array_function__(function, (), inputs, kwargs)
        if out is None or result is NotImplemented:
            return result
        (target,) = out
        if isinstance(concrete(target), np.generic):
            return result  # NumPy's scalars never change; `+=` gives a new one
        if not np.can_cast(result.dtype, target.dtype, "same_kind"):
            raise TypeError(f"cannot write {result.dtype} into {target.dtype} in place")
        target[...] = np.where(kwargs["where"], result, target) if "where" in kwargs else result
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        operands = leaves((args, kwargs))
        if any(isinstance(item, ArrayLike) and not isinstance(item, Traced) for item in operands):
            return NotImplemented
        trace = next((x.owner for x in operands if isinstance(x, Traced) and x.owner.active), None)
        if trace is None or function in _STATIC:
            return function(*map_nested(concrete, args), **map_nested(concrete, kwargs))
        if function in _WRITING or kwargs.get("out") is not None:
            trace.refuse(f"{function.__name__} writes in place; assign its result instead")
        masked = function is take and any(map(_is_mask, leaves(args[1])))
        if masked or function in _DYNAMIC or (function is np.where and len(args) == 1):
            trace.refuse("this result's shape depends on values; np.where(mask, x, 0) keeps the shape")
        result = trace.expand(function, args, kwargs)
        return trace.record(function, args, kwargs) if result is NotImplemented else result

    def __setitem__(self, index: Any, values: Any) -> None:
        if not self.owner.active:
            self.value[index] = concrete(values)
            return
        if self.shared:
            self.owner.refuse("this writes into an ndarray that others can see; use a Tensor or a .copy()")
        result = index_set(self, index, values)
        if not isinstance(result, Traced):  # the values were a Tensor
            result._refuse_if_recorded("writing into an ndarray")
            result = result.array
        self.symbol, self.value, self.sources = result.symbol, result.value, result.sources

    def __pow__(self, other: Any) -> Any:
        # An ndarray's operator takes this short cut too, which for booleans has another dtype.
        squares = type(other) is int and other == 2 and isinstance(self.value, np.ndarray)
        return np.square(self) if squares else np.power(self, other)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return super().astype(np.dtype(dtype)) if copy or dtype != self.dtype else self

    def copy(self, order: str = "C") -> Any:
        value = self.value.copy() if isinstance(self.value, np.ndarray) else self.value
        return type(self)(self.owner, self.symbol, value, self.sources)

    def item(self) -> Any:
        return self.__array_function__(as_number, (), (self,), {})

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.shape else self.item()

    def _steering(self, use: str) -> Any:
        """The value, for Python code that is about to act on it."""
        if self.owner.active:
            if not all(symbol.number for symbol in self.sources):
                self.owner.refuse(use)
            for symbol in self.sources:
                self.owner.pinned.setdefault(symbol, user_line())
        return self.value

    def __bool__(self) -> bool:
        return bool(self._steering("it branches on a computed value; use np.where"))

    def __float__(self) -> float:
        return float(self._steering("it turns a computed value into a float; use NumPy's functions on it"))

    def __int__(self) -> int:
        return int(self._steering("it turns a computed value into an int; use .astype(int)"))

    def __index__(self) -> int:
        operator.index(self.value)  # NumPy tries this on any index, and expects a TypeError from an array
        return int(self._steering("a size, a count or an index into a list or ndarray is a computed value"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        use = "it turns a computed value into an ndarray, or indexes an ndarray with one; use a Tensor"
        return np.array(self._steering(use), dtype=dtype)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return str(self.value)


def _number_operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Number, *others: Any) -> Any:
        if all(type(concrete(x)) in (bool, int, float) for x in others):
            operands = (*others, self) if reflected else (self, *others)
            return self.__array_function__(getattr(operator, name), (), operands, {})
        return getattr(Traced, f"__{'r' * reflected}{name}__")(self, *others)

    return apply


class Number(Traced):
    """A Python number inside a trace. Among themselves such numbers stay numbers."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)  # so that isinstance(x, float) takes the same branch as without the trace

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return np.copy(self).astype(dtype)

    def __hash__(self) -> int:
        return hash(self._steering("it uses a computed value as a key"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._steering("it rounds a computed value in Python; use np.round"), digits)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Number, f"__{_name}__", _number_operator(_name))
    setattr(Number, f"__i{_name}__", _number_operator(_name))
    setattr(Number, f"__r{_name}__", _number_operator(_name, reflected=True))
for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Number, f"__{_name}__", _number_operator(_name))
