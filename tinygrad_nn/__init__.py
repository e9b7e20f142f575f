"""A readable autograd engine on NumPy that draws its graphs and trains small networks as machine code."""

import importlib
from typing import Any

from tinygrad_nn import nn, optim
from tinygrad_nn.autograd import Tensor, enable_grad, manual_seed, no_grad, op, random

__version__ = "0.1.0"

__all__ = ["Tensor", "enable_grad", "manual_seed", "nn", "no_grad", "op", "optim", "random"]


def __getattr__(name: str) -> Any:
    for part in ("autograd", "staging", "checkpoint", "viz", "training", "classic"):
        if name == part or name.startswith("_"):
            break
        try:
            module = importlib.import_module(f"tinygrad_nn.{part}")
        except ModuleNotFoundError:
            continue
        if name in getattr(module, "__all__", ()):
            return getattr(module, name)
    raise AttributeError(name)
