"""The built-in ops, and the table that sends NumPy's functions to them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike, leaves, map_nested
from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.op import EachInput, Op, Rule, mask_elements
from tinygrad_nn.autograd.tensor import FUNCTIONS, Tensor, wrap
from tinygrad_nn.autograd.views import View

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Every op with gradient rules of its own, by name. The tests are generated from this.
OPS: dict[str, Op] = {}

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
    return defined


def implements(*functions: Any) -> Callable[[_Function], _Function]:
    """Make the decorated function the meaning of these NumPy functions for Tensors."""

    def register(implementation: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def viewing(op: Op, source: Any, **options: Any) -> Any:
    """Apply a one-input op. Where NumPy's result shares memory with `source`, ours acts as if it did."""
    result = op(source, **options)
    if isinstance(source, Tensor) and np.may_share_memory(result._array, source.array):
        result._view = View(source, lambda x: op(x, **options), MODE.get().recording)
    return result


@implements(None)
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
        name = name or f"{getattr(function, '__module__', 'numpy')}.{function.__name__}"
        raise TypeError(
            f"{name} has no gradient rule. Call it on .detach() if no gradient should pass through it, "
            "or give it a rule with tinygrad_nn.op"
        )
    return map_nested(wrapped, result)


def _is_inexact(x: Any) -> bool:
    return isinstance(x, float) or (
        isinstance(x, np.ndarray | np.generic | ArrayLike) and x.dtype.kind in "fc"
    )


@implements(np.ufunc)
def _ufunc(ufunc: np.ufunc, how: str, *inputs: Any, out: Any = None, **kwargs: Any) -> Any:
    """A ufunc that has no op, or has keywords, or is used through a method such as `np.add.reduce`."""
    name = f"numpy.{ufunc.__name__}" + ("" if how == "__call__" else f".{how}")
    if how == "at":  # NumPy lets this one write into read-only arrays
        raise TypeError(f"{name} cannot take Tensors; use tinygrad_nn.arrays.index_add")
    key = ufunc if how == "__call__" else (ufunc, how)
    if key in FUNCTIONS and (how != "__call__" or not kwargs):
        result = FUNCTIONS[key](*inputs, **kwargs)
    else:
        name += f" with {', '.join(kwargs)}=" if kwargs else ""
        result = without_gradient(ufunc if how == "__call__" else getattr(ufunc, how), inputs, kwargs, name)
        result = wrap(result) if isinstance(result, np.generic) else result
    if out is None:
        return result
    (target,) = out
    if "where" in kwargs:
        result = np.where(kwargs["where"], result, target)
    if result.dtype != target.dtype and not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(
            f"cannot write {result.dtype} into {target.dtype} in place; write `a = a + b` instead"
        )
    if isinstance(target, Tensor):
        target.assign(result)
    else:
        result._refuse_if_recorded("writing into an ndarray (write `a = a + t`, not `a += t`)")
        target[...] = result.array
    return target
