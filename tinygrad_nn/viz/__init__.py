"""Pictures: the computation graph, the network diagram, and plots."""

from tinygrad_nn.viz.drawing import Drawing
from tinygrad_nn.viz.graph import draw
from tinygrad_nn.viz.network import draw_network
from tinygrad_nn.viz.plots import plot_boundary_updates, plot_decision_regions, plot_history, plot_weights

__all__ = [
    "Drawing",
    "draw",
    "draw_network",
    "plot_boundary_updates",
    "plot_decision_regions",
    "plot_history",
    "plot_weights",
]
