"""Every layer and loss with its inputs. A `Case` builds from `tinygrad_nn.nn` or from `torch.nn` alike."""

import numpy as np
import pytest

from tinygrad_nn.arrays import leaves, map_nested


class Case:
    def __init__(self, kind, inputs, *args, **kwargs):
        self.kind, self._inputs, self.args, self.kwargs = kind, inputs, args, kwargs

    def build(self, nn, convert=np.array):
        kwargs = {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in self.kwargs.items()}
        return getattr(nn, self.kind)(*self.args, **kwargs)

    def inputs(self, seed=0, dtype=np.float64):
        """The arguments of a call. Each is a shape, a function of a generator, or a list of those."""
        rng = np.random.default_rng(seed)

        def draw(spec):
            if isinstance(spec, list):
                return tuple(map(draw, spec))
            array = np.asarray(spec(rng) if callable(spec) else 2 * rng.normal(size=spec))
            return array.astype(dtype) if array.dtype.kind == "f" else array

        return draw(self._inputs)

    def __repr__(self):
        return "-".join([self.kind, *map(str, self.args), *self.kwargs]).replace(" ", "")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=repr)


def score(outputs):
    """One number that depends on each output element in its own way."""
    return sum(
        (output * output.new_tensor(weights) if hasattr(output, "new_tensor") else output * weights).sum()
        for output in leaves(outputs)
        for weights in [np.cos(np.arange(np.prod(output.shape, dtype=int))).reshape(output.shape)]
    )


def tracked(inputs, tensor):
    """The inputs as tensors of either library, the real-valued ones with gradients."""
    return map_nested(lambda array: tensor(array, requires_grad=array.dtype.kind == "f"), inputs)


def labels(count, *shape):
    return lambda rng: rng.integers(count, size=shape)


def shares(*shape):
    return lambda rng: rng.uniform(0.05, 0.95, shape)


def distributions(rng):
    return rng.dirichlet(np.ones(3), 6)


def some_ignored(rng):
    return rng.permutation([0, 1, 2, 2, -100, -100])


ROWS, SIGNALS, IMAGES, STEPS = [(4, 3)], [(2, 4, 9)], [(2, 2, 7, 6)], [(4, 2, 3)]

LAYERS = [
    Case("Linear", ROWS, 3, 2),
    Case("Linear", STEPS, 3, 2, bias=False),
    *[Case(kind, ROWS) for kind in ["Identity", "Sigmoid", "Tanh", "ReLU", "SiLU", "GELU", "Softplus"]],
    Case("GELU", ROWS, "tanh"),
    Case("Softplus", ROWS, 0.5),
    Case("LeakyReLU", ROWS, 0.2),
    Case("Softmax", STEPS, 1),
    Case("LogSoftmax", STEPS, -1),
    Case("Flatten", IMAGES),
    Case("Flatten", IMAGES, 0, -2),
    Case("Unflatten", IMAGES, -1, (2, -1)),
    Case("Embedding", [labels(5, 3, 4)], 5, 2),
    Case("Embedding", [labels(3, 8)], 3, 2, -1),
    Case("Dropout", ROWS, 0.0),
    Case("Dropout", ROWS, 1.0),
    Case("Conv1d", SIGNALS, 4, 3, 3),
    Case("Conv1d", SIGNALS, 4, 2, 2, 2, 3, 3, 2, False),
    Case("Conv1d", [(4, 9)], 4, 3, 3, 3),
    Case("Conv2d", IMAGES, 2, 3, 3, padding="same"),
    Case("Conv2d", IMAGES, 2, 3, (2, 3), (3, 1), (1, 2), (2, 1)),
    Case("Conv2d", IMAGES, 2, 4, 1, groups=2),
    Case("Conv2d", [(2, 5, 4)], 2, 1, 2, 2, "valid"),
    Case("MaxPool1d", SIGNALS, 3),
    Case("MaxPool1d", SIGNALS, 3, 2, 1, 2, ceil_mode=True),
    Case("MaxPool2d", IMAGES, 2),
    Case("MaxPool2d", IMAGES, (3, 2), (2, 1), 1),
    Case("AvgPool1d", SIGNALS, 2, ceil_mode=True),
    Case("AvgPool2d", IMAGES, 2),
    Case("AvgPool2d", IMAGES, 3, 2, 1, True, False),
    Case("BatchNorm1d", ROWS, 3),
    Case("BatchNorm1d", SIGNALS, 4, 1e-3, None, False),
    Case("BatchNorm2d", IMAGES, 2, momentum=0.3),
    Case("BatchNorm2d", IMAGES, 2, track_running_stats=False),
    Case("LayerNorm", STEPS, 3),
    Case("LayerNorm", STEPS, (2, 3), bias=False),
    Case("LayerNorm", STEPS, [3], 0.1, False),
    Case("RNN", STEPS, 3, 2),
    Case("RNN", [(2, 3, 3), (2, 2, 2)], 3, 2, 2, "relu", False, True),
    Case("GRU", [(3, 3), (1, 2)], 3, 2, batch_first=True),
    Case("GRU", [(2, 3, 1)], 1, 2, 2, bidirectional=True),
    Case("LSTM", STEPS, 3, 2),
    Case("LSTM", [(3, 2, 1), [(4, 3, 1), (4, 3, 1)]], 1, 1, 2, True, True, 0.0, True),
]

WEIGHTS = np.array([0.5, 2.0, 1.25])
PAIR, CLASSES = [(6, 3), (6, 3)], [(6, 3), labels(3, 6)]


def losses(reduction):
    cases = [
        Case("MSELoss", PAIR),
        Case("L1Loss", PAIR),
        Case("HuberLoss", PAIR, delta=1.5),
        Case("NLLLoss", CLASSES),
        Case("NLLLoss", CLASSES, weight=WEIGHTS, ignore_index=1),
        Case("CrossEntropyLoss", CLASSES),
        Case("CrossEntropyLoss", [(3,), labels(3)], label_smoothing=0.1),
        Case("CrossEntropyLoss", [(2, 3, 4), labels(3, 2, 4)], weight=WEIGHTS),
        Case(
            "CrossEntropyLoss", [(6, 3), some_ignored], weight=WEIGHTS, label_smoothing=0.2, ignore_index=-100
        ),
        Case("CrossEntropyLoss", [(6, 3), distributions]),
        Case("CrossEntropyLoss", [(6, 3), distributions], weight=WEIGHTS, label_smoothing=0.2),
        Case("BCELoss", [shares(6, 3), shares(6, 3)]),
        Case("BCELoss", [shares(6, 3), shares(6, 3)], weight=WEIGHTS),
        Case("BCEWithLogitsLoss", [(6, 3), shares(6, 3)]),
        Case("BCEWithLogitsLoss", [(6, 3), shares(6, 3)], weight=WEIGHTS, pos_weight=WEIGHTS + 1),
    ]
    for case in cases:
        case.kwargs["reduction"] = reduction
    return cases


LOSSES = [*losses("mean"), *losses("sum"), *losses("none")]

#: What PyTorch has no match for.
OURS = [Case("SquaredError", PAIR), Case("Sigmoid", ROWS, 2.5)]
NOT_SMOOTH = [Case("Sign", ROWS, 0.5, 1), Case("Step", ROWS), Case("Dropout", ROWS, 0.3)]
