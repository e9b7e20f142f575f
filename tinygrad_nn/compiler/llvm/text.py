"""Writing LLVM IR as text: typed values, and functions that compute nothing twice."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)


def type_name(dtype: np.dtype, lanes: int = 1) -> str:
    if dtype.kind == "f":
        element = "float" if dtype.itemsize == 4 else "double"
    else:
        element = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


def literal(number: Any, dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", dtype.type(number)).hex()
    return str(bool(number)).lower() if dtype.kind == "b" else str(int(number))


def vector_of(dtype: np.dtype, numbers: Sequence[Any]) -> str:
    element = type_name(dtype)
    items = ", ".join(f"{element} {'poison' if n is None else literal(n, dtype)}" for n in numbers)
    return f"<{len(numbers)} x {element}> <{items}>"


@dataclass(slots=True)
class Value:
    """A scalar, or a vector of `lanes` elements. `known` is each element's value if it is a constant."""

    name: str
    dtype: np.dtype
    lanes: int = 1
    known: Any = None

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def constant(number: Any, dtype: np.dtype, lanes: int = 1) -> Value:
    text = literal(number, dtype)
    return Value(text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes, number)


class Function:
    """The body of one function. The declarations that it needs go into its module's set."""

    def __init__(self, declarations: set[str]) -> None:
        self.declarations = declarations
        self.lines: list[str] = []
        self.loops = 0
        self._block = "entry"
        self._allocas: list[str] = []
        self._computed: dict[str, str] = {}

    def text(self, head: str) -> str:
        return "\n  ".join([f"define {head} {{\nentry:", *self._allocas, *self.lines]) + "\n}\n"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def name(self, expression: str, reuse: bool = True) -> str:
        """The name of the expression's result. One that is known at this point is not computed again."""
        name = self._computed.get(expression) if reuse else None
        if name is None:
            name = self._computed[expression] = f"%v{len(self.lines)}"
            self.lines.append(f"{name} = {expression}")
        return name

    def value(self, expression: str, dtype: np.dtype, lanes: int = 1, reuse: bool = True) -> Value:
        return Value(self.name(expression, reuse), dtype, lanes)

    def stack(self, size: int) -> str:
        self._allocas.append(f"%stack{len(self._allocas)} = alloca [{size} x i8], align 64")
        return f"%stack{len(self._allocas) - 1}"

    def call(self, function: str, result: str, *arguments: Any, reuse: bool = True) -> str:
        """Call an intrinsic or the C library. Each argument's text is its type and then its value."""
        texts = [str(argument) for argument in arguments]
        types = [text[: text.index(">") + 1] if text[0] == "<" else text.split()[0] for text in texts]
        self.declarations.add(f"declare {result} @{function}({', '.join(types)}) nounwind")
        expression = f"call {result} @{function}({', '.join(texts)})"
        if result == "void":
            self.do(expression)
            return ""
        return self.name(expression, reuse)

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        first = arguments[0]
        return Value(
            self.call(f"llvm.{name}.{suffix(first)}", first.type, *arguments), first.dtype, first.lanes
        )

    def spread(self, value: Value, lanes: int) -> Value:
        """A scalar in each of so many lanes. A vector stays as it is."""
        if value.lanes == lanes:
            return value
        if value.known is not None:
            return constant(value.known, value.dtype, lanes)
        kind = type_name(value.dtype, lanes)
        first = self.name(f"insertelement {kind} poison, {value}, i32 0")
        return self.value(
            f"shufflevector {kind} {first}, {kind} poison, <{lanes} x i32> zeroinitializer",
            value.dtype,
            lanes,
        )

    def shuffle(self, a: Value, b: Value | None, picks: Sequence[int | None]) -> Value:
        """The picked lanes of `a` followed by `b`, which is zeros if not given. One pick gives a scalar."""
        if len(picks) == 1:
            return a if a.lanes == 1 else self.value(f"extractelement {a}, i32 {picks[0]}", a.dtype)
        if list(picks) == list(range(a.lanes)):
            return a
        second = b or f"{a.type} zeroinitializer"
        return self.value(
            f"shufflevector {a}, {second}, {vector_of(np.dtype(np.int32), picks)}", a.dtype, len(picks)
        )

    def gathered(self, scalars: Sequence[Value], lanes: int) -> Value:
        """A vector that begins with these scalars, and goes on with zeros."""
        if lanes == 1:
            return scalars[0]
        vector = Value("zeroinitializer", scalars[0].dtype, lanes)
        for lane, scalar in enumerate(scalars):
            vector = self.value(f"insertelement {vector}, {scalar}, i32 {lane}", scalar.dtype, lanes)
        return vector

    def _start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self._block = block

    @contextmanager
    def _scope(self) -> Iterator[None]:
        computed = dict(self._computed)
        yield
        self._computed = computed

    @contextmanager
    def loop(self, start: int | str, stop: int | str, step: int, carried: list[Value]) -> Iterator[str]:
        """A loop that runs at least once. The `carried` values go round with it; the body replaces them."""
        self.loops += 1
        before, head = self._block, f"loop{len(self.lines)}"
        self.do(f"br label %{head}")
        self._start(head)
        first = len(self.lines)
        initial = [Value(str(start), INDEX), *carried]
        phis = [Value(f"%v{first + k}", value.dtype, value.lanes) for k, value in enumerate(initial)]
        self.lines += [""] * len(phis)
        carried[:] = phis[1:]
        with self._scope():
            yield phis[0].name
            following = self.value(f"add nuw nsw {phis[0]}, {step}", INDEX)
            again = self.name(f"icmp ult {following}, {stop}")
        for k, (phi, old, new) in enumerate(zip(phis, initial, [following, *carried])):
            self.lines[first + k] = (
                f"{phi.name} = phi {phi.type} [{old.name}, %{before}], [{new.name}, %{self._block}]"
            )
        self.do(f"br i1 {again}, label %{head}, label %{head}.end")
        self._start(f"{head}.end")

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        block = f"when{len(self.lines)}"
        self.do(f"br i1 {condition}, label %{block}, label %{block}.end")
        self._start(block)
        with self._scope():
            yield
        if not self.lines[-1].startswith("ret "):
            self.do(f"br label %{block}.end")
        self._start(f"{block}.end")


def suffix(value: Value) -> str:
    """How an intrinsic's name spells this type."""
    element = f"{'f' if value.dtype.kind == 'f' else 'i'}{8 * value.dtype.itemsize}"
    return element if value.lanes == 1 else f"v{value.lanes}{element}"
