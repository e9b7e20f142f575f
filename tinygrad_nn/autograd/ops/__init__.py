"""The built-in ops, by family. Importing them fills the table that `Tensor` reads.

In the rules, `g` is the gradient for the op's output and `y` is that output.
"""

from tinygrad_nn.autograd.ops import activations, arithmetic, indexing, products, reductions, shaping, ufuncs

__all__ = ["activations", "arithmetic", "indexing", "products", "reductions", "shaping", "ufuncs"]
