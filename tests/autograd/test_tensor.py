"""What users hand to a Tensor, and what they take out of it."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nn as tg
from tinygrad_nn import Tensor
from tinygrad_nn.autograd.names import name_of


@pytest.fixture
def t():
    return Tensor([1.0, 2.0], requires_grad=True)


def test_dtype_is_numpys_unless_a_gradient_needs_floats():
    assert [Tensor(x).dtype for x in (1, 1.0, True, np.float32(1))] == [
        np.int64,
        np.float64,
        bool,
        np.float32,
    ]
    assert Tensor([1, 2], requires_grad=True).dtype == np.float64
    assert (Tensor([1], dtype=np.float32) * 2.5 + 1).dtype == np.float32
    with pytest.raises(TypeError, match=r"only floating-point.*int32"):
        Tensor([1], dtype=np.int32, requires_grad=True)


def test_any_layout_of_the_same_numbers_gives_the_same_gradient(tmp_path):
    plain = np.arange(6.0).reshape(3, 2)
    np.save(tmp_path / "x.npy", plain)
    for data in (
        plain.tolist(),
        plain.astype(np.uint8),
        plain.astype(">f8"),
        np.asfortranarray(plain),
        np.repeat(plain, 2, axis=1)[:, ::2],
        np.broadcast_to(plain, (3, 2)),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        pd.DataFrame({"b": [0, 2, 4], "a": [1.0, 3, 5]}, index=[7, 7, 0]),
    ):
        assert_array_equal(Tensor(data), plain)
        for f in (lambda w, data=data: w * data, lambda w, data=data: data * w):
            assert_array_equal(tg.grad(lambda w, f=f: f(w).sum())(np.ones((3, 2))), plain)


def test_an_array_on_the_left_gives_a_tensor(t):
    for left in (np.array([2.0, 3.0]), pd.Series([2, 3], index=[1, 0]), [2, 3]):
        t.grad = None
        (left * t).sum().backward()
        assert t.grad.tolist() == [2, 3]
    assert isinstance(np.float32(2) * t, Tensor)
    assert isinstance(np.eye(2) @ t, Tensor)


def write_into_an_array(t):
    np.zeros(2)[:] = t


def write_into_an_element(t):
    np.zeros(2)[0] = t[0]


def add_into_an_array(t):
    total = np.zeros(2)
    total += t


@pytest.mark.parametrize(
    "lose",
    [
        lambda t: np.array([t, t]),
        lambda t: np.array([t[0], t[1]]),
        lambda t: np.sum([t[0], t[1]]),
        lambda t: float(t[0]),
        lambda t: complex(t[0]),
        lambda t: math.exp(t[0]),
        lambda t: np.float64(t[0]),
        lambda t: np.ones(2).dot(t),
        lambda t: np.full(2, t[0]),
        lambda t: np.full_like(np.ones(2), t[0]),
        lambda t: np.copyto(np.zeros(2), t),
        lambda t: np.exp(t, out=np.zeros(2)),
        lambda t: np.cumsum(t, out=np.zeros(2)),
        lambda t: Tensor([0, 0]).assign(t),
        lambda t: Tensor([0, 0]).fill(t[0]),
        lambda t: Tensor([0, 0]).__setitem__(slice(2), [t[0], 1]),
        np.asarray,
        Tensor,
        write_into_an_array,
        write_into_an_element,
        add_into_an_array,
    ],
)
def test_a_conversion_that_would_lose_the_gradient_is_refused(t, lose):
    with pytest.raises((TypeError, ValueError)) as caught:
        lose(t)
    error = caught.value.__cause__ or caught.value  # NumPy wraps an error from writing one element
    assert all(cure in str(error) for cure in ("np.stack", ".numpy()", ".item()"))
    with tg.no_grad():
        lose(t)


def test_the_numbers_can_be_asked_for(t):
    assert f"{t[0]:.3f}" == "1.000"
    assert (t[1].item(), t.tolist(), round(t[1] / 3, 2), int(t[1]), 2 in t) == (2, [1, 2], 0.67, 2, True)
    assert (
        repr(Tensor([1], True, np.float32, "w"))
        == "Tensor([1.], dtype=float32, requires_grad=True, name='w')"
    )
    with pytest.raises(ValueError, match="read-only"):
        t.numpy()[0] = 5


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("numpy.fft.fft", np.fft.fft),
        ("numpy.unique", np.unique),
        ("numpy.linalg.qr", lambda t: np.linalg.qr(t[:, None])),
        ("numpy.spacing", np.spacing),
        ("numpy.subtract.reduce", np.subtract.reduce),
    ],
)
def test_a_function_with_no_rule_is_named(t, name, call):
    with pytest.raises(TypeError, match=f"^{name} has no gradient rule"):
        call(t)
    call(t.detach())


def test_a_function_with_no_gradient_to_lose_just_works(t):
    assert np.argmax(t) == 1
    assert np.allclose(t, [1, 2])
    assert np.argsort(-t).tolist() == [1, 0]
    assert np.isnan(t).tolist() == [False, False]
    assert np.zeros_like(t).tolist() == [0, 0]
    assert t[t > 1].tolist() == t[np.where(t > 1)].tolist() == [2]


@pytest.mark.parametrize(
    "call",
    [
        lambda t: Tensor([1j]),
        lambda t: Tensor([1], dtype=complex),
        lambda t: t * 1j,
        lambda t: t.astype(complex),
        lambda t: np.concatenate([t, [1j]]),
        lambda t: np.einsum("i,i", t, np.array([1j, 2])),
        lambda t: tg.grad(np.sin)(1j),
    ],
)
def test_complex_numbers_are_refused(t, call):
    with pytest.raises(TypeError, match="expected real numbers, got complex numbers"):
        call(t)


def test_text_and_masked_values_are_refused():
    assert Tensor(np.ma.array([1.0])).tolist() == [1]
    for data in (["1"], [1.0, None], np.ma.array([1.0], mask=True)):
        with pytest.raises(TypeError, match=r"text|mask"):
            Tensor(data)


def test_an_index_out_of_range_is_named(run):
    pick = tg.jit(lambda x, index: x[index])
    x = Tensor([1.0, 2.0, 3.0])
    assert run(pick, x, np.array([-3])).tolist() == [1]
    for _ in range(3):
        pick(x, np.array([0]))
    for wrong in (3, -4):
        with pytest.raises(IndexError, match=str(wrong)):
            run(pick, x, np.array([wrong]))


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"one shape, got \[\(\), \(2,\)\]", lambda t: np.stack([t, t[0]])),
        ("lengths 2 and 3 for 'i'", lambda t: np.einsum("i,i", t, np.ones(3))),
        ("subscripts 'ij' for 1 axes", lambda t: np.einsum("ij", t)),
        ("names 2 operands, and got 1", lambda t: np.einsum("i,i", t)),
        ("each output axis once", lambda t: np.einsum("i->j", t)),
        ("2 elements into 3 equal parts", lambda t: np.split(t, 3)),
        ("not 'mean'", lambda t: np.pad(t, 1, "mean")),
        ("length 3, got 2 and 2", lambda t: np.cross(t, t)),
        ("no norm of order 'nuc'", lambda t: np.linalg.norm(t, "nuc")),
        (r"against axes \(0,\) of shape \(3,\)", lambda t: np.tensordot(t, np.ones(3), 1)),
    ],
)
def test_bad_arguments_are_named(t, message, call):
    with pytest.raises(ValueError, match=message):
        call(t)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_copy_of_a_leaf_is_a_leaf_of_its_own(t, clone):
    t.name, t.grad = "t", [3, 4]
    twin = clone(t)
    twin.sum().backward()
    twin.data[0] = 9
    assert (twin.name, twin.grad.tolist(), t.grad.tolist(), t.tolist()) == ("t", [4, 5], [3, 4], [1, 2])


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_result_keeps_the_gradient(clone):
    assert tg.grad(lambda x: clone({"x": x})["x"] * clone(x))(3.0) == 6


def test_the_graph_can_name_an_input_that_needs_no_gradient(t):
    product = t * tg.as_tensor(Tensor(2.0, name="x"), np.float32)
    assert name_of(product._node.inputs[1]) == "x"
    frozen = Tensor([1.0], name="weight")
    frozen.data = [2.0]
    assert name_of(frozen.array) == "weight"
    assert name_of(np.ones(1)) is None


def test_ndarrays_methods_are_there():
    plain = np.array([[3.0, 1.0], [0.5, 2.0]])
    names = "sum mean prod max min var std cumsum cumprod ravel flatten squeeze trace diagonal round conj"
    for name in names.split():
        assert_array_equal(getattr(Tensor(plain), name)(), getattr(plain, name)())
    x = Tensor(plain)
    assert_array_equal(x.reshape(4, 1, order="F"), plain.reshape(4, 1, order="F"))
    assert_array_equal(x.flatten("F"), plain.flatten("F"))
    x.sort(axis=0)
    assert_array_equal(x, np.sort(plain, axis=0))
