"""Compiled, each layer and loss gives what it gives eagerly."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.nn.cases import LAYERS, LOSSES, NOT_SMOOTH, OURS, score, tracked
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.arrays import leaves, map_nested

CASES = LAYERS + LOSSES + OURS + NOT_SMOOTH
FIRST_OF_ITS_KIND = {case.kind: case for case in reversed(CASES)}.values()


def train(case, dtype, wrapper):
    """Everything that five steps and an evaluation give or change."""
    tg.manual_seed(0)
    module = case.build(nn).astype(dtype)
    # Multiplying the inputs by ones that are trained brings their gradients into the comparison.
    gains = tracked(map_nested(np.ones_like, case.inputs(dtype=dtype)), Tensor)
    trained = [gain for gain in leaves(gains) if gain.requires_grad] + list(module.parameters())
    optimizer = optim.SGD(trained, lr=1e-3)

    @wrapper
    def step(inputs):
        optimizer.zero_grad()
        factors = iter(leaves(gains))
        outputs = module(*map_nested(lambda x: next(factors) * x, inputs))
        score(outputs).backward()
        if "Loss" not in case.kind:  # a loss's inputs must stay in its domain
            optimizer.step()
        return outputs

    seen = []
    for number in range(6):
        module.train(number < 5)
        seen += [x.numpy() for x in leaves(step(case.inputs(number, dtype))) + [x.grad for x in trained]]
        assert number != 4 or getattr(step, "compiled", True)
    return seen + list(module.state_dict().values())


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{case}-{dtype}", marks=[] if quick else [pytest.mark.slow])
        for case in CASES
        for dtype in ("float32", "float64")
        for quick in [dtype == "float32" and case in FIRST_OF_ITS_KIND]
    ],
)
def test_values_gradients_and_state(case, dtype):
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    for compiled, eager in zip(train(case, dtype, tg.jit), train(case, dtype, lambda f: f), strict=True):
        np.testing.assert_allclose(compiled, eager, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    ("module", "good", "bad", "message"),
    [
        (nn.CrossEntropyLoss(), [0, 2], [0, -1], "class label -1 "),
        (nn.NLLLoss([1, 2, 3]), [0, 2], [3, 0], "class label 3 "),
        (nn.BCEWithLogitsLoss(), np.ones((2, 3)), -np.ones((2, 3)), "got -1"),
        (
            lambda table, indices: nn.functional.embedding(indices, table.T),
            [0, 2],
            [0, 10**9],
            "index 1000000000 ",
        ),
    ],
)
def test_bad_labels_are_named_from_compiled_code(module, good, bad, message):
    compiled, scores = tg.jit(lambda o, t: module(o, t)), np.zeros((2, 3))
    for _ in range(3):
        compiled(scores, np.array(good))
    with pytest.raises(ValueError, match=message):
        compiled(scores, np.array(bad))


def test_extremes_and_ties():
    def gradients(x):
        x = Tensor(x, requires_grad=True)
        outputs = [nn.Softplus()(x), nn.GELU()(x), nn.MaxPool1d(2)(x)]
        outputs.append(nn.functional.cross_entropy(np.where(x < 0, -np.inf, x), np.eye(6)[None, 2]))
        score(outputs).backward()
        return [*outputs, x.grad]

    compiled, x = tg.jit(gradients), np.array([[-1000.0, 0, 1000, 1000, 0, 0]])
    for _ in range(3):
        for got, expected in zip(compiled(x), gradients(x)):
            np.testing.assert_allclose(got.numpy(), expected.numpy(), equal_nan=False)


def test_modes_freezing_loading_and_copying_after_compiling():
    def run(wrapper):
        tg.manual_seed(0)
        model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 1)).astype(float)
        optimizer, start = optim.SGD(model.parameters(), 0.1, 0.5), model.state_dict()

        @wrapper
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        seen = []
        changes = [
            model.train,
            model.eval,
            lambda: model[0].requires_grad_(False),
            lambda: model.load_state_dict(start),
        ]
        for change in changes:
            change()
            for _ in range(4):
                step(np.array([[1.0, 2.0], [0.0, -1.0], [3.0, 1.0]]))
            seen += [copy.deepcopy(model), pickle.loads(pickle.dumps((model, optimizer)))[0]]
        return [nn.utils.parameters_to_vector(twin.parameters()).numpy() for twin in seen]

    np.testing.assert_allclose(run(tg.jit), run(lambda f: f), atol=1e-12)


def lenet():
    first = nn.Conv2d(1, 6, 5, padding=2), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(6, 16, 5), nn.ReLU(), nn.AvgPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Dropout(), nn.Linear(400, 10))


class Reader(nn.Module):
    def __init__(self):
        self.lstm, self.answer = nn.LSTM(9, 40, batch_first=True), nn.Linear(40, 10)

    def forward(self, x):
        return self.answer(self.lstm(x)[0][:, -1])


@pytest.mark.slow
@pytest.mark.parametrize(("build", "shape"), [(lenet, (1, 28, 28)), (Reader, (50, 9))])
def test_whole_networks_in_fit_with_a_shorter_last_batch(build, shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(75, *shape)), rng.integers(10, size=75)

    def weights(compile):
        tg.manual_seed(0)
        model = build().astype(np.float64)
        settings = {"loss": nn.CrossEntropyLoss(), "epochs": 3, "batch_size": 32, "compile": compile}
        history = tg.fit(model, X, y, optimizer=optim.SGD(model.parameters(), 0.05, 0.9), **settings)
        assert history.compiled == bool(compile)
        return np.concatenate([array.ravel() for array in model.state_dict().values()])

    np.testing.assert_allclose(weights("always"), weights(False), atol=1e-10)
