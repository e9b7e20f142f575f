"""The engine. Start reading at `tensor`, `op` and `backward`."""

from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.anomaly import AnomalyError, detect_anomaly
from tinygrad_nn.autograd.gradcheck import GradientError, gradcheck
from tinygrad_nn.autograd.modes import enable_grad, no_grad
from tinygrad_nn.autograd.op import op
from tinygrad_nn.autograd.ops.activations import logsumexp
from tinygrad_nn.autograd.random import manual_seed
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.autograd.transforms import functional_call, grad, hessian, jacobian, jvp, value_and_grad, vjp
from tinygrad_nn.autograd.vmap import vmap

__all__ = [
    "AnomalyError",
    "GradientError",
    "Tensor",
    "as_tensor",
    "detect_anomaly",
    "enable_grad",
    "functional_call",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jvp",
    "logsumexp",
    "manual_seed",
    "no_grad",
    "op",
    "ops",
    "value_and_grad",
    "vjp",
    "vmap",
]
