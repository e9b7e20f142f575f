"""The LLVM module for a program: a function for each distinct nest, and `step`, which calls them in turn.

`i32 step(ptr table)` finds all that it needs in a table of addresses: first the fields of `Header`,
then the buffers. It returns 1, or 0 as soon as a call to NumPy has raised.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tinygrad_nn.compiler.fuse import Kernel
from tinygrad_nn.compiler.ir import dense_strides
from tinygrad_nn.compiler.llvm.loops import Loops, Panel
from tinygrad_nn.compiler.llvm.machine import Target
from tinygrad_nn.compiler.llvm.text import Function
from tinygrad_nn.compiler.llvm.tiling import Tiling, choose, sharing
from tinygrad_nn.compiler.memory import Address, Layout
from tinygrad_nn.compiler.nest import Instruction, Nest, nest_of

_KERNELS_IN_A_FUNCTION = 48
#: A kernel of more cycles than this may gain from threads even where smaller ones lose.
_LARGE = 100_000


class Header(enum.IntEnum):
    CALL_NUMPY = 0  # i32 (i64 kernel)
    SHARE = 1  # void (ptr task, ptr pointers, i64 tiles, i64 most_tasks, i64 threads)
    THREADS_FOR_LARGE = 2
    THREADS_FOR_SMALL = 3
    PANELS = 4  # one for each thread
    PANEL_BYTES = 5
    BUFFERS = 6


@dataclass(frozen=True)
class _Routine:
    name: str
    tiles: int = 1
    #: Into how many tasks for threads it is worth cutting.
    tasks: int = 1
    is_large: bool = False


class Module:
    def __init__(self, kernels: Sequence[Kernel], layout: Layout, target: Target) -> None:
        self.layout, self.target = layout, target
        self.panel_bytes = 0
        self.threaded = False
        self._declarations: set[str] = set()
        self._functions: list[str] = []
        self._routines: dict[tuple[Nest, bool], _Routine] = {}
        self._inline = len(kernels) <= _KERNELS_IN_A_FUNCTION
        self._attributes = f'nounwind "min-legal-vector-width"="{8 * target.vector_bytes}"'
        self._step(kernels)

    def __str__(self) -> str:
        return "\n".join([*sorted(self._declarations), "", *self._functions])

    def _routine(self, nest: Nest, may_share: bool = True) -> _Routine:
        if (nest, may_share) in self._routines:
            return self._routines[nest, may_share]
        tiling = choose(nest, self.target)
        panel = None if tiling.packed is None else self._panel(nest, tiling, nest.code[tiling.packed])
        axis, tiles, tasks = sharing(nest, tiling) if may_share else (0, 1, 1)
        routine = self._routines[nest, may_share] = _Routine(
            f"kernel{len(self._routines)}", tiles, tasks, tiling.cycles > _LARGE
        )
        f = Function(self._declarations)
        Loops(f, self.target, nest, tiling, panel, axis if tasks > 1 else None).write()
        parameters = [f"ptr noalias %p{k}" for k in range(nest.pointers)] + ["ptr %panel"]
        parameters += ["i64 %begin", "i64 %end"] * (tasks > 1)
        inlining = "alwaysinline" if self._inline and not f.loops and may_share else "noinline"
        self._functions.append(
            f.text(f"internal void @{routine.name}({', '.join(parameters)}) {inlining} {self._attributes}")
        )
        if tasks > 1:
            self._task(routine, nest.pointers)
        return routine

    def _panel(self, nest: Nest, tiling: Tiling, source: Instruction) -> Panel:
        """Packing is a copy like any other, so it is a nest of its own."""
        axis, inner = tiling.vector, nest.shape[nest.outer :]
        width = -(-tiling.tile[axis] // tiling.lanes) * tiling.lanes
        *steps, _ = strides = dense_strides((*inner, width))
        self.panel_bytes = max(
            self.panel_bytes, -(-math.prod(inner) * width * source.dtype.itemsize // 64) * 64
        )
        code = (
            Instruction("load", source.dtype, (), 0, (*source.strides[nest.outer :], source.strides[axis])),
            Instruction("store", source.dtype, (0,), 1, strides),
        )
        widths = {tiling.tile[axis], nest.shape[axis] % tiling.tile[axis]} - {0}
        fill = {
            n: self._routine(Nest((*inner, n), len(inner) + 1, code, 2), may_share=False).name for n in widths
        }
        return Panel((*[int(k == axis) for k in range(nest.outer)], *steps), fill)

    def _task(self, routine: _Routine, pointers: int) -> None:
        """The routine with the signature that the threads call."""
        self.threaded = True
        f = Function(self._declarations)
        *arguments, panels = (_entry(f, "%pointers", k) for k in range(pointers + 1))
        size = _entry(f, "%pointers", pointers + 1, "i64")
        panel = f.name(f"getelementptr i8, ptr {panels}, i64 {f.name(f'mul i64 %thread, {size}')}")
        f.do(f"call void @{routine.name}({_pointers([*arguments, panel])}, i64 %begin, i64 %end)")
        f.do("ret void")
        head = (
            f"internal void @{routine.name}.task(ptr %pointers, i64 %begin, i64 %end, i64 %thread) nounwind"
        )
        self._functions.append(f.text(head))

    def _step(self, kernels: Sequence[Kernel]) -> None:
        step = Function(self._declarations)
        for first in range(0, len(kernels), _KERNELS_IN_A_FUNCTION):
            f, buffers = Function(self._declarations), set[int]()
            for number, kernel in enumerate(kernels[first : first + _KERNELS_IN_A_FUNCTION], first):
                if kernel.is_call:
                    self._call_numpy(f, number, kernel, buffers)
                else:
                    self._call_routine(f, *nest_of(kernel, self.layout), buffers)
            f.do("ret i32 1")
            # NumPy reaches the buffers in its own way, so they can be promised to be apart only without it.
            calls = any(kernel.is_call for kernel in kernels[first : first + _KERNELS_IN_A_FUNCTION])
            parameters = ", ".join(
                ["ptr %table", *[f"ptr {'' if calls else 'noalias '}%b{k}" for k in sorted(buffers)]]
            )
            self._functions.append(
                f.text(f"internal i32 @part{first}({parameters}) noinline {self._attributes}")
            )
            arguments = [_entry(step, "%table", Header.BUFFERS + k) for k in sorted(buffers)]
            _return_unless(step, step.name(f"call i32 @part{first}({_pointers(['%table', *arguments])})"))
        step.do("ret i32 1")
        self._functions.append(step.text("i32 @step(ptr %table) nounwind"))

    def _pointer(self, f: Function, address: Address, buffers: set[int]) -> str:
        buffers.add(address.buffer)
        return f.name(f"getelementptr i8, ptr %b{address.buffer}, i64 {address.offset}")

    def _call_routine(self, f: Function, nest: Nest, addresses: list[Address], buffers: set[int]) -> None:
        routine = self._routine(nest)
        arguments = [
            *[self._pointer(f, address, buffers) for address in addresses],
            _entry(f, "%table", Header.PANELS),
        ]
        if routine.tasks == 1:
            f.do(f"call void @{routine.name}({_pointers(arguments)})")
            return
        packed = f.stack(8 * (len(arguments) + 1))
        for k, argument in enumerate([*arguments, _entry(f, "%table", Header.PANEL_BYTES)]):
            f.do(f"store ptr {argument}, ptr {f.name(f'getelementptr ptr, ptr {packed}, i64 {k}')}")
        share, threads = (
            _entry(f, "%table", Header.SHARE),
            _entry(
                f, "%table", Header.THREADS_FOR_LARGE if routine.is_large else Header.THREADS_FOR_SMALL, "i64"
            ),
        )
        counts = f"i64 {routine.tiles}, i64 {routine.tasks}, i64 {threads}"
        f.do(f"call void {share}(ptr @{routine.name}.task, ptr {packed}, {counts})")

    def _call_numpy(self, f: Function, number: int, kernel: Kernel, buffers: set[int]) -> None:
        node, needed = kernel.nodes[0], "true"
        if node.attr.unless:
            passed = node.operands[-1]
            if passed.scalar is not None:
                needed = "false" if passed.scalar else "true"
            else:
                buffer, offset = self.layout.addresses[passed.node]
                place = self._pointer(f, Address(buffer, offset + passed.offset), buffers)
                needed = f.name(f"icmp eq i8 {f.name(f'load i8, ptr {place}', reuse=False)}, 0")
        with f.when(needed):
            _return_unless(f, f.name(f"call i32 {_entry(f, '%table', Header.CALL_NUMPY)}(i64 {number})"))


def _entry(f: Function, table: str, index: int, kind: str = "ptr") -> str:
    return f.name(f"load {kind}, ptr {f.name(f'getelementptr ptr, ptr {table}, i64 {int(index)}')}")


def _pointers(names: Sequence[str]) -> str:
    return ", ".join(f"ptr {name}" for name in names)


def _return_unless(f: Function, status: str) -> None:
    with f.when(f.name(f"icmp ne i32 {status}, 1")):
        f.do("ret i32 0")
