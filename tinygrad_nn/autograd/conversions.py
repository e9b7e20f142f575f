"""Turning a Tensor into an ndarray, a number, text or a copy, without losing a gradient unasked."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from tinygrad_nn.arrays import ArrayLike
from tinygrad_nn.autograd.modes import MODE


class Conversions(ArrayLike):
    """The part of `Tensor` that hands its values to Python."""

    __slots__ = ()

    def numpy(self: Any) -> np.ndarray:
        """The values as a read-only ndarray, uncopied. Later changes to the Tensor leave it as it is."""
        array = self.array
        if isinstance(array, ArrayLike):
            return array[...]  # type: ignore[return-value]
        view = np.asarray(array).view()
        view.flags.writeable = False
        return view

    def item(self: Any, *index: Any) -> Any:
        """The only element, or the one at `index`, as a Python number."""
        return self.array.item(*index)

    def tolist(self: Any) -> Any:
        return self.array.tolist()

    def _refuse_if_recorded(self: Any, action: str) -> None:
        if self.requires_grad and MODE.get().recording:
            raise TypeError(
                f"{action} would lose this Tensor's gradient. To keep it, use NumPy's functions (np.stack, "
                "np.exp, ...) on the Tensor; for the numbers alone, use .numpy(), .item() or .detach()"
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self._refuse_if_recorded("converting to an ndarray")
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __float__(self) -> float:
        self._refuse_if_recorded("converting to a float")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self: Any) -> int:
        return self.array.__index__()

    def __bool__(self: Any) -> bool:
        return bool(self.array)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self: Any) -> str:
        prefix, array = f"{type(self).__name__}(", self.array
        if isinstance(array, ArrayLike):
            parts = [repr(array)]
        else:
            parts = [np.array2string(np.asarray(array), separator=", ", prefix=prefix)]
        parts += [f"dtype={self.dtype}"] * (self.dtype not in (np.float64, np.int64, np.bool_))
        parts += ["requires_grad=True"] * self.requires_grad + [f"name={self.name!r}"] * bool(self.name)
        return f"{prefix}{', '.join(parts)})"

    def __getstate__(self: Any) -> tuple[Any, ...]:
        return self.array, self.requires_grad, self.name, self.grad

    def __copy__(self) -> Any:
        return copy.deepcopy(self)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        """A leaf's copy is a new leaf. A result's copy keeps the graph, as its `.copy()` does."""
        if not self.is_leaf:
            return self.copy()
        twin = object.__new__(type(self))
        twin.__setstate__((*self.__getstate__()[:-1], None if self.grad is None else self.grad.detach()))
        return twin
