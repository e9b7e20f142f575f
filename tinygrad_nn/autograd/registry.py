"""The built-in ops, and the table that sends NumPy's functions to them."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike, as_array, index_add, leaves, map_nested
from tinygrad_nn.autograd.masking import mask_elements
from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.op import EachInput, Op, Rule, holds_tensors, stacked
from tinygrad_nn.autograd.tensor import FUNCTIONS, Tensor, as_tensor, wrap
from tinygrad_nn.autograd.views import View

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Every op with gradient rules of its own, by name. The tests are generated from this.
OPS: dict[str, Op] = {}

#: The ops in which each result depends only on the same element of each input.
ELEMENTWISE: set[Op] = set()

#: Functions with floating-point results that do not depend on the values handed to them.
_CONSTANT = {np.zeros_like, np.ones_like, np.empty_like}


def define(name: str, forward: Callable[..., Array], *rules: Rule | EachInput | None, **traits: Any) -> Op:
    """Register a built-in op."""
    OPS[name] = Op(name, forward, rules[0] if isinstance(rules[0], EachInput) else rules, **traits)
    return OPS[name]


def elementwise(
    key: np.ufunc | str, *rules: Rule | None, forward: Callable[..., Array] | None = None, **traits: Any
) -> Op:
    """Register an elementwise op, as the meaning of a NumPy ufunc or under a name of our own."""
    name, compute = (key, forward) if isinstance(key, str) else (key.__name__, forward or key)
    assert compute is not None
    FUNCTIONS[key] = defined = define(name, compute, *rules, **{"mask": mask_elements, **traits})
    ELEMENTWISE.add(defined)
    return defined


def implements(*functions: Any) -> Callable[[_Function], _Function]:
    """Make the decorated function the meaning of these NumPy functions for Tensors."""

    def register(implementation: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        if isinstance(implementation, FunctionType) and "<" in implementation.__qualname__:
            implementation.__qualname__ = getattr(functions[0], "__name__", "")  # for errors about keywords
        return implementation

    return register


def operand(x: Any) -> Array:
    """An argument as something with a shape and a dtype. Tensors inside a list keep their graphs."""
    if type(x) is np.ndarray or isinstance(x, ArrayLike):
        return x
    return stacked(x) if holds_tensors(x) else as_array(x)


def floating(x: Array) -> Array:
    """Whole numbers as float64, as NumPy takes them where the result is a fraction."""
    x = operand(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def viewing(cut: Callable[..., Array], source: Any, shared: bool | None = None, **options: Any) -> Any:
    """`cut(source, **options)`. Where NumPy's result shares memory with `source`, ours acts as if it did."""
    result = cut(source, **options)
    if isinstance(source, Tensor):
        if shared is None:
            shared = np.may_share_memory(result._array, source.array)
        if shared:
            result._view = View(source, cut, options, MODE.get().recording)
    return result


def without_gradient(function: Callable[..., Any], args: Any, kwargs: Any, name: str | None = None) -> Any:
    """Run a function that has no rule, unless that would lose a gradient."""

    def unwrapped(x: Any) -> Any:
        return x.numpy() if isinstance(x, Tensor) else x

    def wrapped(x: Any) -> Any:
        if type(x) is np.ndarray and x.dtype.kind in "biuf":
            return wrap(x if x.base is None and not any(x is given for given in operands) else x.copy())
        return wrap(x) if isinstance(x, ArrayLike) else x

    operands = leaves((args, kwargs))
    tracked = MODE.get().recording and any(isinstance(x, Tensor) and x.requires_grad for x in operands)
    result = function(*map_nested(unwrapped, args), **map_nested(unwrapped, kwargs))
    if tracked and function not in _CONSTANT and (result is None or any(map(_is_inexact, leaves(result)))):
        name = name or f"{function.__module__}.{function.__name__}"
        raise TypeError(
            f"{name} has no gradient rule. Call it on .detach() if no gradient should pass through it, "
            "or give it a rule with tinygrad_nn.op"
        )
    return map_nested(wrapped, result)


def _is_inexact(x: Any) -> bool:
    return isinstance(x, float) or (
        isinstance(x, np.ndarray | np.generic | ArrayLike) and x.dtype.kind in "fc"
    )


@implements(None)
def _other_call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A function that is not in the table, or a call with `out=`."""
    if "out" not in kwargs:
        return without_gradient(function, args, kwargs)
    out, kwargs = kwargs["out"], {key: x for key, x in kwargs.items() if key != "out"}
    result = function(*args, **kwargs)
    return result if out is None else _write(out, as_tensor(result))


@implements(np.ufunc)
def _ufunc(ufunc: np.ufunc, how: str, *inputs: Any, out: Any = None, **kwargs: Any) -> Any:
    """A ufunc that has no op, or has keywords, or is used through a method such as `np.add.reduce`."""
    name = "numpy." * hasattr(np, ufunc.__name__) + ufunc.__name__ + f".{how}" * (how != "__call__")
    if how == "at":
        return _at(ufunc, name, *inputs)
    if how == "outer":
        a, b = map(operand, inputs)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, out=out, **kwargs)
    if how != "__call__" and (ufunc, how) in FUNCTIONS:
        result = FUNCTIONS[ufunc, how](*inputs, **{"axis": 0, **kwargs})
    elif how == "__call__" and ufunc in FUNCTIONS and kwargs.keys() <= {"dtype", "where"}:
        if kwargs.get("dtype") is not None and np.dtype(kwargs["dtype"]) != bool:
            inputs = tuple(operand(x).astype(kwargs["dtype"]) for x in inputs)
        if "where" in kwargs:  # NumPy skips the other elements, so they must raise no warning
            inputs = tuple(np.where(kwargs["where"], x, True) if np.ndim(x) else x for x in inputs)
        result = FUNCTIONS[ufunc](*inputs)
        if "where" in kwargs:
            result = np.where(kwargs["where"], result, False if out is None else out[0])
    elif ufunc.signature and kwargs.keys() == {"axis"} and ufunc in FUNCTIONS:
        result = FUNCTIONS[ufunc](*[np.moveaxis(x, kwargs["axis"], -1) for x in inputs])
    else:
        name += f" with {', '.join(kwargs)}=" * (bool(kwargs) and ufunc in FUNCTIONS)
        if out is not None and "where" in kwargs and how == "__call__":
            kwargs["out"] = np.array(out[0])
        result = without_gradient(ufunc if how == "__call__" else getattr(ufunc, how), inputs, kwargs, name)
        result = wrap(result) if isinstance(result, np.generic) else result
    return result if out is None else _write(out[0], result)


def _write(target: Any, result: Any) -> Any:
    """Put the result of a ufunc where its `out=` says."""
    if result.dtype != target.dtype and not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(
            f"cannot write {result.dtype} into {target.dtype} in place; write `a = a + b` instead"
        )
    if isinstance(target, Tensor):
        target.assign(result if result.shape == target.shape else _spread(result, target))
    else:
        result._refuse_if_recorded("writing into an ndarray (write `a = a + t`, not `a += t`)")
        target[...] = result.array
    return target


def _spread(result: Array, target: Tensor) -> Array:
    fits = np.broadcast_shapes(result.shape, target.shape) == target.shape
    return np.broadcast_to(result, target.shape) if fits else result  # `assign` names both shapes


def _at(ufunc: np.ufunc, name: str, target: Any, index: Any, values: Any = None) -> None:
    if not isinstance(target, Tensor) or ufunc not in (np.add, np.subtract):
        raise TypeError(
            f"{name} cannot write here; use np.add.at on a Tensor, or tinygrad_nn.arrays.index_add"
        )
    target.assign(index_add(target, index, values if ufunc is np.add else -operand(values)))


@implements("in place")
def _in_place(ufunc: np.ufunc, target: Tensor, other: Any) -> Tensor:
    """`target += other`, and the like."""
    result = FUNCTIONS[ufunc](target, other)
    # In NumPy a computed scalar never changes: after `b = a; b += 1`, `a` is as it was.
    if not target.shape and target._view is None:
        inside_vmap = MODE.get().inline and isinstance(target._array, ArrayLike)
        if inside_vmap or not target.is_leaf:
            return result
    return _write(target, result)
