"""The methods of a first course on neural networks, built on the engine and `fit`."""

from tinygrad_nn.classic.adaline import Adaline
from tinygrad_nn.classic.clustering import CompetitiveLearning
from tinygrad_nn.classic.explain import Explanation, explain
from tinygrad_nn.classic.logic import logic_gate, logic_network, truth_inputs
from tinygrad_nn.classic.perceptron import Perceptron
from tinygrad_nn.classic.record import Update

__all__ = [
    "Adaline",
    "CompetitiveLearning",
    "Explanation",
    "Perceptron",
    "Update",
    "explain",
    "logic_gate",
    "logic_network",
    "truth_inputs",
]
