"""One variant of a compiled function: a trace, the conditions for its use, and its machine code."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import leaves, map_nested
from tinygrad_nn.autograd.random import COUNTER
from tinygrad_nn.autograd.tensor import Tensor, wrap
from tinygrad_nn.compiler.ir import Program
from tinygrad_nn.compiler.lower import lower
from tinygrad_nn.compiler.pipeline import Executable
from tinygrad_nn.compiler.run import Buffer, Runner
from tinygrad_nn.compiler.trace import Constant, Symbol, Traced
from tinygrad_nn.staging.places import Place, all_of, holding, same
from tinygrad_nn.staging.ports import ArrayPort, Form, GradientPort, Port, has_graph, port_type
from tinygrad_nn.staging.recording import Link, Recording

#: Machine code by trace, so that a second model of the same shape compiles nothing.
_executables: OrderedDict[Any, Executable] = OrderedDict()
_executables_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child could never take a lock that another thread held at the fork
    os.register_at_fork(
        before=_executables_lock.acquire,
        after_in_parent=_executables_lock.release,
        after_in_child=_executables_lock.release,
    )
_MOST_EXECUTABLES = 256
#: Above this many bytes, pointing the machine code at another array is quicker than copying it.
_LARGE = 32 << 10


class _Result:
    def __init__(self, form: Form) -> None:
        self.form, self.buffer = form, Buffer.new(form.shape, form.dtype)
        self._is_small = self.buffer.array.nbytes <= _LARGE

    def take(self) -> Any:
        array = self.buffer.array
        if self._is_small:
            return self.form.read(array)
        self.buffer.renew(array.shape, array.dtype)
        return wrap(array) if self.form.kind is Tensor else array


class Variant:
    """`data` are the symbols of the arguments' data, and `values` what they were in the traced call."""

    def __init__(
        self,
        recording: Recording,
        data: Sequence[Symbol],
        values: Sequence[Any],
        result: Any,
        ports: MutableMapping[Any, Port],
        threads: bool,
    ) -> None:
        self.trace, self.reach, self._shared_ports = recording.trace, recording.reach, ports
        self._threads = threads
        self.runner: Runner | None = None
        #: Whether the function has made this trace twice.
        self.trusted = False
        self._is_settled = False
        self.links = set(recording.links)
        self._pins = [(k, values[k]) for k, symbol in enumerate(data) if symbol in self.trace.pinned]
        self._inputs = {symbol: Buffer.new(symbol.shape, symbol.dtype) for symbol in data}
        self.arguments = [buffer.array for buffer in self._inputs.values()]
        self._lent = [
            (k, buffer) for k, buffer in enumerate(self._inputs.values()) if buffer.array.nbytes > _LARGE
        ]
        self._outputs: list[Symbol | Constant] = []
        self._overwrites: dict[int, int] = {}
        self._output_buffers: list[Buffer] = []
        #: Each port, with whether the code reads it and whether it writes it.
        self._ports: list[tuple[Port, bool, bool]] = []
        self._after: list[Callable[[], None]] = []
        self._conditions = list(self.reach.conditions(free=recording.links))
        #: Whether a run leaves the state fit for another run, with no Python in between.
        self.repeatable = True
        written = {id(link) for link in recording.written()}
        for link in recording.links.values():
            self._connect(link, id(link) in written)
        for tensor in self.reach.frozen_or_thawed():
            self.repeatable = False
            self._after.append(functools.partial(setattr, tensor, "_node", tensor._node))
        self._template = map_nested(self._result, result)
        self.results = [leaf.buffer.array for leaf in leaves(self._template) if isinstance(leaf, _Result)]
        calls = tuple(call.key() for call in self.trace.calls)
        plain = tuple(repr(leaf) for leaf in leaves(self._template) if not isinstance(leaf, _Result))
        self.key = (tuple(self.trace.inputs), calls, tuple(self._outputs), *self._overwrites.items(), plain)
        self._holds = all_of(self._conditions)

    def _output(self, value: Any) -> int:
        array = value._array if isinstance(value, Tensor) else value
        self._outputs.append(self.trace.operand(array if isinstance(array, Traced) else np.asarray(array)))
        return len(self._outputs) - 1

    def _result(self, value: Any) -> Any:
        form = Form.of(value)
        if form is None or type(value) in (bool, int, float):
            if not isinstance(value, str | int | float | None):
                problem = (
                    f"it returns a {type(value).__name__}; return arrays, or lists, tuples and dicts of them"
                )
                self.trace.refuse(problem, self.reach.line_of(""))
            if isinstance(value, str) and re.search(r"\b\d", value):  # formatting leaves no trace
                problem = "it returns text with a number in it; return the number, and format it outside"
                self.trace.refuse(problem, self.reach.line_of(""))
            return value
        self._output(value)
        result = _Result(form)
        self._output_buffers.append(result.buffer)
        return result

    def _port(self, place: Place, form: Form) -> Port:
        """Variants of a function share their ports, so state is not copied when they take turns."""
        port = self._shared_ports.get((place.id, form))
        if port is None:
            port = self._shared_ports[place.id, form] = port_type(place)(place, form)
        return port

    def _connect(self, link: Link, writes: bool) -> None:
        place, reads = link.place, link.symbol is not None
        old, new = Form.of(link.given), Form.of(link.current)
        if place.owner is COUNTER.get():
            self._conditions.append(("{}() is {}", COUNTER.get, place.owner))
        if link.given is None or link.symbol in self.trace.pinned:
            self._conditions.append(holding(place, link.original))
            self.repeatable &= not writes or same(link.current, link.original)
        if type(link.given) is Tensor and not isinstance(place.owner, Tensor) and not link.may_have_graph:
            self._conditions.append(("not {}({}())", has_graph, place.get))
        if writes and link.current is None:
            self.repeatable &= not reads
            self._after.append(functools.partial(place.set, None))
            writes = False
        if reads:
            assert link.symbol is not None and old is not None
            port = self._port(place, old)
            self._inputs[link.symbol] = port.buffer
        if writes:
            assert new is not None
            port, output = self._port(place, new), self._output(link.current)
            if link.symbol is not None:
                self._overwrites[output] = self.trace.inputs.index(link.symbol)
            else:
                self._output_buffers.append(port.buffer)
            if not isinstance(port, ArrayPort | GradientPort):
                self._after.append(port.store)
        if reads or writes:
            self._ports.append((port, reads, writes))

    def program(self) -> Program:
        return lower(self.trace.inputs, self.trace.calls, self._outputs, self._overwrites)

    def was_compiled(self) -> bool:
        """Whether some function has been trusted with this very trace."""
        return self.key in _executables

    def _compile(self) -> Runner:
        with _executables_lock:
            executable = _executables.pop(self.key, None) or Executable(self.program())
            _executables[self.key] = executable
            if len(_executables) > _MOST_EXECUTABLES:
                _executables.popitem(last=False)
        buffers = [*[self._inputs[symbol] for symbol in self.trace.inputs], *self._output_buffers]
        self._settled = all_of(test for port, *use in self._ports for test in port.settled(*use))
        return Runner(executable, buffers, self._threads)

    def applies(self, values: Sequence[Any]) -> bool:
        """Whether the function would now make the same trace."""
        if not self._holds() or (self._pins and not all(same(values[k], value) for k, value in self._pins)):
            return False
        if self.runner is not None and self._settled():
            self._is_settled = True
            return True
        self._is_settled = False
        return all(port.fits() for port, reads, _ in self._ports if reads or isinstance(port, ArrayPort))

    def settle(self) -> Runner:
        """Compile if need be, and bring the state into the buffers. Call `applies` first."""
        if self.runner is None:
            self.runner = self._compile()
        if not self._is_settled:
            for port, reads, writes in self._ports:
                port.settle(reads, writes)
        return self.runner

    def store(self) -> None:
        """Bring out of the buffers the state that does not live in them."""
        for action in self._after:
            action()

    def run(self, values: Sequence[Any]) -> Any:
        runner = self.runner if self._is_settled and self.runner is not None else self.settle()
        if self._lent:
            return self._run_borrowing(runner, values)
        for array, value in zip(self.arguments, values):
            array[...] = value
        runner()
        if self._after:
            self.store()
        return self._read(self._template)

    def _run_borrowing(self, runner: Runner, values: Sequence[Any]) -> Any:
        """Large arguments are read where they lie, for the length of the call."""
        lent = {
            k: buffer for k, buffer in self._lent if values[k].flags.c_contiguous and values[k].flags.aligned
        }
        try:
            for k, (array, value) in enumerate(zip(self.arguments, values)):
                if k in lent and value.dtype == array.dtype:
                    lent[k].swap(value)
                else:
                    array[...] = value
            runner()
        finally:
            for k, buffer in lent.items():
                buffer.swap(self.arguments[k])
        self.store()
        return self._read(self._template)

    def _read(self, template: Any) -> Any:
        if type(template) is _Result:
            return template.take()
        if type(template) is list:
            return list(map(self._read, template))
        return map_nested(lambda leaf: leaf.take() if type(leaf) is _Result else leaf, template)


def first_difference(a: Variant, b: Variant) -> str | None:
    """The line at which two traces part."""
    return next((x.line for x, y in zip(a.trace.calls, b.trace.calls) if x.key() != y.key()), None)
