"""The built-in ops, by family. Importing them fills the table that `Tensor` reads.

In the rules, `g` is the gradient for the op's output and `y` is that output.
"""

from tinygrad_nn.autograd.ops import (  # noqa: F401
    activations,
    arithmetic,
    assembling,
    contractions,
    indexing,
    linalg,
    numerical,
    probability,
    products,
    reductions,
    shaping,
    statistics,
    ufuncs,
    windows,
)
