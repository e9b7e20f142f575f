"""Losses for classes: cross-entropy over several of them, and over yes-or-no answers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, Shape, check
from tinygrad_nn.autograd.ops.activations import log_softmax, softplus
from tinygrad_nn.autograd.ops.probability import floored_log
from tinygrad_nn.autograd.ops.reductions import masked_sum
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.nn.activations import floating
from tinygrad_nn.nn.arguments import check_labels, fraction, whole
from tinygrad_nn.nn.losses import Loss, checked, paired, reduced, refuse_empty
from tinygrad_nn.nn.module import Buffer

# One class out of several


def one_hot(labels: Any, num_classes: int = -1) -> Tensor:
    """From labels of shape (...) to 0s and 1s of shape (..., num_classes).

    Without `num_classes` the largest label is the last class; compiled code needs the number.

    >>> one_hot([2, 0], 3)
    Tensor([[0, 0, 1],
            [1, 0, 0]])
    """
    labels = as_tensor(labels).array
    classes = int(labels.max()) + 1 if num_classes == -1 else whole("num_classes", num_classes)
    check_labels("class label", labels, classes)
    return wrap((labels[..., None] == np.arange(classes)).astype(np.int64))


def _chosen(target: Tensor, shape: Shape, axis: int, ignored: int | None) -> Array:
    """A mask in the shape of the scores, true at each example's class."""
    classes, before, after = shape[axis], shape[:axis], shape[axis + 1 :]
    if target.shape not in ((*before, *after), (*before, 1, *after)):
        raise ValueError(
            f"the output has shape {shape}, so the target must be labels of shape {(*before, *after)} "
            f"or probabilities of shape {shape}, but it has shape {target.shape}"
        )
    labels = target.array.reshape(*before, 1, *after)
    check_labels("class label", labels, classes, ignored)
    chosen = labels == np.arange(classes).reshape(classes, *[1] * len(after))
    return chosen if ignored is None else chosen & (labels != ignored)


def _class_axis(output: Tensor) -> int:
    if output.ndim == 0:
        raise ValueError("cross-entropy needs a score for each class, got a single number")
    return min(1, output.ndim - 1)


def _surprise(
    log_p: Tensor, axis: int, target: Any, weight: Any, ignored: int | None, reduction: str, smoothing: float
) -> Tensor:
    """−Σₖ wₖ tₖ log pₖ, where t is given as probabilities or as labels."""
    target, classes = as_tensor(target), log_p.shape[axis]
    summed = axis if checked(reduction) == "none" else None
    soft = target.shape == log_p.shape and (classes > 1 or target.dtype.kind == "f")
    if not soft:
        chosen = _chosen(target, log_p.shape, axis, ignored)
        if weight is None and ignored is None and not smoothing:  # the usual case, in one op
            scale = -classes / (log_p.size or refuse_empty(log_p)) if reduction == "mean" else -1.0
            return masked_sum(log_p, chosen, scale, axis=summed)
        target = wrap(chosen)
    shares = counted = as_tensor(target, log_p.dtype)
    if fraction("label_smoothing", smoothing):
        spread = 1 if soft else shares.sum(axis, keepdims=True)  # an ignored example gets none
        shares = shares * float(1 - smoothing) + spread * float(smoothing / classes)
    if weight is not None:
        weight = as_tensor(weight, log_p.dtype)
        if weight.shape != (classes,):
            raise ValueError(f"weight needs a number for each of {classes} classes, got shape {weight.shape}")
        weight = weight.reshape(classes, *[1] * (log_p.ndim - axis - 1))
        shares, counted = shares * weight, counted * weight
    # 0 log 0 is 0. A sum over no axes only applies the mask.
    log_p = masked_sum(log_p, (shares.array != 0) | (log_p.array != -np.inf), 1, axis=())
    total = -(shares * log_p).sum(summed)
    if reduction != "mean":
        return total
    if soft:
        return total * (classes / (log_p.size or refuse_empty(log_p)))
    count = counted.sum()
    return total / (count + (count == 0))  # a batch in which nothing counts costs 0, not NaN


def cross_entropy(
    output: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """−log softmax(output) at the target class; see `CrossEntropyLoss`."""
    output = floating(output)
    axis = _class_axis(output)
    log_p = log_softmax(output, axis=axis)
    return _surprise(log_p, axis, target, weight, ignore_index, reduction, label_smoothing)


def nll_loss(
    output: Any, target: Any, weight: Any = None, *, ignore_index: int | None = None, reduction: str = "mean"
) -> Tensor:
    """−output at the target class; see `NLLLoss`."""
    output = floating(output)
    return _surprise(output, _class_axis(output), target, weight, ignore_index, reduction, 0.0)


def _weights(name: str, given: Any) -> Buffer | None:
    if given is None:
        return None
    if isinstance(given, str):
        raise TypeError(f"{name} takes numbers, got {given!r}; a reduction goes by name, as reduction=")
    weights = Buffer(floating(given))
    values = weights.array
    check((values >= 0) & (values < np.inf), f"{name} must be finite and at least 0, got {{}}", values)
    return weights


class NLLLoss(Loss):
    """−oₖ at the target class k, for log-probabilities o, such as those of `LogSoftmax`.

    Shapes and arguments are as for `CrossEntropyLoss`.

    >>> NLLLoss()([[-0.5, -1.0]], [1])
    Tensor(1.)
    """

    def __init__(
        self, weight: Any = None, *, ignore_index: int | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = _weights("weight", weight), ignore_index

    def forward(self, output: Any, target: Any) -> Tensor:
        return nll_loss(output, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction)


class CrossEntropyLoss(Loss):
    """−Σ wₖ tₖ log softmax(o)ₖ, for raw scores o of shape (n, classes, ...) or (classes,).

    The target is a class label for each example, or probabilities in the shape of the scores. `weight` has
    a number for each class; the mean over labels then divides by the sum of their weights. Examples labelled
    `ignore_index` do not count. `label_smoothing` spreads that share of each target over all the classes.

    >>> round(CrossEntropyLoss()([[0.0, 0.0]], [1]).item(), 6)
    0.693147
    """

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = _weights("weight", weight), ignore_index
        self.label_smoothing = fraction("label_smoothing", label_smoothing)

    def forward(self, output: Any, target: Any) -> Tensor:
        return cross_entropy(
            output,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


# Yes or no, for each output


def _check_probabilities(x: Tensor, message: str) -> None:
    p = x.array
    check(~((p < 0) | (p > 1)), message, p)  # NaN passes, and shows in the loss


def _binary_pair(output: Any, target: Any) -> tuple[Tensor, Tensor]:
    output, target = paired(output, target)
    _check_probabilities(target, "binary cross-entropy takes targets from 0 to 1, got {}")
    return output, target


def _fitted(name: str, weight: Any, output: Tensor) -> Tensor:
    """Weights that broadcast to the output, and never the other way round."""
    weight = as_tensor(weight, output.dtype)
    if (*weight.shape, 1) == output.shape:
        return weight.reshape(output.shape)
    if weight.ndim > output.ndim or any(
        n not in (1, m) for n, m in zip(weight.shape[::-1], output.shape[::-1])
    ):
        raise ValueError(f"the output has shape {output.shape}, but {name} has shape {weight.shape}")
    return weight


def _weighted(losses: Tensor, weight: Any, reduction: str) -> Tensor:
    return reduced(losses if weight is None else losses * _fitted("weight", weight, losses), reduction)


def binary_cross_entropy(output: Any, target: Any, weight: Any = None, *, reduction: str = "mean") -> Tensor:
    """−t log o − (1 − t) log(1 − o); see `BCELoss`."""
    o, t = _binary_pair(output, target)
    _check_probabilities(o, "BCELoss takes probabilities, got {}; for raw scores use BCEWithLogitsLoss")
    return _weighted((t - 1) * floored_log(1 - o) - t * floored_log(o), weight, reduction)


def binary_cross_entropy_with_logits(
    output: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(output); see `BCEWithLogitsLoss`."""
    o, t = _binary_pair(output, target)
    if pos_weight is None:
        return _weighted(softplus(o) - t * o, weight, reduction)
    positive = t * _fitted("pos_weight", pos_weight, o)
    return _weighted(positive * softplus(-o) + (1 - t) * softplus(o), weight, reduction)


class BCELoss(Loss):
    """The mean of −w (t log o + (1 − t) log(1 − o)), for probabilities o. Each log is at least −100.

    >>> BCELoss(reduction="none")([0.5, 0.0], [1, 1]).numpy().round(6).tolist()
    [0.693147, 100.0]
    """

    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = _weights("weight", weight)

    def forward(self, output: Any, target: Any) -> Tensor:
        return binary_cross_entropy(output, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(Loss):
    """`BCELoss` of sigmoid(o), for raw scores o. It stays right where the sigmoid would round to 0 or 1.

    `pos_weight`, one number or one for each output, multiplies the loss of the positive examples.

    >>> BCEWithLogitsLoss()([-1000.0], [1])
    Tensor(1000.)
    """

    def __init__(self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = _weights("weight", weight), _weights("pos_weight", pos_weight)

    def forward(self, output: Any, target: Any) -> Tensor:
        return binary_cross_entropy_with_logits(
            output, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )
