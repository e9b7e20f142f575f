"""Layers and losses as functions."""

from tinygrad_nn.nn.activations import (
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    sign,
    silu,
    softmax,
    softplus,
    step,
    tanh,
)
from tinygrad_nn.nn.convolution import conv1d, conv2d
from tinygrad_nn.nn.dropout import dropout
from tinygrad_nn.nn.embedding import embedding
from tinygrad_nn.nn.entropy import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    nll_loss,
    one_hot,
)
from tinygrad_nn.nn.linear import linear
from tinygrad_nn.nn.losses import huber_loss, l1_loss, mse_loss, squared_error
from tinygrad_nn.nn.normalization import layer_norm
from tinygrad_nn.nn.pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "huber_loss",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsumexp",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "relu",
    "sigmoid",
    "sign",
    "silu",
    "softmax",
    "softplus",
    "squared_error",
    "step",
    "tanh",
]
