"""Layers and losses, all composed from the engine's ops."""

from tinygrad_nn.nn import functional, init, utils
from tinygrad_nn.nn.activations import (
    GELU,
    Identity,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    Sign,
    SiLU,
    Softmax,
    Softplus,
    Step,
    Tanh,
)
from tinygrad_nn.nn.containers import ModuleDict, ModuleList, Sequential
from tinygrad_nn.nn.convolution import Conv1d, Conv2d
from tinygrad_nn.nn.dropout import Dropout
from tinygrad_nn.nn.embedding import Embedding
from tinygrad_nn.nn.entropy import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, NLLLoss
from tinygrad_nn.nn.flatten import Flatten, Unflatten
from tinygrad_nn.nn.linear import Linear
from tinygrad_nn.nn.losses import HuberLoss, L1Loss, Loss, MSELoss, SquaredError
from tinygrad_nn.nn.module import Buffer, Module, Parameter
from tinygrad_nn.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from tinygrad_nn.nn.pooling import AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from tinygrad_nn.nn.recurrent import GRU, LSTM, RNN

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv1d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "Loss",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Sign",
    "Softmax",
    "Softplus",
    "SquaredError",
    "Step",
    "Tanh",
    "Unflatten",
    "functional",
    "init",
    "utils",
]
