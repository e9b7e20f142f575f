"""What ops do right now. Modes live in context variables, so each thread has its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias


class Tracer(Protocol):
    """Stands between the Tensors and their contents while a function is being compiled."""

    def adopt(self, tensor: Any) -> None:
        """Note that this Tensor was made during the trace."""

    def read(self, tensor: Any, slot: str) -> Any:
        """Stand in for `getattr(tensor, slot)`."""

    def write(self, tensor: Any, slot: str, content: Any) -> None:
        """Stand in for `setattr(tensor, slot, content)`."""


@dataclass(frozen=True, slots=True)
class Mode:
    recording: bool = True
    tracer: Tracer | None = None
    #: Whether compiled functions must run as plain Python, because the caller needs to see each op.
    inline: bool = False
    #: What `detect_anomaly` shows each op and each gradient to.
    watcher: Any = None


#: A running call of a layer: its class, its name in its parent, and the call that it is inside.
Scope: TypeAlias = tuple[str, str | None, "Scope | None"]

MODE: ContextVar[Mode] = ContextVar("mode", default=Mode())  # noqa: B039 (it is frozen)
SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


@contextmanager
def switched(**changes: Any) -> Iterator[None]:
    """Change fields of the mode for the length of a block."""
    token = MODE.set(replace(MODE.get(), **changes))
    try:
        yield
    finally:
        MODE.reset(token)


def no_grad() -> Any:
    """Record nothing inside this block, or inside the function that `@no_grad()` decorates.

    >>> from tinygrad_nn import Tensor
    >>> with no_grad():
    ...     (Tensor(1.0, requires_grad=True) * 2).requires_grad
    False
    """
    return switched(recording=False)


def enable_grad() -> AbstractContextManager[None]:
    """Record again inside a `no_grad` block."""
    return switched(recording=True)
