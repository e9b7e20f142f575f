"""Checking derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.arrays import as_array, leaves
from tinygrad_nn.autograd.modes import no_grad, switched
from tinygrad_nn.autograd.results import rebuilt
from tinygrad_nn.autograd.tape import Tape
from tinygrad_nn.autograd.tensor import Tensor, as_tensor

#: A function from arrays or Tensors to a list of them.
_Flat: TypeAlias = Callable[..., list[Any]]


class GradientError(AssertionError):
    """A derivative disagrees with finite differences."""


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    order: int = 1,
    grad: Callable[..., Any] | None = None,
    rtol: float = 1e-5,
    atol: float = 1e-8,
) -> bool:
    """Compare the derivatives of `f(*inputs)`, up to `order`, with (f(x + h) − f(x − h)) / 2h.

    Returns True, or raises a `GradientError` that names the input, the element and both values. It checks
    each floating-point input, and each tracked Tensor that `f` uses besides, such as a model's weights.
    All of them are taken as float64, and are as before afterwards. Each element costs two calls of `f`.

    `grad` is a hand-written gradient to check in place of ours. It takes the inputs, and returns the
    gradient of the sum of `f` for the first input, or a tuple for the first few. Both then get ndarrays.

    >>> gradcheck(lambda x: np.tanh(x) * x[0], [0.5, 2.0], order=2)
    True
    >>> gradcheck(np.sin, [0.5], grad=np.sin)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    tinygrad_nn.autograd.gradcheck.GradientError: ... input 0[0] is 0.47942554, but ... give 0.87758256
    """
    if order < 1:
        raise ValueError(f"order must be at least 1, got {order}")
    arguments = _Arguments(f, inputs, by_hand=grad is not None)
    with no_grad(), arguments.outside_in_float64():
        function, point, names = arguments.flattened(f), arguments.point, arguments.names
        generator = np.random.default_rng(0)
        for level in range(1, order + 1):
            by_hand = arguments.flattened(grad) if grad is not None and level == 1 else None
            check = _Check(function, point, names, level, rtol, atol, by_hand)
            # Uneven weights, so that errors cannot cancel, and a rule cannot get away with ignoring `grad`.
            weights = [
                np.ones(y.shape) if by_hand else generator.uniform(0.5, 1.5, y.shape) for y in check.outputs
            ]
            check.run(weights)
            if by_hand:
                function = by_hand
            else:
                function = _gradient_function(function, len(point))
                point, names = [*point, *weights], [*names, *["the output's gradient"] * len(weights)]
    return True


def _gradient_function(function: _Flat, count: int) -> _Flat:
    """From the inputs of `function` and a gradient for each output, to the gradient of each input."""
    return lambda *values: Tape(function, values[:count]).pull(values[count:])


class _Arguments:
    """Everything to differentiate by: the floating-point inputs, then the tracked Tensors from outside."""

    def __init__(self, f: Callable[..., Any], inputs: Sequence[Any], by_hand: bool) -> None:
        with no_grad():
            self.inputs = [_with_arrays(x) for x in inputs]
        self.given = leaves(self.inputs)
        labels = [label for k, x in enumerate(self.inputs) for label in _labels(f"input {k}", x)]
        kinds = [
            x.dtype.kind if isinstance(x, np.ndarray | np.generic | Tensor) else type(x) for x in self.given
        ]
        floats = [k for k, kind in enumerate(kinds) if kind in ("f", float)]
        whole = [k for k, kind in enumerate(kinds) if kind in ("i", "u", int)]
        spy = _Spy()
        with no_grad():
            trial = [as_array(x) if k in (floats or whole) else x for k, x in enumerate(self.given)]
        with spy.watching():
            for k in () if by_hand else floats or whole:
                trial[k] = Tensor(trial[k])
            f(*rebuilt(self.inputs, trial))
        self.outside = list(spy.before.values())
        self.weights = [] if by_hand else [x for x, _, node in self.outside if node and x.is_leaf]
        # Beside other things to differentiate by, whole numbers are labels, indices or counts.
        self.places = floats if floats or self.weights else whole
        if not self.places and not self.weights:
            raise ValueError("gradcheck got nothing to differentiate by: no numbers, and no tracked Tensors")
        with no_grad():
            self.point = [
                as_array(x, np.float64) for x in [self.given[k] for k in self.places] + self.weights
            ]
        self.names = [_named(self.given[k], labels[k]) for k in self.places]
        paths = {id(x): path for path, x in f.named_parameters()} if hasattr(f, "named_parameters") else {}
        self.names += [
            f'"{paths.get(id(x), x.name)}"' if x.name else "an outside Tensor" for x in self.weights
        ]

    @contextmanager
    def outside_in_float64(self) -> Iterator[None]:
        self.wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for _, x, _ in self.outside]
        try:
            yield
        finally:
            _restore(self.outside)

    def flattened(self, f: Callable[..., Any]) -> _Flat:
        def flat(*values: Any) -> list[Any]:
            # Each call starts from the same state, so dropout draws the same mask every time.
            _restore([(x, wide, node) for (x, _, node), wide in zip(self.outside, self.wide)])
            _restore([(x, v.array, v._node) for x, v in zip(self.weights, values[len(self.places) :])])
            given = list(self.given)
            for k, value in zip(self.places, values):
                given[k] = value
            result = f(*rebuilt(self.inputs, given))
            return [as_tensor(y).copy() for y in leaves(_with_arrays(result))]

        return flat


def _with_arrays(x: Any) -> Any:
    """An input in which lists of plain numbers and tables have become ndarrays."""
    if isinstance(x, dict):
        return {key: _with_arrays(item) for key, item in x.items()}
    if isinstance(x, list) and x and all(isinstance(item, int | float) for item in leaves(x)):
        return as_array(x)
    if isinstance(x, list | tuple):
        return getattr(x, "_make", type(x))(map(_with_arrays, x))
    return as_array(x) if hasattr(x, "__array__") and not isinstance(x, Tensor | np.generic | type) else x


def _labels(label: str, nest: Any) -> list[str]:
    if not isinstance(nest, list | tuple | dict):
        return [label]
    items = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return [found for key, item in items for found in _labels(f"{label}[{key!r}]", item)]


def _named(x: Any, label: str) -> str:
    return f'{label} "{x.name}"' if isinstance(x, Tensor) and x.name else label


def _restore(contents: Sequence[tuple[Tensor, Any, Any]]) -> None:
    for tensor, array, node in contents:
        tensor._array, tensor._node = array, node


class _Spy:
    """Finds the Tensors that a function uses but did not make, through the hooks that the compiler uses."""

    def __init__(self) -> None:
        self.made: set[int] = set()
        self.before: dict[int, tuple[Tensor, Any, Any]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            with switched(tracer=self, inline=True):
                yield
        finally:
            _restore(list(self.before.values()))

    def adopt(self, tensor: Any) -> None:
        self.made.add(id(tensor))

    def read(self, tensor: Any, slot: str) -> Any:
        if id(tensor) not in self.made and tensor._view is None:
            self.before.setdefault(id(tensor), (tensor, tensor._array, tensor._node))
        return getattr(tensor, slot)

    def write(self, tensor: Any, slot: str, content: Any) -> None:
        self.read(tensor, slot)
        setattr(tensor, slot, content)


@dataclass
class _Check:
    """The first derivatives of one function at one point."""

    function: _Flat
    point: Sequence[np.ndarray]
    names: Sequence[str]
    level: int
    rtol: float
    atol: float
    by_hand: _Flat | None

    def __post_init__(self) -> None:
        self.outputs = self._values(self.point)

    def _values(self, point: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self.by_hand:
            outputs = self.function(*[x.copy() for x in point])
        else:
            outputs = Tape(self.function, point).outputs
        if any(y.dtype.kind == "f" and y.dtype.itemsize < 8 for y in outputs):
            raise ValueError(
                "gradcheck needs float64 throughout, but the function converts its result to less"
            )
        return [y.numpy().astype(np.float64) for y in outputs]

    def _gradients(self, tape: Tape, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(gradient) for gradient in tape.pull(weights)]

    def run(self, weights: Sequence[np.ndarray]) -> None:
        if self.by_hand:
            gradients = [y.numpy() for y in self.by_hand(*[x.copy() for x in self.point])]
            if not 0 < len(gradients) <= len(self.point):
                raise GradientError(f"grad returned {len(gradients)} gradients for {len(self.point)} inputs")
        else:
            gradients = self._gradients(Tape(self.function, self.point), weights)
        for position, (x, gradient) in enumerate(zip(self.point, gradients)):
            if gradient.shape != x.shape:
                raise GradientError(
                    f"{self.names[position]} has shape {x.shape}, and its gradient {gradient.shape}"
                )
            for element in np.ndindex(x.shape):
                size = abs(float(x[element]))
                # The usual step first. Others suit a tiny input, a noisy function, or one that bends sharply.
                steps = [1e-6 * max(size, 1), 1e-4 * max(size, 1), 1e-6 * size or 1e-9, 1e-8]
                if not any(self._agrees(gradient[element], position, element, h, weights) for h in steps):
                    raise GradientError(self._report(gradient[element], position, element, steps[0], weights))

    def _slopes(self, position: int, element: tuple[int, ...], step: float) -> list[np.ndarray]:
        sides = []
        with np.errstate(all="ignore"):
            for shift in (step, -step):
                moved = self.point[position].copy()
                moved[element] += shift
                sides.append(self._values([moved if k == position else x for k, x in enumerate(self.point)]))
            return [np.where(a == b, 0, a - b) / (2 * step) for a, b in zip(*sides)]

    def _close(self, ours: Any, numeric: Any) -> bool:
        return bool(abs(ours - numeric) <= self.atol + self.rtol * abs(numeric) < np.inf)

    def _agrees(
        self, ours: float, position: int, element: tuple[int, ...], step: float, weights: Any
    ) -> bool:
        slopes = self._slopes(position, element, step)
        return self._close(float(ours), sum(float(np.vdot(w, slope)) for w, slope in zip(weights, slopes)))

    def _report(self, ours: float, position: int, element: tuple[int, ...], step: float, weights: Any) -> str:
        """Name the one output element that is wrong, if there is one; else speak of the weighted sum."""
        slopes = self._slopes(position, element, step)
        numeric = sum(float(np.vdot(w, slope)) for w, slope in zip(weights, slopes))
        subject = (
            "the output" if self.by_hand else "a weighted sum of the output (does each rule use its `grad`?)"
        )
        if not self.by_hand:
            tape = Tape(self.function, self.point)
            for k, place in [(k, place) for k, y in enumerate(self.outputs) for place in np.ndindex(y.shape)]:
                seeds = [np.zeros(y.shape) for y in self.outputs]
                seeds[k][place] = 1
                one = float(np.asarray(tape.pull(seeds, selects=True)[position])[element])
                if not self._close(one, float(slopes[k][place])):
                    ours, numeric = one, float(slopes[k][place])
                    whole = "the output" if len(self.outputs) == 1 else f"output {k}"
                    subject = (whole if self.level == 1 else f"the gradient of {self.names[k]}") + _at(place)
                    break
        level = "" if self.level == 1 else f"at order {self.level}, "
        return (
            f"{level}the derivative of {subject} with respect to "
            f"{self.names[position]}{_at(element)} is {ours:.8g}, but finite differences give {numeric:.8g}"
        )


def _at(element: tuple[int, ...]) -> str:
    return str(list(element)) if element else ""
