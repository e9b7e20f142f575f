"""Functions that turn a function into its derivative. They nest in any order, and never touch `.grad`.

Arguments and results may be arrays, or lists, tuples and dicts of them. Arrays in give fresh arrays out.
The results are Tensors if the arguments are, or if they depend on a tracked Tensor from outside.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.arrays import Array, leaves, map_nested
from tinygrad_nn.autograd.backward import nodes_behind
from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.results import any_tensor, as_result, rebuilt
from tinygrad_nn.autograd.tape import Tape
from tinygrad_nn.autograd.tensor import Tensor, as_tensor

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that returns f(x) and ∇f(x) together, from one forward and one backward pass.

    With `has_aux`, `f` returns `(value, aux)` and the result is `((value, aux), gradient)`.

    >>> value, gradient = value_and_grad(lambda x: np.sum(x**2))(np.array([3.0, 4.0]))
    >>> float(value), gradient
    (25.0, array([6., 8.]))
    """

    @functools.wraps(f, updated=())
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        call = _Call.of(f, argnums, has_aux, args, kwargs)
        gradient = call.gradient()
        return call.with_aux(call.handed(call.result, call.outputs)), gradient

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function ∇f of a scalar function, with respect to the arguments at `argnums`.

    With `has_aux`, `f` returns `(value, aux)` and the result is `(gradient, aux)`.

    >>> float(grad(grad(lambda x: x**3))(2.0))
    12.0
    """

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = _Call.of(f, argnums, has_aux, args, kwargs)
        return call.with_aux(call.gradient())

    return gradient


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """f(*primals), and the function v ↦ vᵀJ, which returns a tuple with one gradient for each primal.

    >>> y, pullback = vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    call = _Call(f, primals, has_aux, primals, any_tensor(primals))

    def pullback(cotangent: Any) -> Any:
        seeds = _matched(cotangent, call.result, call.outputs, "cotangent")
        return call.handed(primals, call.pull(seeds), cotangent)

    return call.handed(call.result, call.outputs), pullback, *[call.handed_aux()] * has_aux


def jvp(
    f: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """f(*primals), and Jv: how fast it changes as the primals move along the tangents.

    >>> jvp(lambda x: x**2, (np.array([1.0, 2.0]),), (np.array([1.0, 10.0]),))
    (array([1., 4.]), array([ 2., 40.]))
    """
    if not isinstance(primals, list | tuple) or not isinstance(tangents, list | tuple):
        raise TypeError("jvp takes its primals and tangents as tuples: jvp(f, (x,), (v,))")
    call = _Call(f, primals, has_aux, primals, any_tensor((primals, tangents)))
    seeds = _matched(tangents, primals, [node.output for node in call.targets], "tangent")
    pushed = call.handed(call.result, call.transposed().pull(seeds), tangents)
    return call.handed(call.result, call.outputs), pushed, *[call.handed_aux()] * has_aux


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function J, with J[i..., j...] = ∂f(x)[i...] / ∂x[j...]: of shape f(x).shape + x.shape.

    For nested results and arguments, each leaf of the result holds a nest like the arguments.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    @functools.wraps(f, updated=())
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        call = _Call.of(f, argnums, has_aux, args, kwargs)
        return call.with_aux(rebuilt(call.result, [call.handed(call.chosen, row) for row in call.jacobian()]))

    return derivatives


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives all second derivatives, of shape f(x).shape + x.shape + x.shape.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([2.0, 3.0]))
    array([[6., 4.],
           [4., 0.]])
    """
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


def functional_call(model: Any, parameters: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
    """`model(*args, **kwargs)` with other values for some of its parameters. The model keeps its own.

    This makes a model a function of its weights, which the transforms can then differentiate.

    >>> from tinygrad_nn import nn
    >>> model = nn.Linear(2, 1, bias=False)
    >>> grad(lambda weights: functional_call(model, weights, [3, 4]))(model.state_dict())
    {'weight': array([[3., 4.]], dtype=float32)}
    """
    held = dict(model.named_parameters()) | dict(model.named_buffers())
    twins = {id(tensor): tensor for tensor in held.values()}
    for name, values in parameters.items():
        if name not in held:
            raise ValueError(f'this {type(model).__name__} has no parameter "{name}"; it has {list(held)}')
        twin = twins[id(held[name])] = as_tensor(values)
        if twin.shape != held[name].shape:
            raise ValueError(f'"{name}" has shape {held[name].shape} in the model, and got {twin.shape}')
    return copy.deepcopy(model, twins)(*args, **kwargs)


class _Call(Tape):
    """A tape that knows in what form its caller wants the results."""

    def __init__(
        self, f: Function, arguments: Sequence[Any], has_aux: bool, chosen: Any, tensors: bool
    ) -> None:
        super().__init__(f, arguments, has_aux)
        self.has_aux, self.chosen, self.tensors = has_aux, chosen, tensors

    @classmethod
    def of(cls, f: Function, argnums: Argnums, has_aux: bool, args: Sequence[Any], kwargs: Any) -> _Call:
        """Call `f` with all its arguments, and follow those at `argnums`."""
        single = isinstance(argnums, (int, np.integer))
        positions: list[Any] = [argnums] if single else [*argnums]  # type: ignore[misc]
        if not positions or not -len(args) <= min(positions) <= max(positions) < len(args):
            raise TypeError(f"argnums is {argnums}, but the call has {len(args)} positional arguments")
        if not single and len({k % len(args) for k in positions}) < len(positions):
            raise ValueError(f"argnums {argnums} names an argument twice")

        def partial(*followed: Any) -> Any:
            every = list(args)
            for k, x in zip(positions, followed):
                every[k] = x
            return f(*every, **kwargs)

        arguments = tuple([args[k] for k in positions])
        chosen = arguments[0] if single else arguments
        return cls(partial, arguments, has_aux, chosen, any_tensor((args, kwargs)))

    def gradient(self) -> Any:
        if isinstance(self.result, (list, tuple, dict)) or self.outputs[0].size != 1:
            raise TypeError(
                f"grad needs a function with a scalar result, got {_described(self.result)}: "
                "sum it, or use jacobian, or say has_aux=True if it returns (value, extras)"
            )
        y = self.outputs[0]._array
        return self.handed(
            self.chosen, self.pull([np.ones(y.shape, y.dtype) if y.shape else y.dtype.type(1)])
        )

    def handed(self, nest: Any, items: Sequence[Array], seeds: Any = None) -> Any:
        """`items` as the caller gets them, nested like `nest`."""
        given = [x for x in leaves(seeds) if isinstance(x, Tensor)] if seeds is not None else []
        graph = MODE.get().recording and (self.tracked or any(x.requires_grad for x in given))
        return rebuilt(nest, [as_result(x, self.tensors or graph or bool(given), graph) for x in items])

    def handed_aux(self) -> Any:
        def handed(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            behind = nodes_behind([x._node], self.start) if self.recording and x.requires_grad else ()
            return as_result(x, self.tensors, any(node.rank > self.start for node in behind))

        return map_nested(handed, self.aux)

    def with_aux(self, result: Any) -> Any:
        return (result, self.handed_aux()) if self.has_aux else result


def _matched(given: Any, nest: Any, arrays: Sequence[Array], what: str) -> list[Tensor]:
    """The leaves of `given` in the order, shapes and dtypes of `arrays`, which are the leaves of `nest`."""

    def in_order(given: Any, part: Any) -> list[Any]:
        if not isinstance(part, list | tuple | dict):
            return [given]
        keys = _keys(part)
        if not isinstance(given, list | tuple | dict) or set(_keys(given)) != set(keys):
            raise ValueError(f"expected a {what} like {_described(part)}, got {_described(given)}")
        return [x for key in keys for x in in_order(given[key], part[key])]

    seeds = [
        as_tensor(x, like.dtype if like.dtype.kind == "f" else None)
        for x, like in zip(in_order(given, nest), arrays)
    ]
    for seed, like in zip(seeds, arrays):
        if seed.shape != like.shape:
            raise ValueError(f"expected a {what} of shape {like.shape}, got shape {seed.shape}")
    return seeds


def _keys(nest: Any) -> list[Any]:
    return list(nest if isinstance(nest, dict) else range(len(nest)))


def _described(nest: Any) -> str:
    return (
        str(map_nested(lambda x: f"shape {np.shape(x)}", nest)).replace("'shape", "shape").replace(")'", ")")
    )
