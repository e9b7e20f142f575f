"""What `batch_size="auto"` comes to. It goes by sizes alone, so a rerun does the same."""

from __future__ import annotations

import warnings

import numpy as np

from tinygrad_nn.training.data import Examples

_AUTO_BATCH = 200
#: Beyond so many values in X, a second compile costs little beside the training, and a copy of X may matter.
_SMALL_TABLE = 2**22


def in_batches(examples: Examples, wanted: int | str, shuffle: bool) -> tuple[Examples, int]:
    """The examples to train on, and the batch size.

    Each size of batch has its own machine code. So where we are free to, we make the batches equal, and fill
    them up with rows of weight 0. The folds of a cross-validation then share a single compile.

    >>> padded, size = in_batches(Examples(np.zeros((1437, 2)), None, None), "auto", shuffle=True)
    >>> size, len(padded), padded.total_weight
    (180, 1440, 1437.0)
    """
    rows = len(examples)
    if not isinstance(wanted, str):
        if wanted > rows:
            warnings.warn(f"Got `batch_size` {wanted} for {rows} rows, so it is clipped", stacklevel=2)
        return examples, min(wanted, rows)
    if rows <= _AUTO_BATCH or not shuffle or examples.X.size > _SMALL_TABLE:
        return examples, min(_AUTO_BATCH, rows)
    batches = -(-rows // _AUTO_BATCH)
    size = -(-rows // batches)
    padded, weight = examples[np.arange(batches * size) % rows], np.zeros(batches * size)
    weight[:rows] = 1 if examples.weight is None else examples.weight
    return Examples(padded.X, padded.y, weight), size
