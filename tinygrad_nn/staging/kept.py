"""Keeping compiled functions on the object whose state they work on, for the next time they are wanted."""

from __future__ import annotations

import operator
import threading
import weakref
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.staging.jit import Jit

#: A kept function refers back to its owner, which then waits for the garbage collector. The collector counts
#: objects and not bytes, so only the latest few owners of large weights keep any functions.
_LARGE, _MOST_OWNERS = 256 << 10, 4
_owners: deque[weakref.ref[Kept]] = deque()
_owners_lock = threading.Lock()


def _identical(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))


class Kept:
    """Compiled functions by purpose. They are not copied or pickled with their owner."""

    __reaches__ = ()

    def __init__(self) -> None:
        self._functions: dict[Any, tuple[Sequence[Any], Jit]] = {}
        self._latest_parts: dict[Any, Sequence[Any]] = {}
        #: How much work of each kind has been done so far, to tell when compiling would have paid.
        self.work: Counter[Any] = Counter()

    def add_work(self, purpose: Any, parts: Sequence[Any], kind: Any, amount: int) -> int:
        """This much work, or more if the same kind has been asked of the very same parts again and again.

        Only repeats add up. A copy, which cannot tell whether its first request is one, then counts alike.
        """
        repeat = (purpose, kind) in self.work and _identical(self._latest_parts.get(purpose, parts), parts)
        self._latest_parts[purpose] = parts
        self.work[purpose, kind] = self.work[purpose, kind] + amount if repeat else 0
        return max(amount, self.work[purpose, kind])

    def find(self, purpose: Any, parts: Sequence[Any]) -> Jit | None:
        """The function kept for this purpose, if it was made of the very same parts."""
        old, function = self._functions.get(purpose, ((), None))
        return function if _identical(old, parts) else None

    def keep(self, purpose: Any, parts: Sequence[Any], function: Jit) -> Jit:
        if sum(part.size * part.dtype.itemsize for part in parts if isinstance(part, Tensor)) > _LARGE:
            with _owners_lock:
                if weakref.ref(self) not in _owners:
                    _owners.append(weakref.ref(self))
                if len(_owners) > _MOST_OWNERS and (oldest := _owners.popleft()()) is not None:
                    oldest._functions.clear()
        self._functions[purpose] = parts, function
        return function

    def drop(self, purpose: Any) -> None:
        self._functions.pop(purpose, None)

    def __reduce__(self) -> tuple[Any, ...]:
        # The counts go along, so that a copy compiles, and rounds, when the original does.
        return Kept, (), {"work": self.work.copy()}
