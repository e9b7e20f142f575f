"""The engine. Start reading at `tensor`, `op` and `backward`."""

from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.modes import enable_grad, no_grad
from tinygrad_nn.autograd.op import op
from tinygrad_nn.autograd.random import manual_seed
from tinygrad_nn.autograd.tensor import Tensor, as_tensor

__all__ = ["Tensor", "as_tensor", "enable_grad", "manual_seed", "no_grad", "op", "ops"]
