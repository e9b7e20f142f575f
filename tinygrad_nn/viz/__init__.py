"""Pictures: the computation graph, the network diagram, and plots."""

from tinygrad_nn.viz.plots import plot_boundary_updates, plot_decision_regions, plot_history, plot_weights

__all__ = ["plot_boundary_updates", "plot_decision_regions", "plot_history", "plot_weights"]
