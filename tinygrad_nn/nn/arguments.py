"""Checks on what layers and losses are handed, with errors that name the argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, Shape, check


def one_of(name: str, given: str, *choices: str) -> str:
    if not isinstance(given, str) or given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {given!r}")
    return given


def whole(name: str, given: Any, least: int = 1) -> int:
    if not isinstance(given, int | np.integer) or given < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {given!r}")
    return int(given)


def fraction(name: str, given: float) -> float:
    if not 0 <= given <= 1:
        raise ValueError(f"{name} must be from 0 to 1, got {given}")
    return plain(given)


def plain(number: Any) -> Any:
    """Python's number for NumPy's, since a float64 scalar would turn float32 results into float64."""
    return number.item() if isinstance(number, np.generic) else number


def per_axis(name: str, given: Any, axes: int, least: int = 1) -> Shape:
    """One whole number for each axis; a single number serves them all."""
    numbers = tuple(given) if np.iterable(given) and not isinstance(given, str) else (given,) * axes
    if len(numbers) != axes:
        raise ValueError(f"{name} must be a number, or {axes} of them, got {given!r}")
    return tuple(whole(name, number, least) for number in numbers)


def check_labels(what: str, labels: Array, count: int, excused: int | None = None) -> None:
    """Refuse all but the whole numbers below `count`. Unlike NumPy's indices, −1 is not the last one."""
    valid = (labels >= 0) & (labels < count)
    if labels.dtype.kind == "f":
        valid = valid & (labels == np.floor(labels))
    if excused is not None:
        valid = valid | (labels == excused)
    check(valid, f"{what} {{}} is not a whole number from 0 to {count - 1}", labels)
