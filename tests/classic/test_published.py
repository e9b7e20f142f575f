import numpy as np
import pytest

import tinygrad_nn as tg


@pytest.fixture
def compiled(monkeypatch):
    """Whether each call of `fit` ran as machine code."""
    flags, fit = [], tg.fit
    monkeypatch.setattr(tg, "fit", lambda *args, **options: flags.append(fit(*args, **options).compiled))
    return flags


def test_mazur(example):
    published = example("published")
    np.testing.assert_allclose(published.mazur(), list(published.MAZUR.values()), rtol=0, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("hidden", "least"), [(3, 0.846), (6, 0.863), (12, 0.88), (24, 0.862)])
def test_sonar(example, data, compiled, hidden, least):
    assert example("published").sonar(data / "sonar", hidden).mean() >= least
    assert compiled == [True] * 10


@pytest.mark.slow
def test_nettalk(example, data, compiled):
    common, dictionary, after_five_passes = example("published").nettalk(data / "nettalk")
    assert common >= 0.97 and dictionary >= 0.77 and after_five_passes >= 0.89
    assert compiled == [True, True]


@pytest.mark.slow
def test_steering_on_real_frames(example, data):
    result = example("driving.real").experiment(data / "driving")
    assert result.predictions.shape == (5, 200)
    assert result.errors.mean() <= 0.32
