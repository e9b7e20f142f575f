"""A trainable table of vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.nn import init
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import check_labels, whole
from tinygrad_nn.nn.module import Module, Parameter


def embedding(indices: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """Row i of `weight` for each index i; see `Embedding`."""
    indices, weight = as_tensor(indices).array, floating(weight)
    check_labels("embedding index", indices, len(weight))
    indices = indices.astype(np.intp)
    rows = weight[wrap(indices)]
    if padding_idx is None:
        return rows
    return np.where((indices == padding_idx % len(weight))[..., None], rows.detach(), rows)


class Embedding(Module):
    """Looks up a row of the weights for each index: from (...) to (..., embedding_dim).

    The row `padding_idx` starts as zeros and gets no gradient.

    >>> Embedding(10, 3)([[1, 9], [0, 0]]).shape
    (2, 2, 3)
    """

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, dtype: Any = np.float32
    ) -> None:
        self.num_embeddings = whole("num_embeddings", num_embeddings)
        self.embedding_dim = whole("embedding_dim", embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"padding_idx {padding_idx} is not one of the {num_embeddings} rows")
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = Parameter(np.zeros((num_embeddings, embedding_dim), dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new weights from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, indices: Any) -> Tensor:
        return embedding(indices, self.weight, self.padding_idx)
