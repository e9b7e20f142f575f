"""The native loop hands each step the right rows, whether it copies them or reads them in place."""

import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import nn, optim


class Cumulative(nn.Linear):
    def forward(self, x):
        return super().forward(np.cumsum(x, axis=1))  # this call is left to NumPy


@pytest.mark.parametrize(("batch_size", "shuffle"), [(1, True), (None, False), (3, False), (3, True)])
def test_calls_to_numpy_see_the_batch(batch_size, shuffle):
    X, losses = np.random.default_rng(0).normal(size=(11, 4)), []
    for compile in (False, "always"):
        tg.manual_seed(0)
        model = Cumulative(4, 1, dtype=np.float64)
        settings = {"epochs": 3, "batch_size": batch_size, "shuffle": shuffle, "compile": compile}
        history = tg.fit(
            model, X, X[:, 0], loss=nn.MSELoss(), optimizer=optim.SGD(model.parameters(), 0.01), **settings
        )
        losses.append(history.loss)
    assert history.compiled
    np.testing.assert_allclose(*losses, rtol=1e-12)
