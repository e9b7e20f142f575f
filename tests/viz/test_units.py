import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import nn
from tinygrad_nn.viz.units import NotLayered, read_layers


class Custom(nn.Module):
    def __init__(self, forward):
        self.second, self.first = nn.Linear(2, 2), nn.Linear(3, 2)
        self.function = forward

    def forward(self, x):
        return self.function(self, x)


def test_a_hand_written_forward_is_read_in_the_order_of_its_calls():
    model = Custom(lambda m, x: m.second(np.tanh(m.first(x))).sigmoid())
    layers, _ = read_layers(model)
    found = [(layer.first, layer.name, layer.activation.kind) for layer in layers]
    assert found == [(4, "first", "tanh"), (6, "second", "sigmoid")]


def test_frozen_flattened_and_unrecorded_models_are_read():
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 2), nn.Dropout(), nn.Sigmoid(3)).requires_grad_(False)
    x = np.arange(4.0).reshape(1, 2, 2)
    with tg.no_grad():
        (layer,), _ = read_layers(model, x)
    assert layer.activation.steepness == 3
    np.testing.assert_allclose(layer.outputs, model.predict(x)[0], rtol=1e-5)
    assert model.training and model[1].weight.dtype == np.float32


def test_other_activations_are_named():
    model = nn.Sequential(nn.Linear(2, 3), nn.GELU(), nn.Linear(3, 2), nn.Softmax())
    assert [(x.activation.name, x.activation.kind) for x in read_layers(model)[0]] == [
        ("GELU", None),
        ("Softmax", None),
    ]


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda m, x: m.second(h := m.first(x)) + h, "skips a layer"),
        (lambda m, x: m.second(m.first(x).detach()), "graph is cut"),
        (lambda m, x: m.first(x).sum(), "sum changes the number of units"),
        (lambda m, x: m.first(x / 255), "divide comes before"),
        (lambda m, x: (m.first(x), x), "returns a tuple"),
        (lambda m, x: x, "calls no nn.Linear"),
    ],
)
def test_other_shapes_of_network_are_refused(forward, reason):
    with pytest.raises(NotLayered, match=reason):
        read_layers(Custom(forward))


def test_a_convolutional_network_is_refused():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 2))
    with pytest.raises(NotLayered, match="one vector"):
        read_layers(model)
    with pytest.raises(NotLayered, match="Conv2d comes before"):
        read_layers(model, np.ones((1, 1, 4, 4)))


def test_a_batch_is_refused():
    with pytest.raises(ValueError, match="one example, and it holds 4"):
        read_layers(nn.Linear(2, 1), np.ones((4, 2)))
