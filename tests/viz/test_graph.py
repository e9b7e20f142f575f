import re

import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn
from tinygrad_nn.viz import draw


def labels(drawing):
    """The words of each node, in the DOT text."""
    tables = re.findall(r"^\s*n\d+ \[label=<(.*)>\]$", drawing.source, re.MULTILINE)
    return [" ".join(re.sub(r"<[^>]*>|&nbsp;", " ", table).split()) for table in tables]


def edges(drawing):
    return re.findall(r"n\d+ -> n\d+", drawing.source)


def boxes(drawing):
    return re.findall(r"label=<([^<>]*)> labeljust", drawing.source)


def marked(drawing):
    return [label for label in labels(drawing) if "finite" in label]


def small_loss():
    tg.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.Sigmoid(), nn.Linear(3, 1))
    return nn.SquaredError()(model([1, 2]), [7])


def test_values_before_backward_and_gradients_after():
    x = Tensor(3.0, requires_grad=True, name="x")
    h = x * x
    h.name = "h"
    y = h * h + h
    assert labels(draw(y)) == ["x value 3", "h multiply value 9", "multiply value 81", "add value 90"]
    y.backward()
    assert labels(draw(y))[:2] == ["x value 3 grad 114", "h multiply value 9 grad 19"]
    assert len(edges(draw(y))) == 6
    assert "rankdir=LR" in draw(y).source


def test_a_new_graph_shows_no_gradient_of_an_old_one():
    x = Tensor(3.0, requires_grad=True, name="x")
    (x * 5).backward()
    assert labels(draw(x + 1)) == ["x value 3", "+ 1 value 4"]


def test_a_leaf_shows_the_value_that_was_used():
    w = Tensor(3.0, requires_grad=True, name="w")
    y = 1 - w
    w.data = 100.0
    assert labels(draw(y)) == ["w value 3", "1 − value −2"]


def test_untracked_inputs_are_drawn_once_with_their_names():
    w, x = Tensor([1.0, 2.0], requires_grad=True), Tensor([3.0, 4.0], name="x")
    found = labels(draw((w * x + x) / np.array([5.0, 6.0])))
    assert found.count("x (2,) value 3 4") == 1
    assert "data (2,) value 5 6" in found


def test_the_order_of_operands_shows_where_it_matters():
    a, b = Tensor(1.0, requires_grad=True), Tensor(2.0, requires_grad=True)
    source = draw((a + 0) - b).source
    assert re.search(r"n1 -> n3 \[label=.*>left<", source)
    assert re.search(r"n2 -> n3 \[label=.*>right<", source)


def test_small_arrays_are_whole_and_large_ones_summarised():
    assert labels(draw(Tensor([[1, 2], [3, 4]], requires_grad=True))) == ["leaf (2, 2) value 1 2 3 4"]
    large = Tensor(np.arange(101.0), requires_grad=True)
    (large * 2).sum().backward()
    assert labels(draw(large)) == ["leaf (101,) value grad min 0 2 mean 50 2 max 100 2"]
    assert labels(draw(Tensor([np.nan] + [1.0] * 20)))[0].endswith("min 1 mean 1 max 1 NaN, ∞ 1")


def test_odd_arrays_and_options_render(shown):
    w = Tensor(np.ones((2, 1, 3, 2), np.float32), requires_grad=True)
    results = [w[:0], w[..., None, ::2], w[w > 0], w[[0, 1], 0], np.where(w > 0, w, 0), w.sum(axis=(0, 1))]
    texts = shown(draw(*results, Tensor(np.full(30, 1e308)), Tensor([True, False]), Tensor(np.uint8([3]))))
    assert {"empty", "[..., None, ::2]", "[[0, 1], 0]", "sum(axis=(0, 1))", "1e308", "False"} <= set(texts)


def test_a_result_with_no_graph_says_so():
    assert "No graph" in draw(Tensor(1.0) * 2).source


def test_each_call_of_a_layer_has_a_box():
    assert boxes(draw(small_loss())) == ["Sequential", "0: Linear", "1: Sigmoid", "2: Linear", "SquaredError"]
    layer = nn.Linear(2, 2)
    twice = draw(layer(layer([1, 2])))
    assert boxes(twice) == ["Linear", "Linear"]
    assert sum(label.startswith("weight") for label in labels(twice)) == 1


def test_depth_folds_boxes():
    loss = small_loss()
    loss.backward()

    def titles(depth):
        return sorted(re.split(r" \d+ op| \(", label)[0] for label in labels(draw(loss, depth=depth)))

    assert titles(0) == ["Sequential", "SquaredError", "data", "data"]
    assert titles(1) == ["0: Linear", "1: Sigmoid", "2: Linear", "SquaredError", "data", "data"]
    assert any("13 weights" in label for label in labels(draw(loss, depth=0)))
    assert len(edges(draw(loss, depth=1))) == 5
    assert draw(loss, depth=2).source == draw(loss).source


def test_names_are_drawn_as_typed(shown, awkward_names):
    leaves = [Tensor(1.0, requires_grad=True, name=name) for name in awkward_names]
    assert set(awkward_names) <= set(shown(draw(sum(leaves))))
    output = nn.Sequential({name: nn.Tanh() for name in awkward_names})(leaves[0])
    for depth in (None, 1):
        assert {f"{name}: Tanh" for name in awkward_names} <= set(shown(draw(output, depth=depth)))


def test_control_characters_and_endless_names_render(shown):
    texts = shown(draw(Tensor(1.0, True, name="a\0\n\ud800") * Tensor(1.0, True, name="w" * 10**6)))
    assert {r"a\x00\n\ud800", "w" * 59 + "…"} <= set(texts)


def test_a_hundred_thousand_ops_are_folded(shown):
    y = Tensor(0.0, requires_grad=True, name="start")
    for _ in range(100_000):
        y = y + 1
    texts = shown(draw(y))
    assert {"start", "100000", "99,989 nodes left out"} <= set(texts)
    assert len(texts) < 100


def test_a_wide_graph_is_folded():
    drawing = draw(np.stack([Tensor(1.0, requires_grad=True) for _ in range(1000)]))
    assert len(labels(drawing)) < 20 and len(edges(drawing)) < 40


def test_layers_fold_before_nodes_are_left_out():
    output = nn.Sequential(*[nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(10)])([1, 2])
    assert "as with depth=2" in draw(output, max_nodes=30).source
    assert len(labels(draw(output, max_nodes=20))) == 11


@np.errstate(all="ignore")
def test_the_first_non_finite_value_is_marked():
    x = Tensor([1.0, -1.0], requires_grad=True)
    assert marked(draw(x * 2)) == []
    y = np.log(x * 2)
    for _ in range(300):
        y = y + 1
    (label,) = marked(draw(y, max_nodes=400))
    assert "value log" in label
    (label,) = marked(draw(x * Tensor([1.0, np.nan], name="holes")))
    assert "value holes" in label


@np.errstate(all="ignore")
def test_the_mark_survives_folding():
    y = Tensor(-1.0, requires_grad=True)
    for step in range(600):
        y = np.sqrt(y) if step == 300 else y * 1
    (label,) = marked(draw(y))
    assert "sqrt" in label
    assert len(labels(draw(y, max_nodes=7))) <= 7
    overflow = nn.Sequential(nn.Tanh(), nn.Linear.from_weights([1e308, 1e308]), nn.ReLU())
    (label,) = marked(draw(overflow(Tensor([9.0, 9.0], requires_grad=True)), depth=1))
    assert "1: Linear" in label


def test_the_op_that_spoils_a_gradient_is_marked_and_not_its_neighbour():
    x = Tensor([0.0, 4.0], requires_grad=True)
    h = x * 1
    y = (np.sqrt(h) + h * 2).sum()
    y.backward()
    (label,) = marked(draw(y))
    assert "gradient sqrt" in label


def test_an_infinite_input_is_marked_only_if_it_reaches_the_result():
    masked = Tensor([1.0, 2.0], requires_grad=True) + Tensor([0, -np.inf], name="mask")
    assert marked(draw(np.exp(masked))) == []
    (label,) = marked(draw(masked.sum()))
    assert "value mask" in label


@pytest.mark.parametrize(
    ("function", "mark"),
    [(lambda x: np.exp(x * 1000), "value exp"), (lambda x: np.sqrt(np.exp(x) - np.exp(x)), "gradient sqrt")],
)
def test_the_mark_is_where_detect_anomaly_stopped(function, mark):
    x = Tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(FloatingPointError, match=mark.split()[1]) as caught, tg.detect_anomaly():
        function(x + np.array([0, -np.inf])).sum().backward()
    (label,) = marked(draw(caught.value.tensor))
    assert mark in label


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"model\(x\).*got Linear"):
        draw(nn.Linear(1, 1))
    with pytest.raises(ValueError, match="depth"):
        draw(Tensor(1.0), depth=-1)


def test_a_loss_is_titled_with_its_formula():
    output = Tensor([[1.0, 2.0], [0.0, 1.0]], requires_grad=True)
    assert "0.5 Σ x²" in tg.draw(nn.SquaredError()(output, np.zeros((2, 2)))).source
    assert "−0.5 Σ chosen x" in tg.draw(nn.CrossEntropyLoss()(output, [0, 1])).source
