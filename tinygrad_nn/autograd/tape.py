"""One recorded call of a function, and the passes back through it from which all transforms are made."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, leaves
from tinygrad_nn.autograd.backward import Node, backpropagate, nodes_behind, ranks
from tinygrad_nn.autograd.batched import Batch, Batched
from tinygrad_nn.autograd.modes import MODE, Mode
from tinygrad_nn.autograd.op import EachInput, Op
from tinygrad_nn.autograd.ops.arithmetic import unchanged
from tinygrad_nn.autograd.registry import floating
from tinygrad_nn.autograd.results import rebuilt
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.autograd.user_code import UserRules
from tinygrad_nn.autograd.vmap import vmap

# Each argument gets a node of its own, so that it is told apart from other uses of the same Tensor.
_ARGUMENT = Op("argument", lambda x: x, (unchanged,))

# One root above all outputs. A row of a Jacobian drops the other outputs, as indexing would.
_SEEDS = EachInput(lambda position, g, y, *outputs, seeds: seeds[position])
_ROOTS = {selects: Op("outputs", lambda: None, _SEEDS, selects) for selects in (False, True)}

_rank = operator.attrgetter("rank")

#: Up to this many rows of a Jacobian are quicker one by one than as a batch.
_FEW_ROWS = 4
#: Rows are batched until the gradients of one pass hold about this many numbers.
_BATCH_ELEMENTS = 2**21


class Tape:
    """Calls `f(*arguments)`, and keeps the graph from the leaves of the arguments to those of the result."""

    def __init__(self, f: Callable[..., Any], arguments: Sequence[Any], has_aux: bool = False) -> None:
        mode = MODE.get()
        self.recording = mode.recording
        contents = [_argument(x, mode.recording) for x in leaves(arguments)]
        self.start = next(ranks)
        self.targets = [Node(_ARGUMENT, (parent,), (x,), {}, x) for x, parent in contents]
        token = MODE.set(Mode(True, mode.tracer, True, mode.watcher))
        try:
            result = f(*rebuilt(arguments, [wrap(node.output, node) for node in self.targets]))
        except (TypeError, AttributeError) as error:
            if any(type(x) is list and x and isinstance(x[0], int | float) for x in arguments):
                error.add_note(
                    "A list of numbers arrives as a list of Tensors; for a vector, pass np.array([...])."
                )
            raise
        finally:
            MODE.reset(token)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                f"with has_aux=True the function must return (result, aux), got {type(result).__name__}"
            )
        self.result = result[0] if has_aux else result
        self.aux = result[1] if has_aux else None
        self.outputs = [_output(y) for y in leaves(self.result)]
        self.nodes = nodes_behind([y._node for y in self.outputs], self.start)
        #: Whether the result depends on a Tensor from outside, whose gradient someone may ask for.
        self.tracked = mode.recording and max(map(_rank, self.nodes), default=self.start) > self.start

    def pull(self, seeds: Sequence[Array], selects: bool = False) -> list[Array]:
        """The gradient of each argument, given one for each output. A seed of None stands for zeros."""
        graph = MODE.get().recording and (
            self.tracked or any(isinstance(seed, Tensor) and seed.requires_grad for seed in seeds)
        )
        if graph:
            seeds = [seed if seed is None or isinstance(seed, Tensor) else wrap(seed) for seed in seeds]
        else:
            seeds = [seed.array if isinstance(seed, Tensor) else seed for seed in seeds]
        parents = [None if seed is None else y._node for y, seed in zip(self.outputs, seeds)]
        root = Node(
            _ROOTS[selects], parents, [y._array for y in self.outputs], {"seeds": seeds}, np.float64(0)
        )
        gradients = backpropagate(root, root.output, self.targets or [root], wrap if graph else None)
        return [
            gradients[node] if node in gradients else np.zeros(node.output.shape, node.output.dtype)
            for node in self.targets
        ]

    def transposed(self) -> Tape:
        """The tape of `pull`. That is linear in its seeds, so pulling through it pushes tangents forward."""
        floats = [np.ones(y.shape, y.dtype) for y in self.outputs]
        tape = Tape(lambda *seeds: self.pull(seeds), floats)
        tape.tracked = self.tracked  # our own nodes are older than that tape, but they are not outside
        return tape

    def jacobian(self) -> list[list[Array]]:
        """For each output and each argument, the derivatives, of shape output.shape + argument.shape."""
        rows, columns = sum(y.size for y in self.outputs), sum(node.output.size for node in self.targets)
        if rows <= 8 * columns + 32 or not self._all_numpy:
            return [self._rows(position) for position in range(len(self.outputs))]
        tape = self.transposed()  # one pass for each column, as a fit of few parameters to many points needs
        blocks = zip(*[tape._rows(position) for position in range(len(self.targets))])
        return [
            [np.transpose(block, np.roll(range(block.ndim), y.ndim).tolist()) for block in row]
            for y, row in zip(self.outputs, blocks)
        ]

    @cached_property
    def _all_numpy(self) -> bool:
        """Whether the rules surely run on any kind of array. A user's rule may call SciPy or C."""
        inside = (node for node in self.nodes if node.rank < self.start and node.op is not None)
        return MODE.get().tracer is not None or not any(
            isinstance(node.op.rules, UserRules) for node in inside
        )

    def _rows(self, position: int) -> list[Array]:
        y = self.outputs[position]

        def pull(seed: Array) -> list[Array]:
            return self.pull([seed if k == position else None for k in range(len(self.outputs))], y.size > 1)

        if not y.shape:
            return pull(y.dtype.type(1))
        step = 1
        if y.size > _FEW_ROWS and self._all_numpy:
            elements = sum(node.output.size for node in self.nodes if node.rank < self.start and node.op)
            step = y.size if MODE.get().tracer else max(1, _BATCH_ELEMENTS // (elements + y.size))
        pieces = [[np.zeros((0, *node.output.shape), node.output.dtype) for node in self.targets]] * (
            not y.size
        )
        for first in range(0, y.size, step):
            count = min(step, y.size - first)
            seeds = np.eye(count, y.size, first, y.dtype).reshape(count, *y.shape)
            if count == 1:
                pieces.append([gradient[None] for gradient in pull(seeds[0])])
            elif self.tracked:
                pieces.append(vmap(pull)(seeds))
            else:  # with no graph to keep, the rules can take the batch as it is
                batch = Batch(count)
                pieces.append([batch.stack(gradient) for gradient in pull(Batched(seeds, batch))])
        return [
            (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(y.shape + node.output.shape)
            for node, parts in zip(self.targets, zip(*pieces))
        ]


def _argument(x: Any, recording: bool) -> tuple[Array, Node | None]:
    """An argument's values as floating-point numbers that nobody else can change, and its node."""
    if type(x) is float:
        return np.float64(x), None
    if type(x) is np.ndarray and x.dtype == np.float64:
        return x.copy(order="K"), None
    x = floating(as_tensor(x))
    return x.array, x._node if recording else None


def _output(y: Any) -> Tensor:
    if y is None:
        raise TypeError("the function returned None, which has no derivative")
    y = as_tensor(y)
    return wrap(y.array, y._node)  # a cell of our own, which later writes cannot change
