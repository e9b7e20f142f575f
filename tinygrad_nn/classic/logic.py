"""Logic from threshold units: the gates, and a two-layer network for any truth table."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_nn import nn

#: A network has up to 2ⁿ hidden units, so its answers for the whole table take 4ⁿ numbers.
MAX_INPUTS = 12

#: The layers of each gate, as (weights, thresholds). XOR is (x₁ AND NOT x₂) OR (NOT x₁ AND x₂).
_GATES: dict[str, dict[str, list[tuple[Any, Any]]]] = {
    "sign": {
        "AND": [([1, 1], 1.5)],
        "OR": [([1, 1], -0.5)],
        "NOT": [([-1], 0)],
        "XOR": [([[1, -1], [-1, 1]], 1.5), ([1, 1], -0.5)],
    },
    "step": {
        "AND": [([0.5, 0.5], 0.8)],
        "OR": [([0.5, 0.5], 0.3)],
        "NOT": [([-1], -0.5)],
        "XOR": [([[0.5, -0.5], [-0.5, 0.5]], 0.3), ([0.5, 0.5], 0.3)],
    },
}


def false_value(activation: str) -> float:
    """What a unit gives below its threshold. At or above it, every unit gives 1."""
    if activation not in ("sign", "step"):
        raise ValueError(f'activation must be "sign" (−1 and +1) or "step" (0 and 1), got {activation!r}')
    return -1.0 if activation == "sign" else 0.0


def truth_inputs(n_inputs: int, activation: str = "sign") -> np.ndarray:
    """The 2ⁿ rows of a truth table, from all false to all true, as ±1 ("sign") or 0 and 1 ("step").

    >>> truth_inputs(2, "step").tolist()
    [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
    """
    if not isinstance(n_inputs, int | np.integer) or not 1 <= n_inputs <= MAX_INPUTS:
        raise ValueError(
            f"n_inputs must be a whole number from 1 to {MAX_INPUTS}, since a truth table doubles with "
            f"each input; got {n_inputs!r}"
        )
    return np.array(list(itertools.product((false_value(activation), 1.0), repeat=n_inputs)))


def logic_gate(name: str, activation: str = "sign") -> nn.Sequential:
    """AND, OR, NOT or XOR with the textbook's weights. A threshold T is held as a bias of −T.

    With "sign" the inputs and the output are −1 and +1; with "step" they are 0 and 1.

    >>> logic_gate("XOR").predict(truth_inputs(2)).ravel()
    array([-1.,  1.,  1., -1.])
    >>> logic_gate("AND", "step").predict([1, 1])
    array([1.])
    """
    false_value(activation)
    gates = _GATES[activation]
    if str(name).upper() not in gates:
        raise ValueError(f"the gates are {', '.join(gates)}; got {name!r}. logic_network builds any other")
    return _network(gates[name.upper()], activation)


def logic_network(f: Callable[..., Any], n_inputs: int) -> nn.Sequential:
    """Two layers of ±1 units that compute `f`, a function of `n_inputs` booleans (at most 12).

    Each row of the truth table where `f` is true gets a hidden unit, the AND that fires on that row
    alone: its weights are the row itself and its threshold is n − ½. The output unit is their OR.

    >>> majority = logic_network(lambda a, b, c: a + b + c >= 2, 3)
    >>> majority.predict([[1, -1, 1], [-1, -1, 1]]).ravel()
    array([ 1., -1.])
    """
    table = truth_inputs(n_inputs)
    rows = table[[_truth(f, booleans) for booleans in (table > 0).tolist()]]
    if len(rows) == 0:  # a layer needs a unit, so give it one that never fires
        rows = np.zeros((1, n_inputs))
    return _network([(rows, n_inputs - 0.5), (np.ones(len(rows)), 1.5 - len(rows))], "sign")


def _truth(f: Callable[..., Any], booleans: list[bool]) -> bool:
    answer = f(*booleans)
    if np.ndim(answer) != 0 or answer not in (False, True):  # bool() would take −1 for true
        raise ValueError(f"f must return True or False, and gave {answer!r} for {tuple(booleans)}")
    return bool(answer)


def _network(layers: list[tuple[Any, Any]], activation: str) -> nn.Sequential:
    network = nn.Sequential()
    for weights, threshold in layers:
        network.append(nn.Linear.from_weights(weights, 0.0 - threshold))
        network.append(nn.Sign() if activation == "sign" else nn.Step())
    return network
