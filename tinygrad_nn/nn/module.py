"""Modules: ordinary objects whose parameters are found wherever they sit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from tinygrad_nn.arrays import as_array, map_nested
from tinygrad_nn.autograd.modes import SCOPE, no_grad
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn import printing
from tinygrad_nn.nn.arguments import whole


class Parameter(Tensor):
    """A Tensor that a Module trains."""

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = True, dtype: Any = None, name: str | None = None
    ) -> None:
        super().__init__(data.detach() if isinstance(data, Tensor) else data, requires_grad, dtype, name)


class Buffer(Tensor):
    """A Tensor that a Module saves with its weights but does not train, such as a running mean."""

    __slots__ = ()


class Module:
    """A layer or a network. Keep Parameters and Modules in attributes, lists or dicts, and write `forward`.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Parameter(2.0)
    ...
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale().predict([1, 2])
    array([2., 4.])
    """

    training = True
    #: The attribute or position under which a parent holds this module; drawings and errors show it.
    _label: str | None = None
    #: Attributes that hold a Parameter or None. Plain numbers there would be neither trained nor saved.
    _optional: tuple[str, ...] = ()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        token = SCOPE.set((type(self).__name__, self._label, SCOPE.get()))
        try:
            return self.forward(*args, **kwargs)
        finally:
            SCOPE.reset(token)

    def __setattr__(self, name: str, value: Any) -> None:
        held = self.__dict__.get(name)
        if not isinstance(value, Parameter | Buffer | Module | None):
            if isinstance(held, Parameter) and isinstance(value, Tensor) and not value.is_leaf:
                value._refuse_if_recorded(f'setting the parameter "{name}" outside no_grad()')
            if isinstance(held, Parameter | Buffer):
                held.data = value  # the optimiser holds the same Parameter, so keep it
                return
            if name in self._optional:
                raise TypeError(
                    f"{self._title()} was made with no {name}; to add one, assign an nn.Parameter"
                )
        if isinstance(value, Parameter | Buffer) and value.name is None:
            value.name = name
        elif isinstance(value, Module) and value._label is None:
            value._label = name
        object.__setattr__(self, name, value)

    def register_buffer(self, name: str, values: Any) -> None:
        """Keep `values` in `state_dict` under this name, without training them."""
        setattr(self, name, None if values is None else Buffer(values))

    def extra_repr(self) -> str:
        """What printing shows in brackets: those constructor arguments that are kept as attributes."""
        return printing.settings(self)

    def __repr__(self) -> str:
        return printing.outline(self)

    def _title(self) -> str:
        """How an error names this module."""
        return type(self).__name__ + ("" if self._label is None else f' "{self._label}"')

    # What it holds

    def _members(self) -> Iterator[tuple[str, Any]]:
        """The Modules, Parameters and Buffers held directly, or through lists, tuples and dicts."""

        def inside(path: str, item: Any, outer: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
            if isinstance(item, Module | Parameter | Buffer):
                yield path, item
            elif isinstance(item, list | tuple | dict) and id(item) not in outer:
                for key, inner in item.items() if isinstance(item, dict) else enumerate(item):
                    yield from inside(f"{path}.{key}", inner, (*outer, id(item)))

        for name, item in list(vars(self).items()):
            yield from inside(name, item, ())

    def _walk(self, prefix: str = "", outer: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
        """All members at any depth. One that is held in two places comes under both names."""
        outer = (*outer, id(self))
        members = list(self._members())
        yield from ((prefix + name, item) for name, item in members if isinstance(item, Tensor))
        for name, item in members:
            if isinstance(item, Module) and id(item) not in outer:
                yield prefix + name, item
                yield from item._walk(f"{prefix}{name}.", outer)

    def _named(self, kind: type) -> list[tuple[str, Any]]:
        first: dict[int, tuple[str, Any]] = {}
        for name, item in self._walk():
            if isinstance(item, kind):
                first.setdefault(id(item), (name, item))
        return list(first.values())

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, with its name in `state_dict`."""
        return iter(self._named(Parameter))

    def parameters(self) -> Iterator[Parameter]:
        """Each Parameter once, however many layers share it."""
        return (parameter for _, parameter in self._named(Parameter))

    def named_buffers(self) -> Iterator[tuple[str, Buffer]]:
        """Each Buffer once, with its name in `state_dict`."""
        return iter(self._named(Buffer))

    def buffers(self) -> Iterator[Buffer]:
        """Each Buffer once."""
        return (buffer for _, buffer in self._named(Buffer))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules held directly, with their names."""
        return ((name, item) for name, item in self._members() if isinstance(item, Module))

    def children(self) -> Iterator[Module]:
        """The modules held directly."""
        return (child for _, child in self.named_children())

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module and all those inside it, with their dotted names."""
        return iter([("", self), *self._named(Module)])

    def modules(self) -> Iterator[Module]:
        """This module and all those inside it."""
        return (module for _, module in self.named_modules())

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on each module, inner ones before those that hold them."""
        for module in _inner_first(self, {}):
            function(module)
        return self

    # Weights

    def state_dict(self) -> dict[str, np.ndarray]:
        """Parameters and Buffers under PyTorch's names, as read-only arrays that training leaves alone."""
        return {name: item.numpy() for name, item in self._walk() if isinstance(item, Tensor)}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Take the values in `state`. If any of them does not fit, nothing changes."""
        held = {name: item for name, item in self._walk() if isinstance(item, Tensor)}
        odd = {
            "missing": [key for key in held if key not in state],
            "unexpected": [key for key in state if key not in held],
        }
        if strict and (faults := [f"{kind} keys {keys}" for kind, keys in odd.items() if keys]):
            raise ValueError(f"these weights do not fit this {type(self).__name__}: {' and '.join(faults)}")
        with no_grad():
            arrays = {key: as_array(state[key], held[key].dtype) for key in held if key in state}
        for key, array in arrays.items():
            if array.shape != held[key].shape:
                raise ValueError(f'"{key}" has shape {held[key].shape} in the model, and got {array.shape}')
        for key, array in arrays.items():
            held[key].array = array

    def astype(self, dtype: Any) -> Self:
        """Convert the floating-point Parameters and Buffers in place."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"weights must be floating-point numbers, not {np.dtype(dtype)}")
        for _, tensor in self._named(Tensor):
            if tensor.dtype.kind == "f":
                tensor.array = tensor.array.astype(dtype)
                tensor.grad = tensor.grad  # the setter converts it
        return self

    def requires_grad_(self, wanted: bool = True) -> Self:
        """Freeze or thaw all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad = wanted
        return self

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for parameter in self.parameters():
            parameter.grad = None

    # Training and evaluation

    def train(self, mode: bool = True) -> Self:
        """Put this module and those inside it in training mode, as for dropout."""
        self.training = mode
        for child in self.modules():
            child.training = mode
        return self

    def eval(self) -> Self:
        """Put this module and those inside it in evaluation mode."""
        return self.train(False)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode and no graph for the length of a block; then each layer's mode is as before."""
        modes = [(module, module.training) for module in self.modules()]
        self.eval()
        try:
            with no_grad():
                yield
        finally:
            for module, mode in modes:
                module.training = mode

    def predict(self, X: Any, batch_size: int | None = None) -> np.ndarray:
        """The outputs for `X` as a new ndarray, computed in evaluation mode with no graph.

        With `batch_size`, only that many rows go through at a time, which bounds the memory used.
        """
        with self.evaluating():
            X = as_tensor(X)
            if batch_size is None or len(X) <= whole("batch_size", batch_size):
                return map_nested(lambda output: as_tensor(output).numpy().copy(), self(X))
            starts = range(0, len(X), batch_size)
            return np.concatenate([as_tensor(self(X[at : at + batch_size])).numpy() for at in starts])


def _inner_first(module: Module, seen: dict[int, Module]) -> Iterator[Module]:
    if id(module) not in seen:
        seen[id(module)] = module
        for child in module.children():
            yield from _inner_first(child, seen)
        yield module
