"""From data as users hold them to checked arrays, and the order in which their rows are visited."""

from __future__ import annotations

import decimal
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

#: Rows are shuffled for many epochs at once, in blocks of about this many row numbers.
_BLOCK = 2**16


def is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")


def check_count(name: str, count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, got {count!r}")
    return int(count)


@dataclass(frozen=True)
class Examples:
    """Inputs with their targets and weights, if any: C-contiguous arrays, or a CSR matrix for `X`."""

    X: Any
    y: np.ndarray | None
    weight: np.ndarray | None

    @classmethod
    def checked(cls, X: Any, y: Any, weight: Any, dtype: np.dtype, prefix: str = "") -> Examples:
        """Floats become `dtype`. Whole numbers stay as they are, since they may be labels or indices."""
        X = _sparse(X, f"{prefix}X", dtype) if is_sparse(X) else _dense(X, f"{prefix}X", dtype)
        if not X.shape[0]:
            raise ValueError(f"{prefix}X has no rows")
        if y is not None:
            y = _dense(y.toarray() if is_sparse(y) else y, f"{prefix}y", dtype)
        if weight is not None:
            weight = _weights(weight, f"{prefix}sample_weight", dtype)
        for name, array in (("y", y), ("sample_weight", weight)):
            if array is not None and len(array) != X.shape[0]:
                raise ValueError(f"{prefix}X has {X.shape[0]} rows, but {prefix}{name} has {len(array)}")
        return cls(X, y, weight)

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, rows: Any) -> Examples:
        y, weight = (None if array is None else array[rows] for array in (self.y, self.weight))
        return Examples(self.X[rows], y, weight)

    @property
    def total_weight(self) -> float:
        return len(self) if self.weight is None else float(self.weight.sum(dtype=np.float64))

    def arrays(self) -> list[np.ndarray]:
        """Those of X, y and the weights that are there, all dense."""
        X = self.X.toarray(order="C") if is_sparse(self.X) else self.X
        return [array for array in (X, self.y, self.weight) if array is not None]


def with_validation(examples: Examples, validation: Any, dtype: np.dtype) -> tuple[Examples, Examples | None]:
    """The examples to train on and those to validate on, as `fit`'s argument `validation` asks."""
    if validation is None:
        return examples, None
    if isinstance(validation, numbers.Real) and 0 < float(validation) < 1:
        if len(examples) < 2:
            raise ValueError("a validation fraction needs at least 2 rows, and X has 1")
        count = min(max(round(len(examples) * float(validation)), 1), len(examples) - 1)
        # Always the same rows, so that a second `fit` never validates on what the first one trained on.
        held_out = np.random.default_rng(0).permutation(len(examples)) < count
        return examples[~held_out], examples[held_out]
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        got = validation if isinstance(validation, numbers.Real) else type(validation).__name__
        raise ValueError(
            f"validation must be (X, y), (X, y, sample_weight) or a fraction between 0 and 1, got {got}"
        )
    X, y, weight = (*validation, None)[:3]
    given = Examples.checked(X, y, weight, dtype, "validation ")
    if (given.y is None) != (examples.y is None):
        raise ValueError("y must be None for both training and validation, or for neither")
    return examples, given


def row_orders(rows: int, seed: Sequence[int] | None, epoch: int, epochs: int) -> np.ndarray:
    """The order of the rows for `epoch` and some of the epochs after it, shuffled unless `seed` is None.

    An epoch's order follows from the seed and its number alone, so a resumed run sees the same ones.
    """
    size = max(1, _BLOCK // rows)
    block, skipped = divmod(epoch, size)
    orders = np.broadcast_to(np.arange(rows, dtype=np.int64), (min(size, epochs - block * size), rows))
    if seed is not None:
        orders = orders.copy()
        np.random.default_rng([*seed, block]).permuted(orders, axis=1, out=orders)
    return orders[skipped:]


def _dense(data: Any, name: str, dtype: np.dtype) -> np.ndarray:
    try:
        array = np.asarray(data)
    except ValueError:
        _refuse_ragged(data, name)
        raise
    if array.ndim == 0:
        raise ValueError(f"{name} must have a row for each example, got a single {type(data).__name__}")
    if hasattr(data, "filled") and np.ma.is_masked(data):
        _refuse(data, name, np.argwhere(data.mask)[0], "a masked value")
    if array.dtype.kind not in "biuf":
        # NumPy turns all of a list into text if one entry is, so go back to what was given.
        array = _numbers(data, name, np.asarray(data, dtype=object) if array.dtype.kind in "US" else array)
    if array.dtype.kind != "f":
        return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    with np.errstate(over="ignore"):
        converted = np.ascontiguousarray(array, dtype)
    if not np.isfinite(converted).all():
        index = np.argwhere(~np.isfinite(converted))[0]
        _refuse(data, name, index, _not_finite(array[tuple(index)], dtype))
    return converted


def _numbers(data: Any, name: str, array: np.ndarray) -> np.ndarray:
    """An array of Python objects, such as a table with columns of several types gives, as plain numbers."""
    if array.size and isinstance(array.flat[0], list | tuple | np.ndarray):
        _refuse_ragged(array, name)
        return _numbers(data, name, np.array([np.asarray(row, dtype=object) for row in array]))
    kinds = set(map(type, array.flat))
    wrong = {kind for kind in kinds if not issubclass(kind, numbers.Real | np.bool_ | decimal.Decimal)}
    if wrong or (array.size and array.dtype.kind == "m"):
        index, item = next(pair for pair in np.ndenumerate(array) if not wrong or type(pair[1]) in wrong)
        _refuse(
            data, name, index, f"the text {str(item)[:40]!r}" if isinstance(item, str) else str(item)[:40]
        )
    whole = all(issubclass(kind, numbers.Integral | np.bool_) for kind in kinds)
    return array.astype(np.int64 if whole else np.float64)


def _sparse(data: Any, name: str, dtype: np.dtype) -> Any:
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise ValueError(
            f"a sparse {name} must be a matrix of real numbers, got {data.shape} of {data.dtype}"
        )
    given = data.tocsr()
    with np.errstate(over="ignore"):
        matrix = given.astype(dtype, copy=False)
    if len(wrong := np.flatnonzero(~np.isfinite(matrix.data))):
        index = np.searchsorted(matrix.indptr, wrong[0], side="right") - 1, matrix.indices[wrong[0]]
        _refuse(data, name, index, _not_finite(given[index], dtype))
    return matrix


def _weights(data: Any, name: str, dtype: np.dtype) -> np.ndarray:
    weight = _dense(data, name, dtype).astype(dtype, copy=False)
    if weight.ndim != 1:
        raise ValueError(f"{name} must have one number for each row, got shape {weight.shape}")
    if len(negative := np.flatnonzero(weight < 0)):
        raise ValueError(f"{name} has the negative weight {weight[negative[0]]:g} at row {negative[0]}")
    return weight


def _not_finite(value: Any, dtype: np.dtype) -> str:
    return "NaN" if np.isnan(value) else f"{value:g}" + f", too large for {dtype}," * bool(np.isfinite(value))


def _refuse_ragged(data: Any, name: str) -> None:
    shapes = [np.asarray(row, dtype=object).shape for row in data]
    for row, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(f"{name} has shape {shapes[0]} at row 0, but {shape} at row {row}") from None


def _refuse(data: Any, name: str, index: Any, what: str) -> NoReturn:
    row, *rest = map(int, index)
    place = f"row {row}"
    if len(rest) == 1:
        place += f", column {rest[0]}"
        if hasattr(data, "columns") and (label := list(data.columns)[rest[0]]) != rest[0]:
            place += f" ({label!r})"
    elif rest:
        place += f", position {tuple(rest)}"
    raise ValueError(f"{name} has {what} at {place}; it must hold finite numbers")
