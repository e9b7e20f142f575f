"""Training: `fit` and what it reports. Start reading at `fitting`, then `run`."""

from tinygrad_nn.training.fitting import fit
from tinygrad_nn.training.history import History
from tinygrad_nn.training.resume import Checkpoint
from tinygrad_nn.training.run import Run

__all__ = ["Checkpoint", "History", "Run", "fit"]
