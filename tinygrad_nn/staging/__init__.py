"""The one bridge from Tensors to the compiler."""

from tinygrad_nn.compiler.trace import TraceError
from tinygrad_nn.staging.jit import jit

__all__ = ["TraceError", "jit"]
