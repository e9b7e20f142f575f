import re

import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import classic, nn
from tinygrad_nn.viz import draw_network
from tinygrad_nn.viz.style import BLUE, RED


def test_sign_and_size_show_on_the_right_edges():
    source = draw_network(nn.Linear.from_weights([[2.0, -1.0], [0.0, 0.5]])).source
    edges = re.findall(r'u(\d) -> u(\d) \[color="(#\w{6})\w*" dir=none penwidth=([\d.]+) style=(\w+)', source)
    looks = {(int(i), int(j)): (color, style) for i, j, color, _, style in edges}
    assert (looks[1, 3], looks[2, 3], looks[1, 4][1]) == ((BLUE, "solid"), (RED, "dashed"), "dotted")
    by_width = [(int(i), int(j)) for i, j, *_ in sorted(edges, key=lambda edge: float(edge[3]))]
    assert by_width == [(1, 4), (2, 4), (2, 3), (1, 3)]


def test_outputs_go_forward_and_deltas_back(shown):
    hidden = nn.Linear.from_weights([[0.15, 0.20], [0.25, 0.30]], 0.35)
    output = nn.Linear.from_weights([[0.40, 0.45], [0.50, 0.55]], 0.60)
    model = nn.Sequential(hidden, nn.Sigmoid(), output, nn.Sigmoid())
    assert "o = " not in draw_network(model).source
    assert "δ" not in draw_network(model, [0.05, 0.1]).source
    texts = shown(draw_network(model, [0.05, 0.1], [0.01, 0.99]))
    assert {"x = 0.05", "0.45", "b = 0.35", "o = 0.751", "δ = −0.138", "δ = −0.00877", "t = 0.99"} <= set(
        texts
    )
    assert all(parameter.grad is None for parameter in model.parameters())


def test_another_loss():
    source = draw_network(nn.Linear.from_weights(np.zeros((4, 1))), [1], 2, loss=nn.CrossEntropyLoss()).source
    assert re.findall(r"δ = ([−\d.]+)<", source) == ["−0.25", "−0.25", "0.75", "−0.25"]


def test_a_large_network_is_folded(shown):
    tg.manual_seed(0)
    drawing = draw_network(nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)))
    texts = shown(drawing)
    assert {"776 more", "120 more", "922", "896 units and their weights are left out"} <= set(texts)
    assert drawing.source.count("->") == 8 * 8 + 8 * 10


def test_a_deep_network_is_folded():
    source = draw_network(nn.Sequential(*[nn.Linear(2, 2) for _ in range(100)])).source
    assert "92 layers" in source and "<b>202</b>" in source
    assert source.count("->") == 7 * 4


def test_names_are_drawn_as_typed(shown, awkward_names):
    names = awkward_names[:8]
    assert set(names) <= set(shown(draw_network(nn.Sequential({name: nn.Linear(1, 1) for name in names}))))


def test_weights_that_are_zero_or_not_finite_render(shown):
    assert {"NaN", "∞", "0"} <= set(shown(draw_network(nn.Linear.from_weights([np.nan, np.inf, 0]))))


def test_bad_arguments():
    with pytest.raises(ValueError, match="needs the example x"):
        draw_network(nn.Linear(1, 1), t=1)
    with pytest.raises(ValueError, match="takes 2 features"):
        draw_network(nn.Linear(2, 1), [1, 2, 3])
    with pytest.raises(TypeError, match=r"pass its \.model_"):
        draw_network(classic.Perceptron().fit([[0], [1]], [0, 1]))
