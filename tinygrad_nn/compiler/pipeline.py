"""The passes in order, from a lowered program to machine code."""

from __future__ import annotations

from tinygrad_nn.compiler.fuse import Kernel, fuse
from tinygrad_nn.compiler.ir import Program, describe
from tinygrad_nn.compiler.llvm import machine
from tinygrad_nn.compiler.llvm.module import Module
from tinygrad_nn.compiler.memory import Layout, plan
from tinygrad_nn.compiler.simplify import simplify


def translate(program: Program, target: machine.Target) -> tuple[list[Kernel], Layout, Module]:
    simplify(program)
    kernels = fuse(program)
    layout = plan(program, kernels)
    return kernels, layout, Module(kernels, layout, target)


class Executable:
    """A program as machine code. It holds no data, so any number of `Runner`s can share it."""

    def __init__(self, program: Program, target: machine.Target | None = None) -> None:
        target = target or machine.host()
        kernels, self.layout, module = translate(program, target)
        self.panel_bytes, self.threaded = module.panel_bytes, module.threaded
        self.calls = {number: kernel for number, kernel in enumerate(kernels) if kernel.is_call}
        self._library = machine.load(str(module), target, "step")
        self.address: int = self._library["step"]


def stages(program: Program) -> dict[str, str]:
    """The program as text after simplifying, after fusing and placing in memory, and as LLVM IR."""
    kernels, layout, module = translate(program, machine.host())
    names, lines = program.names(), []
    places = {0: "arena", **{1 + k: names[node] for k, node in enumerate(program.inputs)}}
    places = {buffer: f"out{k}" for k, buffer in enumerate(layout.outputs)} | places
    for kernel in kernels:
        lines.append("numpy:" if kernel.is_call else f"loop {kernel.shape}:")
        for node in kernel.nodes:
            buffer, offset = layout.addresses[node] if node in kernel.stored else (None, 0)
            stored = "" if buffer is None else f"  -> {places[buffer]}" + f" + {offset}" * (buffer == 0)
            lines.append(f"  {describe(node, names)}{stored}")
    return {"program": str(program), "kernels": "\n".join(lines), "llvm": str(module)}
