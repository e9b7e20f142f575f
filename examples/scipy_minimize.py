"""Find the shape of a hanging chain with SciPy, which gets its gradient and Hessian from plain NumPy code."""

import numpy as np
from scipy.optimize import minimize

import tinygrad_nn as tg

LINKS, LENGTH, STIFFNESS = 12, 0.125, 200.0


def energy(inner):
    """Gravity plus the stretch of each link. The ends are fixed at (0, 0) and (1, 0)."""
    joints = np.vstack([[0, 0], inner.reshape(-1, 2), [1, 0]])
    lengths = np.linalg.norm(np.diff(joints, axis=0), axis=1)
    return joints[:, 1].sum() + STIFFNESS / 2 * np.sum((lengths - LENGTH) ** 2)


along = np.linspace(0, 1, LINKS + 1)[1:-1]
start = np.column_stack([along, 2 * along * (along - 1)]).ravel()

results = {
    "finite differences": minimize(energy, start, method="BFGS"),
    "our gradient": minimize(tg.value_and_grad(energy), start, jac=True, method="BFGS"),
    "and our Hessian": minimize(
        energy, start, jac=tg.grad(energy), hess=tg.hessian(energy), method="trust-exact"
    ),
}
for name, result in results.items():
    print(f"{name:>18}: energy {result.fun:.6f} after {result.nit} steps and {result.nfev} evaluations")
