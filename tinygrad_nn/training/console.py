"""The person who waits for a run: a progress bar for them, and their Ctrl-C."""

from __future__ import annotations

import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, Self

#: A run that has taken this many seconds is long enough for a progress bar.
LONG = 1.0


class Progress:
    """A tqdm bar. With `wanted=None` it appears once the run proves long, in a terminal or a notebook."""

    def __init__(self, wanted: bool | None, total: int, unit: str) -> None:
        self.total, self.unit = total, unit
        self.bar: Any = None
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        delay = 0 if wanted else LONG if wanted is None and watched else float("inf")
        self.due = time.perf_counter() + delay
        self.latest: tuple[float, dict[str, list[float]]] = (0, {})

    def show(self, done: float, **losses: list[float]) -> None:
        """Report that `done` of the units are finished, and the last entry of each of the `losses`."""
        self.latest = done, losses
        if time.perf_counter() >= self.due:
            self._draw()

    def _draw(self) -> None:
        done, losses = self.latest
        if self.bar is None:
            with warnings.catch_warnings(action="ignore"):  # without ipywidgets it warns, then draws text
                from tqdm.auto import tqdm
            layout = "{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]"
            self.bar = tqdm(total=self.total, initial=done, bar_format=layout)
        self.bar.n = done
        self.bar.set_description(f"{self.unit} {int(done)}/{self.total}", refresh=False)
        self.bar.set_postfix({name: f"{values[-1]:.4g}" for name, values in losses.items() if values})
        self.due = time.perf_counter() + 0.1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *details: Any) -> None:
        if self.bar is not None:
            self._draw()
            if kind is None:  # a notebook paints a bar red if it closes short of its total
                self.bar.total = self.bar.n
            self.bar.close()


class Interrupts:
    """Holds Ctrl-C back during `shielded` calls, so that it never lands in the middle of an update.

    A second Ctrl-C gets through at once, in case the step itself hangs.
    """

    def __init__(self) -> None:
        self.handler: Any = None
        self.busy = self.pending = False

    def shielded(self, function: Callable[..., Any], *args: Any) -> Any:
        self.busy = True
        try:
            result = function(*args)
        finally:
            self.busy = False
        if self.pending:
            self.pending = False
            self.handler(signal.SIGINT, None)
        return result

    def _receive(self, number: int, frame: Any) -> None:
        if self.busy and not self.pending:
            self.pending = True
        else:
            self.handler(number, frame)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread() and callable(
            signal.getsignal(signal.SIGINT)
        ):
            self.handler = signal.signal(signal.SIGINT, self._receive)
        return self

    def __exit__(self, *details: Any) -> None:
        if self.handler is not None:
            signal.signal(signal.SIGINT, self.handler)
