"""Choosing how a nest runs: which axis fills the vectors, how much is held in registers, in what order.

Each choice is given a rough cost in cycles from the nest's sizes and strides, and the cheapest wins.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tinygrad_nn.compiler.llvm.machine import Target
from tinygrad_nn.compiler.llvm.vectors import NEAR, lanes_for
from tinygrad_nn.compiler.nest import Instruction, Nest

#: Cycles for one vector, where that is not 1.
_CYCLES = {"constant": 0, "divide": 6, "sqrt": 9, "exp": 14, "expm1": 16, "tanh": 22, "log": 26, "log1p": 36}
_PANEL_BYTES = 512 << 10  # a panel must stay in the second-level cache
_FIRST_CACHE = 32 << 10
#: Handing work to another core costs about a thousand cycles, and moving its data there much more.
_CYCLES_FOR_A_TASK = 12_000


@dataclass(frozen=True)
class Tiling:
    #: The axis along which a vector lies. If it is reduced, the lanes are combined at the end.
    vector: int
    lanes: int
    #: How many elements along each axis one turn of the loops handles.
    tile: tuple[int, ...]
    #: The outer axes, outermost first.
    order: tuple[int, ...]
    cycles: float
    #: The outer axis along which results lie in a vector.
    across: int
    #: A product's operand that is first copied, a panel at a time, into the order in which it is read.
    packed: int | None = None
    #: For a plain copy that moves squares through the registers: the axis along which the source lies.
    transposing: int | None = None
    #: Whether the outermost loop counts down. An update then starts on the rows that were read last, and ends
    #: on those that the next step reads first, so both are in the nearest cache.
    backwards: bool = False


def choose(nest: Nest, target: Target) -> Tiling:
    sizes = [i.dtype.itemsize for i in nest.code if i.dtype.kind == "f"] or [
        i.dtype.itemsize for i in nest.code
    ]
    lanes = min(target.vector_bytes // max(sizes), 16)
    if math.prod(nest.shape) <= 4:  # shuffles would take longer than the arithmetic
        lanes = 1
    if nest.reduction is None:
        options = _maps(nest, lanes)
    else:
        options = _reductions(nest, nest.reduction, lanes, target.registers)
    return min(options, key=lambda tiling: tiling.cycles)


def sharing(nest: Nest, tiling: Tiling) -> tuple[int, int, int]:
    """The axis that threads share out, how many tiles it has, and into how many tasks it is worth cutting."""
    tiles = {axis: _vectors(nest.shape[axis], tiling.tile[axis]) for axis in tiling.order}
    arrays = [instruction for instruction in nest.code if instruction.pointer is not None]
    largest = max(
        arrays, key=lambda array: math.prod(n for n, stride in zip(nest.shape, array.strides) if stride)
    )

    def most_tasks(axis: int) -> int:
        if tiling.packed is not None and not nest.code[tiling.packed].strides[axis]:
            return min(tiles[axis], max(2, nest.shape[axis] // 128))  # each task packs the panels again
        return tiles[axis]

    def merit(axis: int) -> tuple[bool, bool, int]:
        # Each thread keeps to its own stretch of the largest array, which then stays in that core's cache.
        even = tiles[axis] >= 8 or nest.shape[axis] % (2 * tiling.tile[axis]) == 0
        return even, most_tasks(axis) >= 2, abs(largest.strides[axis])

    axis = max(tiles, key=merit)
    if tiling.packed is not None and tiles[tiling.vector] >= 8:
        axis = tiling.vector
    return axis, tiles[axis], max(1, min(most_tasks(axis), int(tiling.cycles / _CYCLES_FOR_A_TASK)))


def is_slow(code: Sequence[Instruction]) -> bool:
    """Whether the code has long waits in it, which several vectors side by side can fill."""
    return any(_CYCLES.get(instruction.op, 0) for instruction in code)


def _vectors(length: int, lanes: int) -> int:
    return -(-length // lanes)


def _cost(code: Sequence[Instruction], axis: int, length: int, lanes: int) -> float:
    """Cycles to run the code once for each of `length` elements along an axis."""
    total = 0.0
    for instruction in code:
        if instruction.pointer is None:
            total += _CYCLES.get(instruction.op, 0.7) * _vectors(length, lanes)
        elif instruction.strides[axis] in (0, 1):
            total += _vectors(length, lanes)
        elif instruction.op == "load" and abs(instruction.strides[axis]) <= NEAR:
            total += 2 * abs(instruction.strides[axis]) * _vectors(length, lanes)
        else:
            total += 1.5 * length
    return total


def _tile(nest: Nest, lengths: dict[int | None, int]) -> tuple[int, ...]:
    return tuple(min(lengths.get(axis, 1), n) for axis, n in enumerate(nest.shape))


def _varies(code: Sequence[Instruction], position: int, axis: int) -> bool:
    """Whether this instruction's result can change along the axis."""
    varying: list[bool] = []
    for instruction in code[: position + 1]:
        moves = instruction.pointer is not None and instruction.strides[axis] != 0
        varying.append(moves or any(varying[arg] for arg in instruction.args))
    return varying[-1]


def _maps(nest: Nest, lanes: int) -> Iterator[Tiling]:
    axes, points, last = range(len(nest.shape)), math.prod(nest.shape), len(nest.shape) - 1
    for instruction in nest.code:
        if instruction.op in ("store", "accumulate") and len(instruction.args) == 2:
            # Indices may repeat, so the elements go in order, and one by one unless whole rows move.
            width = (
                1 if _varies(nest.code, instruction.args[1], last) or not instruction.strides[last] else lanes
            )
            yield Tiling(last, width, _tile(nest, {last: width}), tuple(axes), 0, last)
            return
    pointers = [instruction.pointer for instruction in nest.code if instruction.pointer is not None]
    updates = last > 0 and nest.code[-1].op == "store" and pointers.count(pointers[-1]) > 1
    for axis in reversed(axes):
        order = (*[other for other in axes if other != axis], axis)
        cycles = _cost(nest.code, axis, nest.shape[axis], lanes) * points / nest.shape[axis]
        tile = _tile(nest, {axis: lanes * (2 if is_slow(nest.code) else 1)})
        yield Tiling(axis, lanes, tile, order, cycles * (1 if axis == last else 1.2), axis, backwards=updates)
    if [instruction.op for instruction in nest.code] == ["load", "store"]:
        source, destination = (instruction.strides for instruction in nest.code)
        if 1 in source and 1 in destination and source.index(1) != destination.index(1):
            down, along = source.index(1), destination.index(1)
            side = min(lanes, lanes_for(max(nest.shape[down], nest.shape[along])))
            squares = math.prod(
                _vectors(n, side) if axis in (down, along) else n for axis, n in enumerate(nest.shape)
            )
            order = (*[axis for axis in axes if axis not in (down, along)], along, down)
            cycles = squares * side * (side.bit_length() + 1)
            yield Tiling(
                along, side, _tile(nest, {down: side, along: side}), order, cycles, along, transposing=down
            )


def _reductions(nest: Nest, at: int, lanes: int, registers: int) -> Iterator[Tiling]:
    for axis in reversed(range(len(nest.shape))):
        if len(nest.code[at].args) == 2:
            yield from (_across if axis < nest.outer else _along)(nest, at, axis, lanes, registers)
        else:
            yield _plain(nest, at, axis, lanes)


def _after(nest: Nest, at: int, axis: int, lanes: int) -> float:
    """Cycles for the code after the reduction, with vectors along this outer axis."""
    results = math.prod(nest.shape[: nest.outer])
    return _cost(nest.code[at + 1 :], axis, nest.shape[axis], lanes) * results / nest.shape[axis]


def _plain(nest: Nest, at: int, axis: int, lanes: int) -> Tiling:
    """A sum or an extreme. Several accumulators run side by side, since each step waits for the last."""
    outer, body, length = tuple(range(nest.outer)), nest.code[: at + 1], nest.shape[axis]
    cycles = _cost(body, axis, length, lanes) * math.prod(nest.shape) / length
    side_by_side = 8 if _cost(body, axis, 1, 1) < 8 else 2
    if axis < nest.outer:
        order = (*[other for other in outer if other != axis], axis)
        tile = _tile(nest, {axis: lanes * side_by_side // 2})
        return Tiling(axis, lanes, tile, order, cycles + _after(nest, at, axis, lanes), axis)
    width, across = min(lanes, lanes_for(length)), outer[-1]
    rows = min(side_by_side, width, nest.shape[across])
    cycles += 4 * math.prod(nest.shape[: nest.outer]) + _after(nest, at, across, rows)
    return Tiling(
        axis,
        width,
        _tile(nest, {across: rows, axis: width * max(1, side_by_side // 2 // rows)}),
        outer,
        cycles,
        across,
    )


def _pieces(length: int, step: int) -> list[tuple[int, int]]:
    """How many tiles of which size cover a length."""
    return [(times, size) for times, size in ((length // step, step), (1, length % step)) if times and size]


def _step_cycles(rows: int, columns: int, other_cycles: float) -> float:
    """One step of a register tile is bound by its multiply-adds, by their latency, or by its loads."""
    return max(rows * columns, 6, 1.2 * (rows + other_cycles)) + 0.15 * (rows + columns)


def _factors(nest: Nest, at: int, axis: int) -> tuple[int | None, int | None]:
    """The one factor that moves along `axis`, and the longest axis along which only the other does."""
    moving = [k for k in nest.code[at].args if _varies(nest.code, k, axis)]
    if len(moving) != 1:
        return None, None
    still = [other for other in range(nest.outer) if not _varies(nest.code, moving[0], other)]
    return moving[0], max(still, key=lambda other: nest.shape[other], default=None)


def _across(nest: Nest, at: int, axis: int, lanes: int, registers: int) -> Iterator[Tiling]:
    """A product whose tile is rows × vectors of results: each step adds a number times a vector to each."""
    moving, down = _factors(nest, at, axis)
    length, depth = nest.shape[axis], math.prod(nest.shape[nest.outer :])
    height = 1 if down is None else nest.shape[down]
    repeats = math.prod(nest.shape[: nest.outer]) // (length * height)
    operands = [nest.code[k] for k in nest.code[at].args] if moving is None else [nest.code[moving]]
    fetch, itemsize = _cost(operands, axis, min(lanes, length), lanes), operands[0].dtype.itemsize
    # Loops over what the moving operand does not depend on go inside, so that its panel stays in the cache.
    inside = [
        other for other in range(nest.outer) if moving is not None and not _varies(nest.code, moving, other)
    ]
    order = (*[other for other in range(nest.outer) if other not in (*inside, axis)], axis, *inside)
    reuse = math.prod(nest.shape[other] for other in inside)
    after = _after(nest, at, axis, lanes)
    for vectors in range(1, min(8, _vectors(length, lanes)) + 1):
        panel = depth * vectors * lanes * itemsize
        for rows in range(1, min(height, 12) + 1):
            if rows * vectors + (vectors + 1 if rows > 1 else 2) > registers:
                break
            tiles = [
                (times * more, r, _vectors(n, lanes))
                for times, r in _pieces(height, rows)
                for more, n in _pieces(length, vectors * lanes)
            ]
            code_size = sum(r * v for _, r, v in tiles)
            for packed in (None, moving) if reuse > 1 and panel <= _PANEL_BYTES else (None,):
                cycles = depth * sum(
                    n * _step_cycles(r, v, v * (fetch if packed is None else 1)) for n, r, v in tiles
                )
                cycles += 15 * sum(n for n, _, _ in tiles)
                strides = operands[0].strides
                if packed is not None:
                    copying = 3 if strides[axis] == 1 else 7 if 1 in strides[nest.outer :] else 2 + fetch
                    cycles += copying * depth * _vectors(length, lanes) * height / reuse
                elif _crowds(strides[-1] * itemsize, depth) and reuse > 1:
                    cycles *= 1.3
                cycles = cycles * repeats * (1 + code_size / 2000) + after
                yield Tiling(
                    axis, lanes, _tile(nest, {down: rows, axis: vectors * lanes}), order, cycles, axis, packed
                )


def _crowds(step: int, count: int) -> bool:
    """Whether so many cache lines, so many bytes apart, push each other out of the first-level cache."""
    return count * max(64, min(4096, step & -step)) > _FIRST_CACHE and abs(step) > 256


def _along(nest: Nest, at: int, axis: int, lanes: int, registers: int) -> Iterator[Tiling]:
    """A product as dot products, each in a vector of its own whose lanes are added up at the end."""
    across, length = nest.outer - 1, nest.shape[axis]
    _, down = _factors(nest, at, across)
    height, width = 1 if down is None else nest.shape[down], min(lanes, lanes_for(length))
    operands = [nest.code[k] for k in nest.code[at].args]
    fetch = _cost(operands, axis, min(lanes, length), lanes) / 2
    steps = math.prod(nest.shape[nest.outer :]) // length * _vectors(length, width)
    repeats = math.prod(nest.shape[: nest.outer]) // (nest.shape[across] * height)
    order = (*[other for other in range(nest.outer) if other != down], *([] if down is None else [down]))
    for columns in sorted({min(n, nest.shape[across], width) for n in (2, 4, 8)}):
        for rows in range(1, min(height, 6) + 1):
            if rows * columns + min(rows, columns) + 1 > registers:
                break
            tiles = [
                (t * m, r, c)
                for t, r in _pieces(height, rows)
                for m, c in _pieces(nest.shape[across], columns)
            ]
            unroll = max(1, min(4, 8 // (rows * columns), length // (4 * width)))
            cycles = sum(
                n
                * (
                    steps * _step_cycles(r, c * unroll, fetch * (r + c) * unroll - r) / unroll
                    + 3 * r * c
                    + 6 * r
                    + 10
                )
                for n, r, c in tiles
            )
            streamed = (rows + columns) * steps * width * operands[0].dtype.itemsize
            cycles *= 1.25 if streamed >= _FIRST_CACHE and height > 16 else 1
            tile = _tile(nest, {down: rows, across: columns, axis: width * unroll})
            yield Tiling(
                axis, width, tile, order, cycles * repeats + _after(nest, at, across, columns), across
            )
