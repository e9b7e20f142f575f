"""One traced run of a function on Tensors.

Whatever the run reads from outside becomes an input of the trace, and whatever it writes an output.
Writes to Tensors are held back until `commit`, so a run that fails changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn.arrays import leaves, map_nested
from tinygrad_nn.autograd.modes import switched
from tinygrad_nn.autograd.tensor import FUNCTIONS, Tensor, wrap
from tinygrad_nn.compiler.lower import has_rule
from tinygrad_nn.compiler.trace import Number, Symbol, Trace, Traced, concrete, user_line
from tinygrad_nn.staging.places import Place
from tinygrad_nn.staging.ports import Form, has_graph
from tinygrad_nn.staging.reach import Reach

_UNREAD: Any = object()


@dataclass
class Link:
    """A place outside, as the run sees it."""

    place: Place
    #: What the place really holds, what the run was given in its stead, and what the run has left there.
    original: Any
    given: Any = _UNREAD
    current: Any = _UNREAD
    symbol: Symbol | None = None
    #: The array in the Tensor that was given, to tell whether the run wrote into that Tensor.
    given_array: Any = None
    #: Whether the run has shown that a graph behind the place's Tensor would make no difference.
    may_have_graph: bool = False

    @property
    def is_written(self) -> bool:
        in_place = isinstance(self.given, Tensor) and self.given._array is not self.given_array
        return in_place or self.current is not self.given


class _Trace(Trace):
    """Also notes an error that a call raised, since what the code does on catching it depends on values."""

    error: tuple[str, str] | None = None

    def record(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        try:
            return super().record(function, args, kwargs)
        except (ValueError, IndexError, ArithmeticError) as error:
            self.error = type(error).__name__, user_line()
            raise


class Recording:
    """The engine's `Tracer`. `lifted` are Python places to be treated as inputs rather than as constants.

    `graphed` are the ids of the places where an earlier call left a Tensor with a graph.
    """

    def __init__(self, reach: Reach, lifted: Iterable[Place], graphed: Container[tuple[int, Any]]) -> None:
        self.reach, self._graphed = reach, graphed
        #: The ids of the places where this run has left a Tensor with a graph.
        self.graphed: set[tuple[int, Any]] = set()
        self._alarms: list[tuple[str, Tensor]] = []
        self.trace = _Trace(self._expand)
        self.links: dict[tuple[int, Any], Link] = {}
        self._lifted = [Link(place, place.get()) for place in lifted]
        self._born: dict[int, Tensor] = {}
        self._nodes: dict[int, tuple[Tensor, Any]] = {}
        self._expanding: set[Any] = set()

    def stand_in(self, value: Any) -> Any:
        """A new input of the trace that acts like this Tensor, array or number."""
        if not isinstance(value, Tensor):
            return self.trace.input(value)
        with switched(tracer=None):
            array = value.array
        return wrap(self.trace.input(array))

    def _give(self, link: Link) -> None:
        link.given = link.current = value = link.original
        if value is not None:
            link.given = link.current = self.stand_in(float(value) if link.place.is_varying else value)
            link.symbol, link.given_array = self.trace.inputs[-1], getattr(link.given, "_array", None)

    def _set_alarms(self) -> None:
        """Compiled state has no graph. Give it a short one, to see whether a gradient would have gone on."""
        for link in self._lifted:
            if type(link.given) is Tensor and (link.place.id in self._graphed or has_graph(link.original)):
                link.may_have_graph = True
                self._set_alarm(link.place.path, link.given)
        for key, (path, tensor, node) in self.reach.tensors.items():
            if node is None and (key, "_node") in self._graphed:
                self._set_alarm(path, tensor)

    def _set_alarm(self, path: str, tensor: Tensor) -> None:
        alarm = Tensor(np.zeros(tensor.shape, tensor.dtype), requires_grad=True)
        with switched(recording=True):
            self.write(tensor, "_node", (-alarm)._node)
        self._alarms.append((path, alarm))

    def _check_alarms(self) -> None:
        for path, alarm in self._alarms:
            if alarm._grad is not None:
                problem = f"a gradient goes back through {path} into the call before; keep its .detach()"
                self.trace.refuse(problem, self.reach.line_of(path))
        left = [(key, place.get()) for key, (place, _) in self.reach.places.items()]
        left += [((key, "_node"), tensor) for key, (tensor, _) in self._nodes.items()]
        self.graphed = {key for key, value in left if has_graph(value)}

    def run(self, function: Callable[[], Any]) -> Any:
        """Call the function. Its result comes back with the arrays that its Tensors hold at the end."""
        try:
            with switched(tracer=self):
                for link in self._lifted:
                    self.links[link.place.id] = link
                    self._give(link)
                    link.place.set(link.given)
                self._set_alarms()
                result = map_nested(lambda x: wrap(x.array) if isinstance(x, Tensor) else x, function())
                self._check_alarms()
        except Exception as error:
            if self.trace.failure is None or error is self.trace.failure:
                raise
            raise self.trace.failure from None
        finally:
            self.trace.close()
            for link in self._lifted:
                link.current = link.place.get()
                link.place.set(link.original)
            for tensor, node in self._nodes.values():
                tensor._node = node
        if self.trace.failure is not None:
            raise self.trace.failure
        if self.trace.error is not None:
            kind, line = self.trace.error
            self.trace.refuse(f"it catches a {kind} from a computed value; catch it outside", line)
        return result

    # The engine's side

    def adopt(self, tensor: Tensor) -> None:
        self._born[id(tensor)] = tensor
        if type(tensor._array) is Number:
            tensor._array = np.copy(tensor._array)

    def _link(self, tensor: Tensor, slot: str) -> Link:
        if (id(tensor), slot) not in self.links:
            self.reach.add_tensor(tensor.name or "a Tensor", tensor)
            place = Place(tensor, slot, tensor.name or "a Tensor", attribute=True)
            self.links[place.id] = Link(place, place.get())
        return self.links[id(tensor), slot]

    def read(self, tensor: Tensor, slot: str) -> Any:
        if id(tensor) in self._born:
            return getattr(tensor, slot)
        link = self._link(tensor, slot)
        if link.current is _UNREAD:
            self._give(link)
        return link.current

    def write(self, tensor: Tensor, slot: str, content: Any) -> None:
        if id(tensor) in self._born:
            setattr(tensor, slot, content)
        elif slot == "_node":
            self._nodes.setdefault(id(tensor), (tensor, tensor._node))
            tensor._node = content
        elif slot == "_array" and (content.shape, content.dtype) != (tensor.shape, tensor.dtype):
            self.trace.refuse("it changes the shape or dtype of a Tensor from outside")
        else:
            self._link(tensor, slot).current = content

    def _expand(self, function: Any, args: Any, kwargs: Any) -> Any:
        """The engine composes most of NumPy from a few primitives, so the compiler need know only those."""
        if has_rule(function) or function not in FUNCTIONS or function in self._expanding:
            return NotImplemented
        self._expanding.add(function)
        try:
            with switched(recording=False, tracer=self):
                args, kwargs = map_nested(lambda x: wrap(x) if type(x) is Traced else x, (args, kwargs))
                result = FUNCTIONS[function](*args, **kwargs)
                return map_nested(lambda x: x.array if isinstance(x, Tensor) else x, result)
        except TypeError:  # an argument that only NumPy's own version takes
            return NotImplemented
        finally:
            self._expanding.discard(function)

    # Afterwards

    def written(self) -> list[Link]:
        """The links that the run wrote. A view is not among them, since it follows its base."""
        return [
            link
            for link in self.links.values()
            if link.is_written
            and not (link.place.key == "_array" and getattr(link.place.owner, "_view", None))
        ]

    def commit(self, result: Any, changed_python: bool) -> Any:
        """Make the run's effects real, and return its result as plain values."""
        for tensor in self._born.values():
            tensor._array = concrete(tensor._array)
            tensor._view = None
            if not tensor.is_leaf:
                tensor._node = None
        for link in self.written():
            link.place.set(concrete(link.current))
        if changed_python:  # traced arrays may have been left anywhere
            for place, value in Reach(self.reach.roots).places.values():
                if any(
                    isinstance(x, Traced) for x in (leaves(value) if isinstance(value, tuple) else [value])
                ):
                    place.set(map_nested(concrete, value))
        return map_nested(_fresh, result)


def _fresh(value: Any) -> Any:
    form = Form.of(value)
    return value if form is None else form.read(np.asarray(concrete(getattr(value, "_array", value))))
