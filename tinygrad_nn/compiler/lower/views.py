"""Rules for the functions that only change strides."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from tinygrad_nn.compiler.build import Builder
from tinygrad_nn.compiler.ir import View
from tinygrad_nn.compiler.lower.rules import (
    RULES,
    require_static,
    rule_for,
    view_of,
)
from tinygrad_nn.compiler.trace import Symbol


def viewed(view: View, function: Callable[[np.ndarray], np.ndarray]) -> View:
    """Let NumPy work out a view's strides, on a stand-in with one-byte elements that is never read."""
    stand_in = as_strided(np.zeros(1, np.int8), view.shape, view.strides)
    result = function(stand_in)
    moved = result.__array_interface__["data"][0] - stand_in.__array_interface__["data"][0]
    return View(view.node, result.shape, result.strides, view.offset + moved)


def reshaped(b: Builder, view: View, shape: tuple[int, ...]) -> View:
    if view.shape == shape:
        return view
    try:
        return viewed(view, lambda x: np.reshape(x, shape, copy=False))
    except ValueError:
        return View.whole(b.dense(view).node, shape)


@rule_for(np.reshape, np.squeeze, np.expand_dims)
def _reshape(
    b: Builder, result: Symbol, x: Any, shape: Any = None, order: str = "C", axis: Any = None
) -> Any:
    require_static((shape, axis))
    return view_of(b, x) if order == "C" else None


def _strided(
    function: Callable[..., Any], b: Builder, result: Symbol, x: Any, *args: Any, **kwargs: Any
) -> View:
    require_static((args, kwargs))
    view = view_of(b, x)
    return (
        viewed(view, lambda stand_in: function(stand_in, *args, **kwargs))
        if view.shape
        else view.broadcast(result.shape)
    )


_STRIDED = (np.transpose, np.swapaxes, np.moveaxis, np.flip, np.broadcast_to, np.diagonal)
RULES.update(
    {function: functools.partial(_strided, function) for function in (*_STRIDED, sliding_window_view)}
)
