"""Layers that bring their input to mean 0 and variance 1, then scale and shift it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Shape, check
from tinygrad_nn.autograd.tensor import Tensor, as_tensor
from tinygrad_nn.nn import init
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import fraction, per_axis, plain, whole
from tinygrad_nn.nn.module import Buffer, Module, Parameter


def _moments(x: Tensor, axes: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it, and their mean square."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, centred, centred.square().mean(axes, keepdims=True)


class _Norm(Module):
    _optional = ("weight", "bias")

    def __init__(self, shape: Shape, eps: float, weight: bool, bias: bool, dtype: Any) -> None:
        if not eps >= 0:
            raise ValueError(f"eps must be at least 0, got {eps}")
        self.eps = plain(eps)
        self.weight = Parameter(np.ones(shape, dtype)) if weight else None
        self.bias = Parameter(np.zeros(shape, dtype)) if bias else None

    def reset_parameters(self) -> None:
        """Go back to scaling by 1 and shifting by 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _BatchNorm(_Norm):
    #: The shapes that the layer takes, by their number of axes.
    shapes: dict[int, str]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        self.num_features = whole("num_features", num_features)
        super().__init__((num_features,), eps, affine, affine, dtype)
        self.momentum = None if momentum is None else fraction("momentum", momentum)
        self.affine, self.track_running_stats = affine, track_running_stats
        if track_running_stats:
            self.running_mean = Buffer(np.zeros(num_features, dtype))
            self.running_var = Buffer(np.ones(num_features, dtype))
            self.num_batches_tracked = Buffer(np.zeros((), np.int64))

    def reset_parameters(self) -> None:
        """Go back to scaling by 1 and shifting by 0, and forget the running statistics."""
        super().reset_parameters()
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def _track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        batches = self.num_batches_tracked.array = self.num_batches_tracked.array + 1
        share = 1 / batches.astype(mean.dtype) if self.momentum is None else self.momentum
        unbiased = variance.array * (count / (count - 1))
        for running, latest in (self.running_mean, mean.array), (self.running_var, unbiased):
            running.array = (1 - share) * running.array + share * latest.reshape(-1)

    def forward(self, x: Any) -> Tensor:
        own = self.running_mean if self.track_running_stats else self.weight
        x = floating(x) if own is None else as_tensor(x, own.dtype)
        if x.ndim not in self.shapes or x.shape[1] != self.num_features:
            expected = " or ".join(self.shapes.values()).format(n=self.num_features)
            raise ValueError(f"{self._title()} takes shape {expected}, got shape {x.shape}")
        across = (self.num_features, *[1] * (x.ndim - 2))
        count = x.size // self.num_features
        from_batch = self.training or not self.track_running_stats
        if from_batch and count < 2:  # one value has no variance, so the running statistics must serve
            check(
                self.num_batches_tracked.array > 0 if self.track_running_stats else False,
                f"{self._title()} needs two values of each feature to train, got shape {x.shape}. "
                "Use larger batches, or call eval() or predict()",
            )
        if from_batch and count >= 2:
            mean, centred, variance = _moments(x, (0, *range(2, x.ndim)))
            if self.training and self.track_running_stats:
                self._track(mean, variance, count)
        else:
            centred, variance = x - self.running_mean.reshape(across), self.running_var.reshape(across)
        # The weight joins the divisor, which is small, so the whole input is multiplied only once.
        weight = 1 if self.weight is None else self.weight.reshape(across)
        y = centred * (weight / (variance + self.eps).sqrt())
        return y if self.bias is None else y + self.bias.reshape(across)


class BatchNorm1d(_BatchNorm):
    """y = (x − mean) / √(variance + eps) · weight + bias for each feature of (batch, features[, length]).

    Training uses the batch's mean and variance, and moves running ones towards them by the share `momentum`
    (with None, they are the average over all batches). Evaluation uses the running ones, and so does a
    later batch of one row, such as the last of an epoch.

    >>> BatchNorm1d(1, eps=0)([[1], [5]]).tolist()
    [[-1.0], [1.0]]
    """

    shapes = {2: "(batch, {n})", 3: "(batch, {n}, length)"}  # noqa: RUF012


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for each channel of (batch, channels, height, width)."""

    shapes = {4: "(batch, {n}, height, width)"}  # noqa: RUF012


def _trailing(shape: int | Sequence[int]) -> Shape:
    return per_axis("normalized_shape", shape, np.size(shape))


def layer_norm(
    x: Any, normalized_shape: int | Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """`LayerNorm` with this weight and bias."""
    x, shape = floating(x), _trailing(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"layer normalisation takes a shape that ends in {shape}, got shape {x.shape}")
    _, centred, variance = _moments(x, tuple(range(x.ndim - len(shape), x.ndim)))
    y = centred * (1 / (variance + plain(eps)).sqrt())
    y = y if weight is None else y * as_tensor(weight, x.dtype).reshape(shape)
    return y if bias is None else y + as_tensor(bias, x.dtype).reshape(shape)


class LayerNorm(_Norm):
    """y = (x − mean) / √(variance + eps) · weight + bias over the last axes, for each example alone.

    >>> LayerNorm(2, eps=0)([[1, 5], [8, 2]]).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        self.normalized_shape, self.elementwise_affine = _trailing(normalized_shape), elementwise_affine
        super().__init__(self.normalized_shape, eps, elementwise_affine, elementwise_affine and bias, dtype)

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x, None if self.weight is None else self.weight.dtype)
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)
