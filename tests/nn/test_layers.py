"""What is particular to each layer, against formulas written out in NumPy."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F


@pytest.fixture
def rng():
    tg.manual_seed(0)
    return np.random.default_rng(0)


def test_linear_takes_tables_and_mapped_files_by_position(rng, tmp_path):
    layer, X = nn.Linear(2, 3), rng.normal(size=(4, 2))
    np.save(tmp_path / "X.npy", X)
    for given in pd.DataFrame(X, index=[3, 1, 2, 0], columns=["b", "a"]), np.load(tmp_path / "X.npy", "r"):
        np.testing.assert_array_equal(layer.predict(given), layer.predict(X), strict=True)
    np.testing.assert_array_equal(F.linear(X, layer.weight, layer.bias).numpy(), layer.predict(X))
    assert layer.predict(X).dtype == np.float32
    assert nn.Linear.from_weights([1.0, 2.0], -0.5).predict([[1, 1]]).dtype == np.float64


def test_convolution_is_its_formula(rng):
    x, weight, bias = rng.normal(size=(2, 3, 7, 8)), rng.normal(size=(4, 3, 2, 3)), rng.normal(size=4)
    y = F.conv2d(x, weight, bias, stride=(2, 1), padding=(1, 0), dilation=(1, 2)).numpy()
    framed = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)])
    assert y.shape == (2, 4, 4, 4)
    for n, o, i, j in np.ndindex(y.shape):
        assert y[n, o, i, j] == pytest.approx(
            (framed[n, :, 2 * i : 2 * i + 2, j : j + 5 : 2] * weight[o]).sum() + bias[o]
        )


def test_the_first_maximum_in_reading_order_gets_the_gradient():
    x = Tensor([[[0, 7, 1, 1, np.nan, 9], [7, 7, 1, 1, 9, 9]]], requires_grad=True)
    y = F.max_pool2d(x, 2)
    y.sum().backward()
    np.testing.assert_equal(y.numpy(), [[[7, 1, np.nan]]])
    assert x.grad.tolist() == [[[0, 1, 1, 0, 1, 0], [0] * 6]]


def test_a_window_of_hundreds_still_finds_its_first_maximum():
    x = Tensor(np.zeros((1, 600)), requires_grad=True)
    F.max_pool1d(x, 600).sum().backward()
    assert np.flatnonzero(x.grad.numpy()).tolist() == [0]


def test_padding_never_wins_a_maximum_and_counts_in_a_mean_if_asked():
    x = [[-4, -2, -6]]
    assert F.max_pool1d(x, 2, padding=1).tolist() == [[-4, -2]]
    assert F.avg_pool1d(x, 2, padding=1).tolist() == [[-2, -4]]
    assert F.avg_pool1d(x, 2, padding=1, count_include_pad=False).tolist() == [[-4, -4]]


def test_a_batch_of_no_rows_gives_no_rows():
    model = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    assert model.predict(np.zeros((0, 1, 4, 4))).shape == (0, 3)


def test_embedding_adds_up_repeats_and_leaves_its_padding_row():
    layer = nn.Embedding(3, 1, padding_idx=0)
    layer([[2, 0], [2.0, 1]]).sum().backward()
    assert layer.weight.grad.tolist() == [[0], [1], [2]]
    assert layer(0).tolist() == [0]
    np.testing.assert_equal(layer.predict([True, False, True]), layer.predict([1, 0, 1]))


def test_dropout_keeps_the_mean_follows_the_seed_and_rests_in_evaluation(rng):
    layer, x = nn.Dropout(0.2), Tensor(np.ones(10_000), requires_grad=True)
    first, second = layer(x), layer(x)
    first.sum().backward()
    assert set(first.tolist()) == {0, 1.25}
    assert first.mean().item() == pytest.approx(1, abs=0.02)
    assert x.grad.tolist() == first.tolist() != second.tolist()
    tg.manual_seed(0)
    assert layer(x).tolist() == first.tolist()
    assert layer.eval()(x).tolist() == x.tolist()


def test_batch_norm_trains_on_the_batch_and_predicts_from_running_statistics(rng):
    layer, x = nn.BatchNorm1d(2, eps=0, dtype=np.float64), rng.normal(3, 2, size=(8, 2))
    np.testing.assert_allclose(layer(x).numpy(), (x - x.mean(0)) / x.std(0))
    mean, variance = 0.1 * x.mean(0), 0.9 + 0.1 * x.var(0, ddof=1)
    np.testing.assert_allclose(layer.predict(x[:1]), (x[:1] - mean) / np.sqrt(variance))
    assert layer.num_batches_tracked.item() == 1
    assert not layer.running_var.requires_grad


def test_normalising_survives_a_large_offset_and_a_constant():
    for layer, shape in (nn.LayerNorm(2), (1, 2)), (nn.BatchNorm1d(1), (2, 1)):
        np.testing.assert_allclose(
            layer(np.reshape([1e6, 1e6 + 2], shape)).numpy().ravel(), [-1, 1], atol=1e-4
        )
        assert not layer(np.full(shape, 7)).numpy().any()


def test_lstm_is_its_formula(rng):
    layer, x = nn.LSTM(3, 2, dtype=np.float64), rng.normal(size=(5, 3))
    (w_ih, w_hh, b_ih, b_hh), h, c = layer.state_dict().values(), np.zeros(2), np.zeros(2)
    output, (_, last_c) = layer.predict(x)
    for t in range(5):
        total = (w_ih @ x[t] + b_ih + w_hh @ h + b_hh).reshape(4, 2)
        i, f, _, o = 1 / (1 + np.exp(-total))
        c = f * c + i * np.tanh(total[2])
        h = o * np.tanh(c)
        np.testing.assert_allclose(output[t], h)
    np.testing.assert_allclose(last_c, [c])


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_sequence_can_come_in_parts(kind, rng):
    layer, x = kind(3, 2, 2, dtype=np.float64), rng.normal(size=(6, 4, 3))
    np.testing.assert_allclose(layer(x[2:], layer(x[:2])[1])[0].numpy(), layer(x)[0].numpy()[2:])


def test_recurrent_dropout_falls_between_layers_only(rng):
    layer = nn.GRU(3, 2, 2, dropout=1.0)
    (a, first), (b, second) = layer(rng.normal(size=(4, 3))), layer(rng.normal(size=(4, 3)))
    assert a.tolist() == b.tolist() and a.numpy().all()
    assert first[0].tolist() != second[0].tolist()


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (nn.Linear(3, 1), (8, 4), "takes 3 features"),
        (nn.Conv2d(1, 2, 3), (8, 28, 28), r"takes shape \(batch, 1, height, width\)"),
        (nn.Conv1d(1, 2, 3), (2, 2, 1, 9), r"takes shape \(batch, channels, length\)"),
        (nn.Conv2d(1, 2, 3, dilation=2), (1, 1, 9, 4), r"has a window of \(5, 5\)"),
        (nn.MaxPool2d(2), (4, 4), "takes shape"),
        (nn.AvgPool1d(3), (1, 1, 2), "has a window"),
        (nn.Flatten(), (4,), "merges axes 1 to -1"),
        (nn.Unflatten(1, (2, -1)), (4, 5), "splits axis 1"),
        (nn.BatchNorm1d(3), (1, 3), "needs two values"),
        (nn.BatchNorm1d(3), (4, 1), r"takes shape \(batch, 3\) or"),
        (nn.BatchNorm2d(3), (4, 3, 5), "takes shape"),
        (nn.LSTM(3, 2), (5, 4, 2), r"takes shape \(time, batch, 3\)"),
        (nn.GRU(3, 2, batch_first=True), (4, 0, 3), "takes .* at least one time step"),
    ],
)
def test_a_wrong_shape_is_named_with_its_layer(layer, shape, message):
    with pytest.raises(ValueError, match=f'{type(layer).__name__} "hidden" {message}') as error:
        nn.Sequential({"hidden": layer})(np.zeros(shape))
    assert str(shape) in str(error.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Linear(2.5, 1), "in_features must be a whole number"),
        (lambda: nn.Linear(2, 0), "out_features must be a whole number of at least 1"),
        (lambda: nn.Linear(1, 1)([["a"]]), "text"),
        (lambda: F.linear([[1.0]], [[1.0], [2.0]], [1.0]), r"got \[\(1, 1\), \(2, 1\), \(1,\)\]"),
        (lambda: nn.Conv2d(1, 1, (3, 3, 3)), "kernel_size must be a number, or 2"),
        (lambda: nn.Conv2d(1, 1, 3, stride=0), "stride"),
        (lambda: nn.Conv2d(1, 1, 3, 2, "same"), "needs a stride of 1"),
        (lambda: nn.Conv2d(1, 1, 3, padding="full"), "'same', 'valid'"),
        (lambda: nn.Conv1d(3, 4, 1, groups=2), "must divide"),
        (lambda: nn.MaxPool2d(2, padding=2), "more than half"),
        (lambda: nn.Dropout(50), "p must be from 0 to 1"),
        (lambda: nn.Embedding(3, 2)([0, -1]), "index -1 is not a whole number from 0 to 2"),
        (lambda: nn.Embedding(3, 2)([3]), "index 3"),
        (lambda: nn.Embedding(3, 2)([0.5]), "index 0.5"),
        (lambda: nn.Embedding(3, 2, 3), "padding_idx 3"),
        (lambda: nn.LayerNorm(3)(np.zeros((3, 1))), r"ends in \(3,\), got shape \(3, 1\)"),
        (lambda: nn.RNN(1, 1, nonlinearity="sin"), "nonlinearity"),
        (lambda: nn.RNN(1, 2)(np.zeros((5, 4, 1)), np.zeros((4, 2))), r"state of shape \(1, 4, 2\)"),
        (lambda: nn.LSTM(1, 2)(np.zeros((5, 4, 1)), np.zeros((1, 4, 2))), r"pair \(h, c\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_image_layers_hand_on_their_memory_order():
    x = np.zeros((5, 1, 8, 8))
    for layer in nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.AvgPool2d(2, 1, 1):
        x = layer(x)
        assert np.moveaxis(x.numpy(), 0, -1).flags.c_contiguous, layer


@pytest.mark.parametrize("compile", [False, "always"])
def test_a_last_batch_of_one_row_uses_the_running_statistics(compile):
    tg.manual_seed(0)
    X = np.random.default_rng(0).normal(size=(9, 2))
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Linear(3, 2))
    optimizer = tg.optim.SGD(model.parameters(), lr=0.05)
    history = tg.fit(
        model, X, X, loss=nn.MSELoss(), optimizer=optimizer, epochs=8, batch_size=4, compile=compile
    )
    assert history.compiled == bool(compile)
    assert model[1].num_batches_tracked.item() == 16 and history.loss[-1] < history.loss[0]
    compiled = tg.jit(model.train().forward)
    for row in X[:4, None]:
        np.testing.assert_allclose(compiled(row).numpy(), model.predict(row), rtol=1e-4)
    assert compiled.compiled
