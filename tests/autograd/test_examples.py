"""The engine's examples show what they say they show."""

import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_a_custom_op_passes_gradcheck_and_compiles():
    names = example("custom_op")
    assert names["compiled"].compiled
    assert_allclose(names["result"], names["slopes"](names["x"], names["a"]))


def test_scipy_finds_the_same_minimum_in_fewer_evaluations():
    differences, gradient, hessian = example("scipy_minimize")["results"].values()
    assert gradient.success
    assert hessian.success
    assert_allclose([gradient.fun, hessian.fun], differences.fun)
    assert hessian.nfev < gradient.nfev < differences.nfev


@pytest.mark.slow
def test_a_physics_informed_network_recovers_the_constant():
    names = example("physics_informed")
    assert names["step"].compiled
    assert names["k"].item() == pytest.approx(names["TRUE_K"], rel=0.01)
