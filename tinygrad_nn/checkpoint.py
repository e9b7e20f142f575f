"""Saving and loading, as safetensors files that PyTorch reads and writes too.

The model's arrays go under their `state_dict` keys. All else is one JSON tree in the metadata, whose
arrays go under keys that start with "tinygrad_nn/". Nothing is pickled, so loading runs no code.
"""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.nn.module import Module

__all__ = ["load", "save"]

FORMAT = 1
_PREFIX = "tinygrad_nn/"
_TYPES = ("F64", "F32", "F16", "I64", "I32", "I16", "I8", "U64", "U32", "U16", "U8", "BOOL")

PathLike: TypeAlias = str | os.PathLike[str]


def save(path: PathLike, model: Module, optimizer: Any = None) -> None:
    """Write the model's weights, and the optimiser's state if one is given, to a safetensors file.

    A file that is already there stays whole until the new one is complete.

    >>> import tempfile
    >>> from tinygrad_nn import nn
    >>> model = nn.Linear(2, 1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/and.safetensors", nn.Linear.from_weights([1, 1], -1.5))
    ...     load(f"{folder}/and.safetensors", model)
    >>> model.predict([1, 1])
    array([0.5], dtype=float32)
    """
    _check_arguments("save", path, model)
    write(path, model.state_dict(), {} if optimizer is None else {"optimizer": optimizer_part(optimizer)})


def load(path: PathLike, model: Module, optimizer: Any = None, *, strict: bool = True) -> None:
    """Set the model's weights, and the optimiser's state if one is given, from a safetensors file.

    If anything does not fit, nothing changes. With `strict=False`, keys that only one side has are skipped.
    """
    _check_arguments("load", path, model)
    weights, parts = read(path)
    before = model.state_dict()
    with naming(path):
        model.load_state_dict(_with_ties(weights, model), strict)
        try:
            if optimizer is not None:
                load_optimizer(optimizer, parts)
        except BaseException:
            model.load_state_dict(before)
            raise


def _check_arguments(function: str, path: Any, model: Any) -> None:
    if not isinstance(path, str | os.PathLike) or not isinstance(model, Module):
        got = f"{type(path).__name__} and {type(model).__name__}"
        raise TypeError(f"{function} takes a path and then an nn.Module, got {got}")


def _with_ties(weights: dict[str, np.ndarray], model: Module) -> dict[str, np.ndarray]:
    """PyTorch's `save_model` writes a tied weight under only one of its names."""
    held = dict(model._walk())
    found = {id(held[key]): array for key, array in weights.items() if key in held}
    return {key: found[id(item)] for key, item in held.items() if id(item) in found} | weights


def optimizer_part(optimizer: Any) -> dict[str, Any]:
    if not hasattr(optimizer, "state_dict") or not hasattr(optimizer, "load_state_dict"):
        raise TypeError(f"{type(optimizer).__name__} needs state_dict() and load_state_dict() to be saved")
    shapes = [p.shape for group in getattr(optimizer, "param_groups", ()) for p in group["params"]]
    return {"class": type(optimizer).__name__, "shapes": shapes, "state": optimizer.state_dict()}


def load_optimizer(optimizer: Any, parts: Mapping[str, Any]) -> None:
    if "optimizer" not in parts:
        raise ValueError("it holds no optimiser; leave that argument out to load the weights alone")
    saved, own = parts["optimizer"], optimizer_part(optimizer)
    for key in ("class", "shapes"):
        if saved[key] != own[key]:
            raise ValueError(f"its optimiser has {key} {saved[key]}, and this one has {own[key]}")
    optimizer.load_state_dict(saved["state"])


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name on whatever its contents cause."""
    try:
        yield
    except (ValueError, TypeError, LookupError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f'cannot load "{path}": {reason}') from error


# The file


def write(path: PathLike, weights: Mapping[str, np.ndarray], parts: Mapping[str, Any]) -> None:
    """Write a model's `weights`, and `parts` made of dicts, lists, tuples, arrays, numbers and text."""
    import safetensors.numpy

    arrays = dict(weights)
    tree = _encode(parts, _PREFIX[:-1], arrays, {_place(array): key for key, array in arrays.items()})
    metadata = {"tinygrad_nn.format": str(FORMAT), "tinygrad_nn.parts": json.dumps(tree)}
    # safetensors takes an array's memory as it lies, and would scramble a strided one.
    contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    _replace(Path(path), safetensors.numpy.save(contiguous, metadata))


def read(path: PathLike) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The weights and the parts in a file. One from elsewhere has no parts."""
    from safetensors import SafetensorError, safe_open

    Path(path).open("rb").close()  # for the system's own errors, which name the file
    with naming(path):
        try:
            with safe_open(os.fspath(path), framework="np") as file:
                metadata, keys = file.metadata() or {}, file.keys()
                version = metadata.get("tinygrad_nn.format", str(FORMAT))
                if version != str(FORMAT):
                    raise ValueError(f"it has format {version}, and this tinygrad_nn reads format {FORMAT}")
                for key in keys:
                    if (kind := file.get_slice(key).get_dtype()) not in _TYPES:
                        raise ValueError(f'"{key}" is of type {kind}; convert it to float32 before saving')
                arrays = {key: file.get_tensor(key) for key in keys}
        except SafetensorError as error:
            raise ValueError(f"it is cut off or is not a safetensors file ({error})") from None
        parts = _decode(json.loads(metadata.get("tinygrad_nn.parts", '{"dict": []}')), arrays)
    return {key: array for key, array in arrays.items() if not key.startswith(_PREFIX)}, parts


def _replace(path: Path, content: bytes) -> None:
    path = path.resolve()  # write through a link, not over it
    if path.exists() and not path.is_file():
        raise OSError(f'cannot save to "{path}": it is a folder or a device, not a file')
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _place(array: np.ndarray) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _encode(item: Any, key: str, arrays: dict[str, np.ndarray], stored: dict[Any, str]) -> Any:
    """`item` as JSON. Its arrays are moved to `arrays`, each only once however often it occurs."""
    if isinstance(item, Tensor):
        return {"tensor": _encode(item.numpy(), key, arrays, stored)}
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
        while key in arrays:
            key += "'"
        key = stored.setdefault(_place(item), key)
        arrays.setdefault(key, item)
        return {"array": key}
    if isinstance(item, np.number | np.bool_):
        return {"scalar": _encode(np.asarray(item), key, arrays, stored)}
    if isinstance(item, Mapping):
        pairs = [
            [_encode(part, f"{key}/{pair[0]}", arrays, stored) for part in pair] for pair in item.items()
        ]
        return {"dict": pairs}
    if isinstance(item, list | tuple):
        items = [_encode(part, f"{key}/{index}", arrays, stored) for index, part in enumerate(item)]
        return items if isinstance(item, list) else {"tuple": items}
    if item is None or isinstance(item, int | float | str):
        return item
    raise TypeError(
        f"cannot save the {type(item).__name__} at {key.removeprefix(_PREFIX)}: "
        "a state may hold dicts, lists, tuples, arrays, numbers and text"
    )


def _decode(tree: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match tree:
        case list():
            return [_decode(item, arrays) for item in tree]
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"array": key}:
            return arrays[key].copy()
        case {"scalar": array}:
            return _decode(array, arrays)[()]
        case {"tensor": array}:
            return Tensor(_decode(array, arrays))
    return tree
