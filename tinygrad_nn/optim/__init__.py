"""Optimisers. Each takes the same steps as its namesake in PyTorch."""

from tinygrad_nn.optim import lr_scheduler
from tinygrad_nn.optim.adam import Adam, AdamW
from tinygrad_nn.optim.optimizer import Optimizer
from tinygrad_nn.optim.rmsprop import RMSprop
from tinygrad_nn.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
