"""A readable autograd engine on NumPy that draws its graphs and trains small networks as machine code."""

from tinygrad_nn import classic, nn, optim, viz
from tinygrad_nn.autograd import (
    AnomalyError,
    GradientError,
    Tensor,
    as_tensor,
    detect_anomaly,
    enable_grad,
    functional_call,
    grad,
    gradcheck,
    hessian,
    jacobian,
    jvp,
    logsumexp,
    manual_seed,
    no_grad,
    op,
    random,
    value_and_grad,
    vjp,
    vmap,
)
from tinygrad_nn.checkpoint import load, save
from tinygrad_nn.classic import explain
from tinygrad_nn.staging import TraceError, jit
from tinygrad_nn.training import Checkpoint, History, Run, fit
from tinygrad_nn.viz import draw, draw_network

__version__ = "0.1.0"

__all__ = [
    "AnomalyError",
    "Checkpoint",
    "GradientError",
    "History",
    "Run",
    "Tensor",
    "TraceError",
    "as_tensor",
    "classic",
    "detect_anomaly",
    "draw",
    "draw_network",
    "enable_grad",
    "explain",
    "fit",
    "functional_call",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "logsumexp",
    "manual_seed",
    "nn",
    "no_grad",
    "op",
    "optim",
    "random",
    "save",
    "value_and_grad",
    "viz",
    "vjp",
    "vmap",
]
