"""Ports: how the state outside a compiled function gets into its buffers, and out again.

Weights, gradients and optimiser state are not copied at all. The Tensor holds the very buffer that the
machine code writes, for as long as reference counts show that nobody else has taken hold of it.
"""

from __future__ import annotations

from collections.abc import Iterator
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.arrays import Shape
from tinygrad_nn.autograd.tensor import Tensor, wrap
from tinygrad_nn.compiler.run import Buffer
from tinygrad_nn.compiler.trace import Traced, concrete
from tinygrad_nn.staging.places import Place

#: The references to something that is ours alone: our own, its holder's, and the one that counts them.
_OURS = 3


class Form(NamedTuple):
    """What a value must be like to pass through a buffer: a Tensor, an ndarray or a type of number."""

    kind: type
    shape: Shape
    dtype: np.dtype

    @classmethod
    def of(cls, value: Any) -> Form | None:
        value = concrete(value)
        if type(value) in (bool, int, float):
            return (
                cls(type(value), (), np.dtype(type(value)))
                if abs(value) < 2**63 or type(value) is float
                else None
            )
        if type(value) is Tensor:
            return cls(Tensor, value.shape, value.dtype)
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return cls(np.ndarray, value.shape, value.dtype)
        return None

    def read(self, array: np.ndarray) -> Any:
        """A fresh value of this form."""
        if self.kind is Tensor or self.kind is np.ndarray:
            fresh = array.copy() if self.shape else array[()]
            return wrap(fresh) if self.kind is Tensor else fresh
        return array.item()


def raw(value: Any) -> Any:
    """The array or number in a value of any form."""
    return value.array if isinstance(value, Tensor) else value


class Port:
    """A place whose value is copied into the buffer before a run, and out of it afterwards."""

    def __init__(self, place: Place, form: Form) -> None:
        self.place, self.form = place, form
        self.buffer = Buffer.new(form.shape, form.dtype)
        self.seen: Any = None

    def fits(self) -> bool:
        value = self.place.get()
        if self.place.is_varying:
            return isinstance(value, int | float | np.floating)
        return Form.of(value) == self.form and not is_parameter(value)

    def settled(self, reads: bool, writes: bool) -> Iterator[tuple[Any, ...]]:
        """Conditions under which there is no need to `settle`."""
        if reads:
            template, *objects = self.place.expression()
            is_number = self.form.kind not in (Tensor, np.ndarray)
            yield (template + " is {}.seen", *objects, self) if is_number else ("False",)

    def settle(self, reads: bool, writes: bool) -> None:
        """Make ready for a run."""
        if reads:
            self.seen = self.place.get()
            self.buffer.array[...] = raw(self.seen)

    def store(self) -> None:
        self.seen = self.form.read(self.buffer.array)
        self.place.set(self.seen)


class ArrayPort(Port):
    """The array in a Tensor."""

    def __init__(self, place: Place, form: Form) -> None:
        self.place, self.form, self.tensor = place, form, place.owner
        self.buffer = Buffer(np.empty(0))
        self.seen = None
        self.owned = False

    def fits(self) -> bool:
        return (self.tensor.shape, self.tensor.dtype) == self.form[1:]

    def settled(self, reads: bool, writes: bool) -> Iterator[tuple[Any, ...]]:
        if writes:
            yield (
                "{0}._array is {1}.array and {2}({1}.array) == 3 and {3}.owned",
                self.tensor,
                self.buffer,
                getrefcount,
                self,
            )
        else:
            yield "({0}._array is {1}.array or {0}._array is {2}.seen)", self.tensor, self.buffer, self

    def settle(self, reads: bool, writes: bool) -> None:
        tensor, buffer = self.tensor, self.buffer
        if not writes:
            if tensor._array is not buffer.array and tensor._array is not self.seen:
                self.seen, self.owned = tensor._array, False
                buffer.swap(np.require(self.seen, requirements=["C", "A"]))
        elif not (self.owned and tensor._array is buffer.array and getrefcount(buffer.array) == _OURS):
            if not (
                self.owned and tensor._array is not buffer.array and getrefcount(buffer.array) == _OURS - 1
            ):
                buffer.renew(self.form.shape, self.form.dtype)
            buffer.array[...] = tensor._array
            tensor._array, self.seen, self.owned = buffer.array, None, True


class GradientPort(Port):
    """A Tensor's `.grad`, which is itself a Tensor that a user may keep."""

    def __init__(self, place: Place, form: Form) -> None:
        super().__init__(place, form)
        self.tensor, self.gradient = place.owner, wrap(self.buffer.array)

    def settled(self, reads: bool, writes: bool) -> Iterator[tuple[Any, ...]]:
        yield (
            "{0}._grad is {1}.gradient and {3}({1}.gradient) == 3 and "
            "{1}.gradient._array is {2}.array and {3}({2}.array) == 3",
            *(self.tensor, self, self.buffer, getrefcount),
        )

    def settle(self, reads: bool, writes: bool) -> None:
        installed = self.tensor._grad is self.gradient
        alone = (
            getrefcount(self.gradient) == _OURS - 1 + installed and getrefcount(self.buffer.array) == _OURS
        )
        if not (alone and self.gradient._array is self.buffer.array):
            self.buffer.renew(self.form.shape, self.form.dtype)
            self.gradient, installed = wrap(self.buffer.array), False
        if not installed:
            self.buffer.array[...] = self.tensor._grad.array if reads else 0
            self.tensor._grad = self.gradient


def port_type(place: Place) -> type[Port]:
    if isinstance(place.owner, Tensor) and place.attribute:
        return {"_array": ArrayPort, "_grad": GradientPort}.get(place.key, Port)
    return Port


def is_parameter(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and value.is_leaf


def has_graph(value: Any) -> bool:
    return type(value) is Tensor and value._node is not None and value._node.op is not None


def is_traced(value: Any) -> bool:
    return isinstance(value._array if isinstance(value, Tensor) else value, Traced)
