"""The solver "lbfgs": SciPy's L-BFGS-B on a compiled loss and gradient."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from tinygrad_nn import nn
from tinygrad_nn.arrays import Array
from tinygrad_nn.autograd import Tensor, enable_grad, op
from tinygrad_nn.autograd.tensor import wrap
from tinygrad_nn.nn.utils import gradients_to_vector, parameters_to_vector, vector_to_parameters
from tinygrad_nn.sklearn.network import PenalisedLoss, Weights, build, weights_of
from tinygrad_nn.staging import jit
from tinygrad_nn.training.data import Examples, is_sparse
from tinygrad_nn.training.epochs import pays_to_compile

if TYPE_CHECKING:
    from tinygrad_nn.sklearn.base import BaseMLP


def _forward(network: nn.Sequential, X: Any) -> Callable[[], Tensor]:
    """The network's output for all of X. Made dense all at once, a sparse X might not fit in memory."""
    if not is_sparse(X):
        inputs = wrap(np.ascontiguousarray(X))
        return lambda: network(inputs)
    first, rest = network[0], network[1:]
    product = op(lambda weight: X @ weight.T, lambda grad, output, weight: (X.T @ grad).T)
    return lambda: rest(product(first.weight) + first.bias)


def minimise(mlp: BaseMLP, examples: Examples) -> tuple[Weights, list[float], float]:
    """Go on from the estimator's weights. Returns the new ones, each iteration's loss and the final loss."""
    # The line search compares losses that differ by less than float32 can tell.
    network = build((mlp.coefs_, mlp.intercepts_), mlp.activation).astype(np.float64)
    parameters = list(network.parameters())
    forward, target = _forward(network, examples.X.astype(np.float64, copy=False)), Tensor(examples.y)
    loss = PenalisedLoss(parameters, mlp.out_activation_, mlp.alpha, examples.weight)
    weight = np.ones(len(examples)) if examples.weight is None else examples.weight.astype(np.float64)
    shares = Tensor(weight / weight.sum())

    def loss_and_gradient(vector: np.ndarray) -> tuple[Array, Array]:
        vector_to_parameters(vector, parameters)
        value = (loss(forward(), target) * shares).sum()
        value.backward()
        gradient = gradients_to_vector(parameters)
        for parameter in parameters:
            parameter.grad = None
        return value.array, gradient.array

    losses: list[float] = []

    def after_iteration(intermediate_result: Any) -> None:  # SciPy goes by the argument's name
        losses.append(float(intermediate_result.fun))
        if mlp.verbose:
            print(f"Iteration {len(losses)}, loss = {losses[-1]:.8f}")

    calls = min(mlp.max_iter, mlp.max_fun)
    compiled = not is_sparse(examples.X) and pays_to_compile(True, calls, examples.X.size)
    with enable_grad(), np.errstate(all="ignore"):  # a trial step may overflow, and is then taken back
        result = minimize(
            jit(loss_and_gradient) if compiled else loss_and_gradient,
            parameters_to_vector(parameters).numpy(),
            method="L-BFGS-B",
            jac=True,
            callback=after_iteration,
            options={"maxiter": mlp.max_iter, "maxfun": mlp.max_fun, "gtol": mlp.tol},
        )
    if not np.isfinite(result.fun) or not np.isfinite(result.x).all():
        raise FloatingPointError(f"the loss became {result.fun}")
    if not result.success:
        warnings.warn(
            f"lbfgs failed to converge after {result.nit} iterations ({result.message}). "
            "Raise max_iter and max_fun, or scale the data.",
            ConvergenceWarning,
            stacklevel=2,
        )
    vector_to_parameters(result.x, parameters)
    return weights_of(parameters), losses, float(result.fun)
