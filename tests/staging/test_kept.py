"""`fit` keeps its compiled steps on the optimiser, for the next `fit`."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.training.helpers import Descent, assert_close, network, table, train, weights
from tinygrad_nn import nn, optim
from tinygrad_nn.staging import kept
from tinygrad_nn.staging.recording import Recording


def test_a_second_fit_traces_nothing(monkeypatch):
    model = network()
    options = {"loss": nn.MSELoss(), "optimizer": optim.Adam(model.parameters()), "compile": "always"}
    train(model, **options)
    monkeypatch.setattr(Recording, "run", None)
    assert train(model, *table(seed=1), **options).compiled


def test_each_fit_follows_what_has_changed():
    def results(compile):
        model, loss = network(), nn.MSELoss()
        optimizer, histories = optim.SGD(model.parameters(), lr=0.01, momentum=0.5), []

        def again(*data, **options):
            options = {"loss": loss, "optimizer": optimizer, "compile": compile, "epochs": 2} | options
            histories.append(train(model, *data or table(16), **options))

        again()
        again(*table(16, seed=1), shuffle=False)
        again(*table(32, seed=2), validation=0.25)
        again(callbacks=[optim.lr_scheduler.ExponentialLR(optimizer, 0.5)])
        again(sample_weight=np.arange(16.0))
        again(loss=nn.L1Loss())
        loss.reduction = "sum"
        again()
        model[0].requires_grad_(False)
        again()
        model.load_state_dict(network(seed=3).state_dict())
        again(*table(32, seed=4), validation=0.25)
        assert all(history.compiled == bool(compile) for history in histories)
        return [*weights(model), *(x for each in histories for x in each.loss + each.validation_loss)]

    assert_close(results("always"), results(False))


def test_a_model_that_stores_its_activations_compiles():
    class Storing(nn.Module):
        def __init__(self):
            self.layers, self.output = network(), None

        def forward(self, x):
            self.output = self.layers(x)
            return self.output

    def result(compile):
        model = Storing()
        assert train(model, *table(16), compile=compile).compiled == bool(compile)
        return [*weights(model), *model.output.numpy().flat]

    assert_close(result("always"), result(False))


def test_tiny_fits_add_up_to_a_compile():
    model = network()
    options = {"loss": nn.MSELoss(), "optimizer": optim.SGD(model.parameters()), "compile": True}
    compiled = [train(model, epochs=20, **options).compiled for _ in range(6)]
    assert compiled == [False] * 5 + [True]  # five repeats of the first


def test_large_models_do_not_pile_up_and_data_is_not_kept():
    X, y, held = np.ones((2, 300), np.float32), np.ones((2, 300), np.float32), []
    gc.disable()
    try:
        for _ in range(3 * kept._MOST_OWNERS):
            model, x = nn.Linear(300, 300), X.copy()
            assert train(model, x, y, lr=1e-4, epochs=1, compile="always").compiled
            held.append((weakref.ref(model.weight), weakref.ref(x)))
        assert sum(weight() is not None for weight, _ in held) <= kept._MOST_OWNERS
        assert all(data() is None for _, data in held[:-1])
    finally:
        gc.enable()


def test_a_step_that_cannot_be_compiled_trains_as_if_that_was_never_tried():
    class Noisy(Descent):
        def step(self):
            self.scale *= 0.9
            for parameter in self.parameters:
                parameter.data -= self.scale * (parameter.grad + self.rng.normal())

    def result(compile):
        model = network()
        optimizer = Noisy(model.parameters(), 0)
        optimizer.scale, optimizer.rng = np.array(0.1), np.random.default_rng(0)
        X, y = table()
        tg.fit(model, X, y, loss=nn.MSELoss(), optimizer=optimizer, epochs=2, batch_size=8, compile=compile)
        return weights(model)

    with pytest.warns(UserWarning, match="without compiling") as caught:
        np.testing.assert_array_equal(result("always"), result(False))
    assert [warning.filename for warning in caught] == [__file__]


def test_without_llvmlite_everything_runs_eagerly():
    script = """
import sys
sys.modules["llvmlite"] = None
import numpy as np, tinygrad_nn as tg
double = tg.jit(lambda x: 2 * x)
assert [double(np.ones(1))[0] for _ in range(4)] == [2] * 4 and not double.compiled
model = tg.nn.Linear(1, 1)
optimizer = tg.optim.Adam(model.parameters(), lr=0.1)
history = tg.fit(model, [[0], [1]], [1, 3], loss=tg.nn.MSELoss(), optimizer=optimizer, epochs=400,
                 batch_size=2, compile="always")
assert not history.compiled and history.loss[-1] < 1e-6
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


def test_tiny_fits_that_each_bring_a_new_loss_stay_eager():
    model, X = nn.Linear(2, 1), np.ones((50, 2))
    settings = {"optimizer": optim.SGD(model.parameters()), "epochs": 1, "batch_size": 1}
    assert not any(tg.fit(model, X, X[:, 0], loss=nn.MSELoss(), **settings).compiled for _ in range(10))
