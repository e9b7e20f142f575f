"""Recurrent layers. Each kind is one formula for a time step; the loop over time and layers is shared."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.autograd.ops.activations import relu, sigmoid
from tinygrad_nn.autograd.ops.indexing import piece
from tinygrad_nn.autograd.ops.products import affine
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.nn import init
from tinygrad_nn.nn.arguments import fraction, one_of, whole
from tinygrad_nn.nn.dropout import dropout
from tinygrad_nn.nn.module import Module, Parameter

#: What one layer carries from step to step: (h,) or (h, c), each of shape (batch, hidden_size).
State: TypeAlias = tuple[Tensor, ...]


def _stacked(rows: list[Tensor]) -> Any:
    """`np.stack` in two nodes, however many rows there are."""
    return np.concatenate(rows).reshape(len(rows), *rows[0].shape)


class _Recurrent(Module):
    #: How many blocks of `hidden_size` rows each weight matrix has.
    gates: int
    #: How many Tensors make up the state.
    carried = 1
    #: Whether the step takes the two products only as a sum, so that one bias can serve for both.
    additive = True

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        self.input_size, self.hidden_size = whole("input_size", input_size), whole("hidden_size", hidden_size)
        self.num_layers, self.dropout = whole("num_layers", num_layers), fraction("dropout", dropout)
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        for layer in range(num_layers):
            inputs = hidden_size * (1 + bidirectional) if layer else input_size
            columns = {"weight_ih": (inputs,), "weight_hh": (hidden_size,), "bias_ih": (), "bias_hh": ()}
            for suffix in self._suffixes(layer):
                for name, shape in list(columns.items())[: 4 if bias else 2]:
                    setattr(
                        self, name + suffix, Parameter(np.zeros((self.gates * hidden_size, *shape), dtype))
                    )
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        """How the names of a layer's weights end, for each direction."""
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def reset_parameters(self) -> None:
        """Draw new weights, uniform in ±1/√hidden_size."""
        init.by_fan_in(self.hidden_size, *self.parameters())

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        """The next state, given W_ih x + b_ih and W_hh h + b_hh."""
        raise NotImplementedError

    def _blocks(self, x: Tensor) -> list[Tensor]:
        size = self.hidden_size
        return [piece(x, index=(..., slice(k * size, (k + 1) * size))) for k in range(self.gates)]

    def _sweep(self, x: Tensor, state: State, suffix: str) -> tuple[Tensor, State]:
        """One layer in one direction, from (time, batch, inputs) to (time, batch, hidden_size)."""
        w_ih, w_hh, b_ih, b_hh = (
            vars(self).get(name + suffix) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        if self.additive and b_ih is not None:
            b_ih, b_hh = b_ih + b_hh, None
        from_inputs = affine(x, w_ih, b_ih)  # one product for all the time steps
        direction = -1 if suffix.endswith("reverse") else 1
        outputs = []
        for t in range(len(x))[::direction]:
            state = self._step(piece(from_inputs, index=(t,)), affine(state[0], w_hh, b_hh), state)
            outputs.append(state[0])
        return _stacked(outputs[::direction]), state

    def _initial(self, given: Any, shape: tuple[int, ...], x: Tensor) -> list[State]:
        """The first state of each layer and direction. Each part of `given` must have this shape."""
        batch, count = x.shape[1], shape[0]
        if given is None:
            return [(wrap(np.zeros((batch, self.hidden_size), x.dtype)),) * self.carried] * count
        if self.carried == 2 and not (isinstance(given, tuple | list) and len(given) == 2):
            raise TypeError(f"{self._title()} takes its state as a pair (h, c)")
        parts = [as_tensor(part, x.dtype) for part in (given if self.carried == 2 else [given])]
        for part in parts:
            if part.shape != shape:
                raise ValueError(f"{self._title()} takes a state of shape {shape}, got shape {part.shape}")
        parts = [part.reshape(count, batch, self.hidden_size) for part in parts]
        return [tuple(piece(part, index=(k,)) for part in parts) for k in range(count)]

    def forward(self, x: Any, hx: Any = None) -> tuple[Tensor, Any]:
        x = as_tensor(x, vars(self)["weight_ih_l0"].dtype)
        batched = x.ndim == 3
        swapped = batched and self.batch_first
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[swapped]:
            axes = "batch, time" if self.batch_first else "time, batch"
            raise ValueError(
                f"{self._title()} takes shape ({axes}, {self.input_size}) with at least one time step, "
                f"got shape {x.shape}"
            )
        x = x.swapaxes(0, 1) if swapped else x if batched else x.reshape(len(x), 1, self.input_size)
        shape = (self.num_layers * (1 + self.bidirectional), *x.shape[1:2] * batched, self.hidden_size)
        first = iter(self._initial(hx, shape, x))
        last: list[State] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training and layer > 0)
            outputs, states = zip(*[self._sweep(x, next(first), suffix) for suffix in self._suffixes(layer)])
            x = np.concatenate(outputs, axis=-1) if self.bidirectional else outputs[0]
            last += states
        final = tuple(np.concatenate(parts).reshape(shape) for parts in zip(*last))
        x = x.swapaxes(0, 1) if swapped else x if batched else x.squeeze(1)
        return x, final if self.carried == 2 else final[0]


class RNN(_Recurrent):
    """h′ = tanh(W_ih x + b_ih + W_hh h + b_hh) at each time step, or with ReLU in place of tanh.

    `output, h = rnn(x, h0)`. The input is (time, batch, input_size), with `batch_first` (batch, time,
    input_size), or one sequence with no batch axis. The output has the top layer's h for each step, the two
    directions side by side. States are (num_layers × directions, batch, hidden_size), and start as zeros.
    `dropout` applies between layers.

    >>> output, h = RNN(3, 8, num_layers=2)(np.zeros((5, 4, 3)))
    >>> output.shape, h.shape
    ((5, 4, 8), (2, 4, 8))
    """

    gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        self.nonlinearity = one_of("nonlinearity", nonlinearity, "tanh", "relu")
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, dtype
        )

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        total = from_input + from_hidden
        return (total.tanh() if self.nonlinearity == "tanh" else relu(total),)


class GRU(_Recurrent):
    """The gated recurrent unit. Shapes and arguments are as for `RNN`.

        r = σ(W_ir x + b_ir + W_hr h + b_hr)          z = σ(W_iz x + b_iz + W_hz h + b_hz)
        n = tanh(W_in x + b_in + r (W_hn h + b_hn))   h′ = (1 − z) n + z h

    >>> GRU(3, 8, batch_first=True, bidirectional=True)(np.zeros((4, 5, 3)))[0].shape
    (4, 5, 16)
    """

    gates = 3
    additive = False

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        (xr, xz, xn), (hr, hz, hn) = self._blocks(from_input), self._blocks(from_hidden)
        n = (xn + sigmoid(xr + hr) * hn).tanh()
        return (n + sigmoid(xz + hz) * (state[0] - n),)


class LSTM(_Recurrent):
    """Long short-term memory. Shapes and arguments are as for `RNN`, but the state is a pair (h, c).

        i, f, g, o = W_ih x + b_ih + W_hh h + b_hh, cut in four
        c′ = σ(f) c + σ(i) tanh g          h′ = σ(o) tanh c′

    >>> output, (h, c) = LSTM(3, 8)(np.zeros((5, 4, 3)))
    >>> output.shape, h.shape, c.shape
    ((5, 4, 8), (1, 4, 8), (1, 4, 8))
    """

    gates = 4
    carried = 2

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        i, f, g, o = self._blocks(from_input + from_hidden)
        c = sigmoid(f) * state[1] + sigmoid(i) * g.tanh()
        return sigmoid(o) * c.tanh(), c
