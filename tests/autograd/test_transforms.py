import itertools
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn
from tinygrad_nn.autograd import tape

X = np.array([0.5, -1.0, 2.0])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("n", [2, 9])
def test_scipys_own_derivatives_come_out(n, run):
    def derivatives(x, v):
        return (
            tg.value_and_grad(rosenbrock)(x),
            tg.hessian(rosenbrock)(x),
            tg.jvp(tg.grad(rosenbrock), (x,), (v,)),
        )

    x, v = np.random.default_rng(0).normal(size=(2, n))
    (value, gradient), hessian, (_, product) = run(derivatives, x, v)
    assert_allclose(value, optimize.rosen(x))
    assert_allclose(gradient, optimize.rosen_der(x))
    assert_allclose(hessian, optimize.rosen_hess(x))
    assert_allclose(product, optimize.rosen_hess_prod(x, v))


def test_inner_and_outer_arguments_are_told_apart(run):
    assert run(tg.grad(lambda x: x * tg.grad(lambda y: x * y)(1.0)), 2.0) == 4
    assert run(tg.grad(lambda x: x * tg.grad(lambda y: x + y)(x)), 2.0) == 1
    assert tg.grad(lambda x: tg.jvp(lambda y: x * y, (x,), (x,))[1])(3.0) == 6
    assert tg.grad(lambda x: tg.vjp(np.sin, 0.0)[1](x * x)[0])(3.0) == 6
    assert tg.grad(tg.grad(tg.grad(tg.grad(lambda x: x**3))))(2) == 0


def test_arrays_in_give_fresh_arrays_out():
    x = X.astype(np.float32)
    results = [*tg.grad(lambda a, b: np.sum(a + b), (0, 1))(x, x), *tg.jvp(lambda x: x, (x,), (x,))]
    results += [tg.jacobian(lambda x: x)(x), tg.vmap(lambda x: x)(x), tg.grad(lambda x: 1.0)(x)]
    for result in results:
        assert (type(result), result.dtype, result.flags.writeable) == (np.ndarray, np.float32, True)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([x, *results], 2))
    assert isinstance(tg.grad(np.sin)(1), float)
    assert isinstance(tg.grad(np.sum)(Tensor(x)), Tensor)


TRANSFORMS = {
    "grad": lambda f: tg.grad(lambda x: f(x).sum()),
    "vjp": lambda f: lambda x: (lambda y, pullback: pullback(np.cos(y))[0])(*tg.vjp(f, x)),
    "jvp": lambda f: lambda x: tg.jvp(f, (x,), (np.cos(x),))[1],
    "jacobian": tg.jacobian,
    "vmap": lambda f: lambda x: tg.vmap(f)(np.stack([x, x / 2])),
}


def by_differences(name, f):
    """What the transform means, in plain NumPy."""

    def jacobian(x):
        return np.stack([(f(x + h) - f(x - h)) / 2e-4 for h in np.eye(len(x)) * 1e-4], -1)

    return {
        "grad": lambda x: jacobian(x).reshape(-1, len(x)).sum(0),
        "vjp": lambda x: np.cos(f(x)).ravel() @ jacobian(x).reshape(-1, len(x)),
        "jvp": lambda x: jacobian(x) @ np.cos(x),
        "jacobian": jacobian,
        "vmap": lambda x: np.stack([f(x), f(x / 2)]),
    }[name]


def curved(x):
    return np.tanh(x * x[::-1] + x[0]) / 2


@pytest.mark.parametrize("names", list(itertools.product(TRANSFORMS, repeat=3)), ids="-".join)
def test_transforms_nest_in_any_order(names):
    inner = TRANSFORMS[names[2]](curved)
    middle = TRANSFORMS[names[1]](inner)
    for name, f in zip(names, (middle, inner, curved)):
        assert_allclose(TRANSFORMS[name](f)(X), by_differences(name, f)(X), rtol=1e-5, atol=1e-5)


def test_pairs_of_transforms_compile(run):
    functions = tuple(a(b(curved)) for a, b in itertools.product(TRANSFORMS.values(), repeat=2))
    for nested, result in zip(functions, run(lambda x: [f(x) for f in functions], X)):
        assert_allclose(result, nested(X), atol=1e-12)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_result_keeps_the_graph_of_outside_tensors_and_leaves_their_grad_alone(transform):
    w = Tensor([0.3, 0.2, 0.1], requires_grad=True)
    f = transform(lambda x: curved(x * w))
    assert f(X).requires_grad
    assert w.grad is None
    assert tg.gradcheck(lambda: f(X))
    with tg.no_grad():
        plain = f(X)
    assert type(plain) is np.ndarray
    assert_allclose(plain, f(X).numpy())


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_compiled_function_can_be_transformed(transform):
    compiled = tg.jit(curved)
    for _ in range(3):
        assert_allclose(transform(compiled)(X), transform(curved)(X))


def test_nested_arguments_and_results():
    Pair = namedtuple("Pair", "a b")
    p = {"pair": Pair(2.0, [X]), "unused": 1}

    def f(p):
        return {"y": p["pair"].a * p["pair"].b[0], "z": (p["pair"].a,)}

    gradient = tg.grad(lambda p: f(p)["y"].sum())(p)
    assert (gradient["pair"].a, gradient["pair"].b[0].tolist(), gradient["unused"]) == (1.5, [2, 2, 2], 0)
    jacobian = tg.jacobian(f)(p)
    assert_allclose(jacobian["y"]["pair"].b[0], 2 * np.eye(3))
    assert jacobian["z"][0]["pair"].a == 1
    assert tg.vjp(f, p)[1]({"z": (10,), "y": [1, 0, 0]})[0]["pair"].a == 10.5
    assert_allclose(tg.jvp(f, (p,), ({"unused": 0, "pair": (1, [X])},))[1]["y"], 3 * X)
    assert tg.hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))


def test_aux_argnums_and_keywords():
    def f(a, b, scale=1):
        return a * b**2 * scale, {"b": b * 2, "note": "text"}

    aux = {"b": 6, "note": "text"}
    assert tg.grad(f, -1, has_aux=True)(2.0, 3.0, scale=10) == (120, aux)
    assert tg.value_and_grad(f, (1, 0), has_aux=True)(2.0, 3.0) == ((18, aux), (12, 9))
    assert tg.hessian(f, 1, has_aux=True)(2.0, 3.0) == (4, aux)
    assert tg.jvp(f, (2.0, 3.0), (1.0, 0.0), has_aux=True) == (18, 9, aux)
    assert tg.vjp(f, 2.0, 3.0, has_aux=True)[2] == aux
    assert tg.grad(lambda b: tg.grad(f, has_aux=True)(2.0, b)[1]["b"])(3.0) == 2


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 4), (60, 2)])
@pytest.mark.parametrize("budget", [100, 2**21])
def test_a_jacobian_is_the_same_by_rows_by_batches_and_by_columns(shape, budget, monkeypatch):
    monkeypatch.setattr(tape, "_BATCH_ELEMENTS", budget)
    generator = np.random.default_rng(0)
    A, x = generator.normal(size=(*shape, 2, 3)), generator.normal(size=(2, 3))
    expected = A * np.cos(np.tensordot(A, x))[..., None, None]
    assert_allclose(tg.jacobian(lambda x: np.sin(np.tensordot(A, x)))(x), expected, strict=True)
    tracked = Tensor(x, requires_grad=True)
    assert_allclose(tg.jacobian(lambda x: np.sin(np.tensordot(A, x)))(tracked).numpy(), expected, strict=True)


def test_a_model_as_a_function_of_its_weights():
    model = nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 1))
    weights = model.state_dict()
    gradients = tg.grad(lambda weights: tg.functional_call(model, weights, X))(weights)
    model(X).backward()
    for name, parameter in model.named_parameters():
        assert_allclose(gradients[name], parameter.grad.numpy())
    with pytest.raises(ValueError, match='no parameter "weight"'):
        tg.functional_call(model, {"weight": 0}, X)
    with pytest.raises(ValueError, match=r'"0.bias" has shape \(2,\)'):
        tg.functional_call(model, {"0.bias": 0}, X)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"scalar result, got shape \(3,\)", lambda: tg.grad(np.sin)(X)),
        ("has_aux=True if", lambda: tg.grad(lambda x: (x, x))(1.0)),
        (r"must return \(result, aux\)", lambda: tg.grad(np.sin, has_aux=True)(1.0)),
        ("for a vector, pass np.array", lambda: tg.grad(lambda x: np.sum(x**2))([1.0, 2.0])),
        ("real numbers, got Linear", lambda: tg.grad(lambda model: model(X))(nn.Linear(3, 1))),
        ("returned None", lambda: tg.grad(lambda x: None)(1.0)),
        ("argnums is 1, but the call has 1", lambda: tg.grad(np.sin, 1)(1.0)),
        ("twice", lambda: tg.grad(np.sin, (0, -1))(1.0)),
        ("as tuples", lambda: tg.jvp(np.sin, X, X)),
        (r"tangent of shape \(3,\), got shape \(\)", lambda: tg.jvp(np.sin, (X,), (1.0,))),
        ("cotangent like", lambda: tg.vjp(lambda x: (x, x), 1.0)[1](1.0)),
    ],
)
def test_misuse_is_named(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
