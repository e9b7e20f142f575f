"""The Tensor: a cell that holds an array, and the node of the graph that made it."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike, Shape, as_array, index_set, method, take
from tinygrad_nn.autograd.backward import Node, backpropagate
from tinygrad_nn.autograd.conversions import Conversions
from tinygrad_nn.autograd.modes import MODE, no_grad, switched
from tinygrad_nn.autograd.names import remember_name
from tinygrad_nn.autograd.views import View, Whole

#: What each NumPy function does when it is handed a Tensor. The modules in `ops` fill this in.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def _operators(ufunc: np.ufunc) -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    """`a + b`, `b + a` and `a += b`, for any operator."""
    table: dict[Any, Any] = FUNCTIONS
    return (
        lambda self, other: table[ufunc].__call__(self, other),  # quicker than calling the object
        lambda self, other: table[ufunc].__call__(other, self),
        lambda self, other: FUNCTIONS["in place"](ufunc, self, other),
    )


class Tensor(Conversions):
    """An array that records what is computed from it, so that `backward` can find gradients.

    The data are copied, and keep the dtype that NumPy would choose; whole numbers become float64
    when they need a gradient. Operators, methods and NumPy's functions all work as on an ndarray.

    >>> w = Tensor([3, 4], requires_grad=True)
    >>> np.sum(w * w).backward()
    >>> w.grad
    Tensor([6., 8.])
    """

    __slots__ = ("__weakref__", "_array", "_grad", "_name", "_node", "_view")
    _array: Array
    _grad: Tensor | None
    _name: str | None
    _node: Node | None
    _view: View | None

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None
    ) -> None:
        if isinstance(data, Tensor):
            data._refuse_if_recorded("Tensor(t)")
            data = data.array
        array = data.copy() if isinstance(data, ArrayLike) else as_array(data)
        if dtype is not None:
            array = array.astype(as_array(np.empty(0, dtype)).dtype, copy=False)
        elif requires_grad and array.dtype.kind != "f":
            array = array.astype(np.float64)
        self._array = array
        self._node = self._grad = self._view = self._name = None
        if (tracer := MODE.get().tracer) is not None:
            tracer.adopt(self)
        if requires_grad:
            self.requires_grad = True
        if name is not None:
            self.name = name

    # What the cell holds

    @property
    def array(self) -> Array:
        """The array itself, for code that extends the engine. Replace it; never write into it."""
        if self._view is not None:
            self._view.refresh(self)
        tracer = MODE.get().tracer
        return self._array if tracer is None else tracer.read(self, "_array")

    @array.setter
    def array(self, array: Array) -> None:
        tracer = MODE.get().tracer
        if tracer is None:
            self._array = array
        else:
            tracer.write(self, "_array", array)

    @property
    def shape(self) -> Shape:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype:
        return self._array.dtype

    @property
    def name(self) -> str | None:
        """What drawings call this Tensor."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        remember_name(self)
        if self._node is not None:
            self._node.name = name

    def detach(self) -> Tensor:
        """The same values with no graph behind them."""
        return wrap(self.array)

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this Tensor are recorded. Assign to it to freeze or thaw a leaf."""
        if self._view is not None:
            self._view.refresh(self)  # a write to its base may have given it a graph
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and not self.requires_grad:
            if self.dtype.kind != "f":
                raise TypeError(
                    f"only floating-point Tensors can have gradients, and this one is {self.dtype}"
                )
            self._view = None
            self._node = Node(None, (), (), {}, None)
            self._node.name = self._name
            self.retain_grad()
        elif not wanted:
            if not self.is_leaf:
                raise RuntimeError("only a leaf can stop requiring a gradient; use .detach() on a result")
            self._node = None

    def requires_grad_(self, wanted: bool = True) -> Self:
        """Set `requires_grad`, and return this Tensor."""
        self.requires_grad = wanted
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made this Tensor."""
        return not self.requires_grad or self._node.op is None  # type: ignore[union-attr]

    def retain_grad(self) -> None:
        """Have `backward` fill in `.grad` here too, as it does for leaves."""
        if self._node is None:
            raise RuntimeError("retain_grad() needs a Tensor that requires a gradient")
        self._node.owner = weakref.ref(self)

    @property
    def grad(self) -> Any:
        """The sum of the gradients from each `backward` so far: a Tensor, or None before the first."""
        tracer = MODE.get().tracer
        return self._grad if tracer is None else tracer.read(self, "_grad")

    @grad.setter
    def grad(self, gradient: Any) -> None:
        if gradient is not None:
            gradient = as_tensor(gradient, self._array.dtype)
            if gradient._array.shape != self._array.shape:
                raise ValueError(f"a Tensor of shape {self.shape} got a gradient of shape {gradient.shape}")
        tracer = MODE.get().tracer
        if tracer is not None:
            tracer.write(self, "_grad", gradient)
            return
        self._grad = gradient
        if gradient is None and self._node is not None:
            self._node.gradient = None

    def backward(self, gradient: Any = None, create_graph: bool = False, retain_graph: bool = True) -> None:
        """Add the gradient of this scalar to `.grad` of each leaf that it was computed from.

        For a result with several elements, `gradient` gives each one's weight in the sum. With
        `create_graph` the gradients have graphs of their own, and can be differentiated again. The graph
        is always kept, whatever `retain_graph` says.
        """
        array = self.array
        if self._node is None:
            raise RuntimeError(
                "this Tensor has no graph to go back through. Compute it from a Tensor made with "
                "requires_grad=True, outside no_grad(); in a jit function, call backward() inside it"
            )
        if gradient is None and array.size != 1:
            raise RuntimeError(
                f"backward() needs a scalar, and this has shape {self.shape}: "
                "call .sum() or .mean() first, or pass gradient="
            )
        if gradient is None:
            seed = np.ones(array.shape, array.dtype) if array.shape else array.dtype.type(1)
        else:
            seed = as_tensor(gradient, array.dtype)
            if seed.shape != array.shape:
                raise ValueError(f"backward() on shape {array.shape} got a gradient of shape {seed.shape}")
            seed = seed if create_graph else seed.array
        if create_graph:
            with switched(recording=True):
                _deliver(backpropagate(self._node, seed, as_tensor=wrap))
        else:
            _deliver(backpropagate(self._node, seed))

    # Writing

    @property
    def data(self) -> Tensor:
        """The values outside the graph. Writing to them changes this Tensor, and is not recorded."""
        data = self.detach()
        data._view = Whole(self)
        return data

    @data.setter
    def data(self, values: Any) -> None:
        with no_grad():
            self.assign(values)

    def assign(self, values: Any) -> None:
        """Give this Tensor new values of the same shape. Results computed earlier keep the old ones."""
        if isinstance(values, Tensor) and self.dtype.kind != "f":
            values._refuse_if_recorded(f"writing into a Tensor of {self.dtype}")
        values = as_tensor(values, self.dtype)
        if values.shape != self.shape:
            what = "a Tensor" if self.name is None else f'"{self.name}"'
            raise ValueError(f"{what} has shape {self.shape}, and cannot take values of shape {values.shape}")
        if self._view is not None:
            self._view.write(values)
        elif not MODE.get().recording:
            self.array = values.array
        elif self._node is not None and self._node.op is None:
            raise RuntimeError(
                "a leaf that requires a gradient cannot change while ops are being recorded: "
                "change its .data, or do it inside `with no_grad():`, or change a .copy()"
            )
        else:
            self._become(values)

    def _become(self, other: Tensor) -> None:
        self.array = other.array
        tracer = MODE.get().tracer
        if tracer is None:
            self._node = other._node
        else:
            tracer.write(self, "_node", other._node)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.assign(index_set(self, index, values))

    # NumPy's hooks

    def __getitem__(self, index: Any) -> Tensor:
        return FUNCTIONS[take](self, index)

    def __neg__(self) -> Tensor:
        return FUNCTIONS[np.negative](self)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, **kwargs: Any) -> Any:
        if how == "__call__" and not kwargs and ufunc in FUNCTIONS:
            return FUNCTIONS[ufunc](*inputs)
        return FUNCTIONS[np.ufunc](ufunc, how, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in FUNCTIONS and "out" not in kwargs:
            return FUNCTIONS[function](*args, **kwargs)
        return FUNCTIONS[None](function, args, kwargs)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __hash__ = object.__hash__

    abs = method(np.abs)
    cos = method(np.cos)
    exp = method(np.exp)
    log = method(np.log)
    sin = method(np.sin)
    sqrt = method(np.sqrt)
    square = method(np.square)
    tanh = method(np.tanh)
    clone = method(np.copy)

    def sigmoid(self) -> Tensor:
        """1 / (1 + e⁻ˣ)."""
        return FUNCTIONS["sigmoid"](self)

    def relu(self) -> Tensor:
        """max(0, x)."""
        return FUNCTIONS["relu"](self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        array, requires_grad, name, gradient = state
        Tensor.__init__(self, array, requires_grad, name=name)
        self._grad = gradient


def wrap(array: Array, node: Node | None = None) -> Tensor:
    """A Tensor around `array`, unchecked and uncopied. Nobody may write into the array afterwards."""
    tensor = object.__new__(Tensor)
    tensor._array = array
    tensor._node = node
    tensor._grad = tensor._view = tensor._name = None
    if (tracer := MODE.get().tracer) is not None:
        tracer.adopt(tensor)
    return tensor


def as_tensor(data: Any, dtype: Any = None) -> Tensor:
    """`data` as a Tensor of `dtype`. A Tensor keeps its graph."""
    if isinstance(data, Tensor):
        if dtype is None or data._array.dtype == dtype:
            return data
        converted = data.astype(dtype)
        if data._name is not None and data._node is None:
            converted.name = data._name
        return converted
    if type(data) is np.ndarray and data.dtype.kind in "biuf" and (dtype is not None or data.dtype.isnative):
        return wrap(data.astype(data.dtype if dtype is None else dtype))
    return Tensor(data, dtype=dtype)


def _deliver(gradients: dict[Node, Array]) -> None:
    """Add the gradients of one backward pass to the Tensors that asked for them."""
    tracing = MODE.get().tracer is not None
    for node, gradient in gradients.items():
        recorded = isinstance(gradient, Tensor)
        if not tracing:
            node.gradient = gradient.array if recorded else gradient
        if node.owner is None or (tensor := node.owner()) is None or tensor._node is None:
            continue
        if not (tracing or recorded) and tensor._grad is None and gradient.dtype is tensor._array.dtype:
            tensor._grad = wrap(gradient)  # the usual case, with nothing for the setter to do
        elif (earlier := tensor.grad) is None:
            tensor.grad = gradient.copy() if recorded else wrap(gradient)
        else:
            tensor.grad = earlier + gradient if recorded else wrap(earlier.array + gradient)
