import math
import re

import numpy as np
import pandas as pd
import pytest

from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F

ELEMENTWISE = [nn.SquaredError, nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.BCELoss, nn.BCEWithLogitsLoss]
OVER_CLASSES = [
    nn.CrossEntropyLoss(),
    nn.CrossEntropyLoss([1, 2, 3], label_smoothing=0.1, ignore_index=7),
    nn.NLLLoss(),
]


@pytest.mark.parametrize("kind", ELEMENTWISE)
def test_a_vector_stands_for_a_column(kind):
    output, target = np.array([0.25, 0.5]), np.array([0.0, 1.0])
    expected = kind()(output, target).item()
    assert kind()(output[:, None], target).item() == kind()(output, target[:, None]).item() == expected
    assert kind(reduction="none")(output[:, None], target).shape == (2, 1)
    assert kind()(pd.DataFrame(output, index=[1, 0]), pd.Series(target, index=[5, 3])).item() == expected


@pytest.mark.parametrize("kind", ELEMENTWISE)
@pytest.mark.parametrize(
    "shapes", [((2, 2), (2,)), ((2, 1), (1, 2)), ((3,), ()), ((2, 3), (2, 1)), ((1,), (4,))]
)
def test_no_loss_broadcasts(kind, shapes):
    with pytest.raises(ValueError, match=".*".join(re.escape(str(shape)) for shape in shapes)):
        kind()(*map(np.zeros, shapes))


def test_bytes_do_not_wrap_around():
    assert F.mse_loss(np.uint8([10]), np.uint8([30])).item() == 400
    assert F.l1_loss(np.uint8([10]), np.uint8([30])).item() == 20
    assert F.huber_loss(np.uint8([10]), np.uint8([30])).item() == 19.5


@pytest.mark.parametrize("loss", [*OVER_CLASSES, lambda output, labels: F.one_hot(labels, 3)])
@pytest.mark.parametrize("label", [-1, 3, -100, 1.5, np.nan])
def test_a_label_out_of_range_is_named(loss, label):
    with pytest.raises(ValueError, match=f"class label {label} is not a whole number from 0 to 2"):
        loss(np.zeros((2, 3)), [0, label])


@pytest.mark.parametrize("loss", OVER_CLASSES)
def test_labels_in_any_form(loss):
    output = np.array([[0.0, 1, 2], [5, 3, 4]])
    for labels in [1.0, 0.0], [True, False], np.uint8([[1], [0]]), pd.Series([1, 0], index=[1, 0]):
        assert loss(output, labels).item() == loss(output, [1, 0]).item()
    with pytest.raises(ValueError, match=r"shape \(2, 3\).*shape \(3,\)"):
        loss(output, [0, 1, 2])


@pytest.mark.parametrize("target", [[0], [[1, 0, 0]], [[1.0, 0.0, 0.0]]])
@pytest.mark.parametrize("weight", [None, [1, 1, 1]])
def test_an_impossible_class_costs_nothing_unless_it_is_the_target(target, weight):
    output = Tensor([[0, -np.inf, 0]], requires_grad=True)
    loss = F.cross_entropy(output, target, weight)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    np.testing.assert_allclose(output.grad.numpy(), [[-0.5, 0, 0.5]])
    assert F.cross_entropy(output, [1], weight).item() == np.inf


def test_class_weights_smoothing_and_ignored_labels():
    log_p = np.log([[0.5, 0.5], [0.2, 0.8]])
    assert F.nll_loss(log_p, [0, 1], [1, 3]).item() == pytest.approx(-(log_p[0, 0] + 3 * log_p[1, 1]) / 4)
    smoothed = F.cross_entropy(log_p, [-1, 1], ignore_index=-1, label_smoothing=0.2)
    assert smoothed.item() == pytest.approx(-log_p[1] @ [0.1, 0.9])


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(ignore_index=1), nn.NLLLoss([1, 0])])
def test_a_batch_in_which_nothing_counts_does_no_harm(loss):
    output = Tensor([[1.0, 2.0]], requires_grad=True)
    (value := loss(output, [1])).backward()
    assert (value.item(), output.grad.tolist()) == (0, [[0, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_binary_losses_stay_finite_when_sure_and_wrong(dtype):
    x = Tensor([-1000, -95, -30, 30, 1000], requires_grad=True, dtype=dtype)
    F.binary_cross_entropy(x.sigmoid(), [1, 1, 1, 1, 0], reduction="sum").backward()
    assert np.isfinite(x.grad.numpy()).all()
    assert x.grad[2].item() == pytest.approx(-1)
    x.grad = None
    loss = F.binary_cross_entropy_with_logits(x, [1, 1, 1, 1, 0], reduction="none", pos_weight=2)
    loss.sum().backward()
    np.testing.assert_allclose(
        [loss.numpy(), x.grad.numpy()], [[2000, 190, 60, 0, 1000], [-2, -2, -2, 0, 1]], atol=1e-6
    )


def test_binary_weights_never_widen_the_output():
    output, target = np.zeros((2, 1)), [1, 1]
    loss = nn.BCEWithLogitsLoss([1, 3], reduction="none")(output, target)
    np.testing.assert_allclose(loss.numpy() / math.log(2), [[1], [3]])
    with pytest.raises(ValueError, match=r"shape \(2, 1\), but pos_weight has shape \(3,\)"):
        nn.BCEWithLogitsLoss(pos_weight=[1, 2, 3])(output, target)


@pytest.mark.parametrize("kind", [*ELEMENTWISE, nn.CrossEntropyLoss, nn.NLLLoss])
def test_no_examples_and_unknown_reductions(kind):
    empty = np.zeros((0, 2))
    assert kind(reduction="sum")(empty, empty).item() == 0
    with pytest.raises(ValueError, match="at least one example"):
        kind(reduction="mean")(empty, empty)
    with pytest.raises(ValueError, match="got 'average'"):
        kind(reduction="average")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.BCELoss()([1.5], [1]), "probabilities, got 1.5.*BCEWithLogitsLoss"),
        (lambda: nn.BCELoss()([0.5], [2]), "targets from 0 to 1, got 2"),
        (lambda: nn.BCEWithLogitsLoss()([0.5], [-1]), "targets from 0 to 1, got -1"),
        (lambda: nn.CrossEntropyLoss([1, 2])(np.zeros((1, 3)), [0]), r"3 classes, got shape \(2,\)"),
        (lambda: nn.CrossEntropyLoss([1, -2]), "at least 0, got -2"),
        (lambda: nn.CrossEntropyLoss("sum"), "reduction="),
        (lambda: nn.CrossEntropyLoss(label_smoothing=2), "label_smoothing must be from 0 to 1"),
        (lambda: nn.HuberLoss(delta=0), "delta must be above 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
