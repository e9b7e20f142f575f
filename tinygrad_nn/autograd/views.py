"""NumPy's view semantics, on arrays that never change.

In NumPy `row = x[0]` shares memory with `x`, so a write to either shows in both. Here a write puts
a new array in one Tensor. So a view remembers how it was cut: it is cut again when its base has changed,
and a write to it becomes a write to those elements of the base.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.arrays import Array, index_set
from tinygrad_nn.autograd.modes import MODE, switched

#: The latest cut, its options, and the cuts before it.
_Cuts: TypeAlias = tuple[Callable[..., Array], dict[str, Any], "_Cuts | None"]


class View:
    """The link from a Tensor to the Tensor whose elements it shows."""

    __slots__ = ("base", "cuts", "detached", "recording", "seen")
    base: Any
    cuts: _Cuts
    detached: bool
    recording: bool

    def __init__(
        self, source: Any, cut: Callable[..., Array], options: dict[str, Any], recording: bool
    ) -> None:
        earlier = source._view
        self.base = source if earlier is None else earlier.base
        self.cuts = (cut, options, earlier and earlier.cuts)
        self.recording = recording and (earlier is None or earlier.recording)
        self.detached = earlier is not None and earlier.detached
        self.seen = self.base.array

    def _cut(self, array: Array) -> Array:
        cuts = []
        link: _Cuts | None = self.cuts
        while link is not None:
            cut, options, link = link
            cuts.append((cut, options))
        for cut, options in reversed(cuts):
            array = cut(array, **options)
        return array

    def refresh(self, tensor: Any) -> None:
        """Cut `tensor` again if its base has been written since."""
        array = self.base.array
        if array is not self.seen:
            self.seen = array
            with switched(recording=self.recording):
                tensor._become(self._cut(self.base))

    def write(self, values: Array) -> None:
        base = self.base
        if not self.recording and not self.detached and MODE.get().recording:
            if not base.is_leaf or (base.requires_grad and values.requires_grad):
                raise RuntimeError(
                    "this view was cut inside no_grad(), so a write to it cannot be recorded: "
                    "cut it again, or write inside no_grad() too"
                )
            self.recording = not base.requires_grad
        places = self._cut(np.arange(base.size).reshape(base.shape))
        if isinstance(places, np.ndarray) and not places.flags.writeable:
            raise ValueError(
                "a broadcast or windowed view is read-only, as in NumPy; write to a .copy() of it"
            )
        with switched(recording=self.recording and MODE.get().recording):
            base.assign(index_set(base.reshape(-1), places, values).reshape(base.shape))


class Whole(View):
    """`tensor.data`: all of a Tensor, outside the graph."""

    __slots__ = ()

    def __init__(self, source: Any) -> None:
        super().__init__(source, lambda x: x[...], {}, recording=False)
        self.detached = True

    def write(self, values: Array) -> None:
        if self.cuts[-1] is None:
            self.base.data = values
        else:
            super().write(values)
