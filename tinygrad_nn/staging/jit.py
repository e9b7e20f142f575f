"""`jit`: when to trace a function, when to trust the trace, and when to run its machine code."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
import threading
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import leaves
from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.compiler.pipeline import stages
from tinygrad_nn.staging.arguments import objects, replaced, signature
from tinygrad_nn.staging.places import Place
from tinygrad_nn.staging.ports import Form, Port, is_parameter, is_traced
from tinygrad_nn.staging.reach import Reach
from tinygrad_nn.staging.recording import Recording
from tinygrad_nn.staging.variant import Variant, first_difference

_MOST_SIGNATURES = 64
_MOST_VARIANTS = 8
#: Making state on the first call is normal. A function that changes Python state this often always will.
_MOST_CHANGES = 4
_KEYWORDS = object()  # in a signature, where the positional arguments end


@functools.cache
def has_compiler() -> bool:
    """llvmlite has no wheel for some platforms, where everything runs eagerly."""
    return importlib.util.find_spec("llvmlite") is not None


class _Retrace(Exception):
    """The trace showed that something must be treated as state, so it is void."""


class Jit:
    """A function that is traced on its first calls, and then runs as machine code. See `jit`."""

    #: All that another compiled function reaches through this one.
    __reaches__ = ("__wrapped__",)
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], threads: bool = True) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, got {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        #: Whether the latest call ran as machine code.
        self.compiled = False
        self._threads = threads
        self._variants: dict[Any, list[Variant]] = {}
        self._latest: tuple[Any, list[Variant]] = None, []
        self._ports: weakref.WeakValueDictionary[Any, Port] = weakref.WeakValueDictionary()
        self._lifted: dict[tuple[int, Any], Place] = {}
        self._changed_tensors: dict[int, weakref.ref[Tensor]] = {}
        self._graphed: set[tuple[int, Any]] = set()
        self._changes = 0
        self.lock = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mode = MODE.get()
        if mode.tracer is not None or mode.inline or not has_compiler():
            return self.__wrapped__(*args, **kwargs)
        with self.lock:
            while True:
                key, values, variant = self.find(args, kwargs)
                if variant is not None and variant.trusted:
                    self.compiled = True
                    return variant.run(values)
                if self.compiled:  # changes count only while they come on every call
                    self.compiled, self._changes = False, 0
                try:
                    return self._trace(args, kwargs, key, values, variant, commit=True)
                except _Retrace:
                    continue

    def find(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, list[Any], Variant | None]:
        """The call's signature, its data, and the variant that is valid for it now, if there is one."""
        values: list[Any] = []
        parts: list[Any] = [MODE.get().recording]
        for x in (*args, _KEYWORDS, kwargs) if kwargs else args:
            if type(x) is np.ndarray:  # `signature`, written out for the usual case
                values.append(x)
                parts.append((x.shape, x.dtype))
            else:
                parts.append(signature(x, values, self._changed_tensors))
        key = tuple(parts)
        if key != self._latest[0]:  # comparing is quicker than hashing
            self._latest = key, self._variants.get(key, [])
        for variant in self._latest[1]:
            if variant.applies(values):
                return key, values, variant
        return key, values, None

    def prepare(self, *args: Any) -> Variant | None:
        """The variant for this call, without making the call. None means that a real call must come first."""
        with self.lock:
            while True:
                key, values, variant = self.find(args, {})
                if variant is not None and variant.trusted:
                    return variant
                with contextlib.suppress(_Retrace):
                    if not self._trace(args, {}, key, values, variant, commit=False):
                        return None

    def stages(self, *args: Any) -> dict[str, str]:
        """What the compiler makes of this call: "trace", "program", "kernels" and "llvm". Nothing is run."""
        variant = self.prepare(*args)
        if variant is None:
            raise RuntimeError("this function makes state on its first call, so call it once first")
        return {"trace": "\n".join(map(str, variant.trace.calls)), **stages(variant.program())}

    def _trace(
        self,
        args: Any,
        kwargs: dict[str, Any],
        key: Any,
        values: list[Any],
        expected: Variant | None,
        commit: bool,
    ) -> Any:
        """Trace a call. With `commit` its result, else whether it left Python's state as it was."""
        name = getattr(self.__wrapped__, "__name__", "function")
        reach = Reach([(name, self.__wrapped__), *[("an argument", thing) for thing in objects(key)]])
        recording = Recording(reach, self._places_to_lift(key, reach, expected), self._graphed)
        for path in reach.used_iterators():  # beforehand, since an iterator cannot be put back
            recording.trace.refuse(f"it may advance {path}; pass the item in", reach.line_of(path))
        stand_ins: list[tuple[Any, Any, Any]] = []

        def stand_in(value: Any) -> Any:
            given = recording.stand_in(value)
            stand_ins.append((value, given, given._array if isinstance(given, Tensor) else given))
            return given

        def call() -> Any:
            given = replaced((args, kwargs), self._changed_tensors, stand_in)
            before = leaves(given)
            result = self.__wrapped__(*given[0], **given[1])
            if [*map(id, leaves(given))] != [*map(id, before)]:
                recording.trace.refuse("it changes a list or dict that is its argument", reach.line_of(""))
            return result

        try:
            result = recording.run(call)
            self._check_arguments(recording, stand_ins)
            unchecked = recording.graphed - self._graphed
            self._graphed |= unchecked
            changes = self._python_changes(recording, commit)
            if not changes:
                if unchecked:
                    raise _Retrace
                data = [array.symbol for _, _, array in stand_ins]
                self._keep(
                    key, Variant(recording, data, values, result, self._ports, self._threads), expected
                )
        except BaseException:
            reach.restore()
            raise
        if commit:
            return recording.commit(result, changes)
        reach.restore()
        return not changes

    def _places_to_lift(self, key: Any, reach: Reach, expected: Variant | None) -> list[Place]:
        """Floats that have changed between calls become inputs, as do learning rates from the start."""
        if expected is None and self._variants.get(key):
            for place, old in self._variants[key][0].reach.changed_places():
                if type(old) is float and type(place.get()) is float:
                    self._lifted[place.id] = place
        return [
            place
            for place, value in reach.places.values()
            if (place.id in self._lifted and Form.of(value) and not is_parameter(value))
            or (place.is_varying and isinstance(value, int | float))
        ]

    def _check_arguments(self, recording: Recording, stand_ins: list[tuple[Any, Any, Any]]) -> None:
        """A Tensor that the function changes, as an argument or by another name, is state and not data."""
        written = {
            id(link.place.owner): link.place.owner
            for link in recording.written()
            if isinstance(link.place.owner, Tensor) and link.place.key == "_array"
        }
        changed = [
            value
            for value, given, array in stand_ins
            if isinstance(value, Tensor)
            and (
                id(value if value._view is None else value._view.base) in written
                or given._array is not array
                or given._grad is not None
                or given.requires_grad
            )
        ]
        for tensor in (*written.values(), *changed):
            forget = functools.partial(self._changed_tensors.pop, id(tensor))
            self._changed_tensors[id(tensor)] = weakref.ref(tensor, forget)
        if changed:
            raise _Retrace

    def _python_changes(self, recording: Recording, commit: bool) -> bool:
        """Whether the run changed Python's state in a way that machine code would not repeat."""
        reach, trace = recording.reach, recording.trace
        for path in reach.used_generators():
            problem = "it draws random numbers from NumPy or Python; use tinygrad_nn.random, or pass them in"
            trace.refuse(problem, reach.line_of(path))
        paths = reach.other_changes()
        for link in recording.written():
            if link.symbol in trace.pinned and is_traced(link.current):
                trace.refuse(
                    f"it acts in Python on {link.place.path}, which changes", trace.pinned[link.symbol]
                )
            if not isinstance(link.place.owner, Tensor) and Form.of(link.current) != Form.of(link.given):
                paths.append(link.place.path)
        # A number or an array that the function replaces with one like it is state, to be carried along.
        changed = reach.changed_places()
        carried = [place for place, old in changed if Form.of(place.get()) and place.id not in self._lifted]
        self._lifted.update({place.id: place for place in carried})
        alike = all(Form.of(old) and Form.of(old) == Form.of(place.get()) for place, old in changed)
        if carried and alike and not paths and not commit:
            raise _Retrace
        paths += [place.path for place, _ in changed]
        self._changes = self._changes + 1 if paths else 0
        if self._changes > _MOST_CHANGES:
            path = paths[0].removesuffix(".__dict__")
            problem = (
                f"it changes {path} on every call; return the value, keep it in a Tensor, "
                "or keep one list and replace its items"
            )
            trace.refuse(problem, reach.line_of(paths[0]))
        return bool(paths)

    def _keep(self, key: Any, variant: Variant, expected: Variant | None) -> None:
        """Trust a trace once it has come out the same twice."""
        variants = self._variants.pop(key, [])
        self._variants[key], self._latest = variants, (key, variants)
        if expected is not None and expected.key != variant.key and expected.links == variant.links:
            variant.trace.refuse(
                "it does something else on each call, as if it read a clock, a file or random numbers",
                first_difference(expected, variant) or variant.reach.line_of(""),
            )
        variant.trusted = variant.was_compiled() or any(other.key == variant.key for other in variants)
        variants[:] = [variant, *[other for other in variants if other is not expected]][:_MOST_VARIANTS]
        if len(self._variants) > _MOST_SIGNATURES:
            for old in self._variants.pop(next(iter(self._variants))):
                # A place holds its owner, such as a model that was an argument.
                for gone in old.links - variant.links:
                    self._lifted.pop(gone, None)
                    self._graphed.discard(gone)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Machine code is not saved. A decorated function is found by its name, as any function is."""
        name = getattr(self, "__qualname__", "")
        return (
            name
            if getattr(sys.modules.get(self.__module__), name, None) is self
            else (Jit, (self.__wrapped__,))
        )


def jit(function: Callable[..., Any]) -> Jit:
    """Compile a function, with its effects on parameters, gradients and optimisers.

    The first two or three calls run in Python and are traced; later ones run as machine code. The function
    is traced again whenever a shape or a Python value that it reads has changed. Its results are fresh and
    have no graph. What cannot be compiled, such as an `if` on a computed value, raises `TraceError`.

    >>> import numpy as np
    >>> norm = jit(lambda x: np.sqrt((x * x).sum()))
    >>> [float(norm(np.array([3.0, 4.0]) * k)) for k in (1, 2, 3)], norm.compiled
    ([5.0, 10.0, 15.0], True)
    """
    return Jit(function)
