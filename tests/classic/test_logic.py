import itertools

import numpy as np
import pytest

from tinygrad_nn.classic import logic_gate, logic_network, truth_inputs

TABLES = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0], "NOT": [1, 0]}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(("activation", "low"), [("sign", -1), ("step", 0)])
def test_gates_give_their_truth_tables(name, activation, low):
    outputs = logic_gate(name.lower(), activation).predict(truth_inputs(1 + (name != "NOT"), activation))
    np.testing.assert_array_equal(outputs[:, 0], np.where(TABLES[name], 1, low))


@pytest.mark.parametrize(
    ("name", "activation", "weights", "threshold"),
    [
        ("AND", "sign", [1, 1], 1.5),
        ("OR", "sign", [1, 1], -0.5),
        ("NOT", "sign", [-1], 0),
        ("AND", "step", [0.5, 0.5], 0.8),
        ("OR", "step", [0.5, 0.5], 0.3),
        ("NOT", "step", [-1], -0.5),
    ],
)
def test_gates_have_the_textbook_weights(name, activation, weights, threshold):
    layer = logic_gate(name, activation)[0]
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([weights], [-threshold])


@pytest.mark.parametrize("n", [1, 2, 3])
def test_two_layers_compute_every_function(n):
    rows = list(itertools.product((False, True), repeat=n))
    for table in itertools.product((False, True), repeat=2**n):
        answers = dict(zip(rows, table))
        network = logic_network(lambda *bits, answers=answers: answers[bits], n)
        assert len(network) == 4
        np.testing.assert_array_equal(network.predict(truth_inputs(n))[:, 0], np.where(table, 1, -1))


def test_parity_at_the_limit():
    X = truth_inputs(12)[::7]
    outputs = logic_network(lambda *bits: sum(bits) % 2, 12).predict(X)
    np.testing.assert_array_equal(outputs[:, 0], -X.prod(axis=1))


@pytest.mark.parametrize("n", [0, 13, 10**9, 2.5])
def test_past_the_limit_is_refused_before_f_is_called(n):
    with pytest.raises(ValueError, match="from 1 to 12"):
        logic_network(pytest.fail, n)


@pytest.mark.parametrize("answer", [-1, None, "no", 0.5, [True]])
def test_an_answer_that_is_not_a_boolean_is_refused(answer):
    with pytest.raises(ValueError, match="must return True or False"):
        logic_network(lambda a: answer, 1)


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="AND, OR, NOT, XOR"):
        logic_gate("NAND")
    with pytest.raises(ValueError, match="activation must be"):
        logic_gate("AND", "relu")
