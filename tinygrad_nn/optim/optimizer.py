"""What all optimisers share: parameter groups, state, and the loop over parameters."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tinygrad_nn.arrays import Array, ArrayLike, as_array
from tinygrad_nn.autograd.modes import MODE
from tinygrad_nn.autograd.tensor import Tensor, as_tensor, wrap
from tinygrad_nn.optim.fusing import fused
from tinygrad_nn.staging.kept import Kept


class Group(dict[str, Any]):
    """Some parameters, under "params", and their settings."""

    #: Compiled code reads these entries on each call, so changing them costs no new compile.
    varying = ("lr",)

    # A schedule written by hand assigns whatever np.cos gave it; see `_plain`.
    def __setitem__(self, key: str, setting: Any) -> None:
        super().__setitem__(key, setting if isinstance(setting, list) else _plain(setting))

    def update(self, *args: Any, **settings: Any) -> None:
        for key, setting in dict(*args, **settings).items():
            self[key] = setting


class Optimizer:
    """Subclass this and write `update`, the formula for one parameter. It compiles like the built-in ones.

    >>> class SignDescent(Optimizer):
    ...     def __init__(self, params, lr):
    ...         super().__init__(params, {"lr": lr})
    ...
    ...     def update(self, weight, gradient, state, group):
    ...         return weight - group["lr"] * np.sign(gradient)
    """

    #: The entries of `state` that have their parameter's shape and dtype; `load_state_dict` holds them to it.
    moments: tuple[str, ...] = ()

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        if isinstance(params, Tensor | Mapping | set) or not isinstance(params, Iterable):
            raise TypeError(
                "an optimiser takes a list of Tensors, such as model.parameters(), or a list of groups, "
                f"not a {type(params).__name__}"
            )
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        #: Whether a built-in formula may become machine code in an eager loop. It gives the same bits.
        self.fused = True
        # A subclass may use functions that the compiler rounds differently.
        self._built_in = type(self).__module__.startswith("tinygrad_nn.")
        self._kept = Kept()
        params = list(params)
        if not params:
            raise ValueError("the optimiser got no parameters")
        for group in params if isinstance(params[0], Mapping) else [{"params": params}]:
            self.add_param_group(group)

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Train more parameters, with the settings given beside them or else the defaults."""
        given = [group["params"]] if isinstance(group["params"], Tensor) else list(group["params"])
        for parameter in given:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimiser trains Tensors, got {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("an optimiser trains leaves, and this Tensor was computed from others")
        if set(given) & set(self.parameters()):
            raise ValueError("a parameter is in two groups, so its settings are ambiguous")
        self.param_groups.append(self._group({**self.defaults, **group}, list(dict.fromkeys(given))))

    def _group(self, settings: Mapping[str, Any], parameters: list[Tensor]) -> Group:
        group = Group({key: _plain(setting) for key, setting in settings.items() if key != "params"})
        group["params"] = parameters
        self.check(group)
        return group

    def check(self, group: Group) -> None:
        """Refuse settings that make no sense."""
        for key in ("lr", "eps", "momentum", "weight_decay"):
            if key in group and not 0 <= group[key] < np.inf:
                raise ValueError(f"{key} must be a finite number of at least 0, got {group[key]}")

    def parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    @property
    def lr(self) -> float:
        """The first group's learning rate. Setting it sets every group's."""
        return self.param_groups[0]["lr"]

    @lr.setter
    def lr(self, lr: float) -> None:
        for group in self.param_groups:
            group["lr"] = lr

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                keep = not set_to_none and parameter.grad is not None
                parameter.grad = np.zeros(parameter.shape, parameter.dtype) if keep else None

    def update(self, weight: Array, gradient: Array, state: dict[str, Array], group: Group) -> Array:
        """The new weight. `state` starts empty and keeps the arrays put into it, for this parameter."""
        raise NotImplementedError(f"{type(self).__name__} needs an update method")

    def step(self) -> None:
        """Update each parameter that has a gradient and is not frozen."""
        may_fuse = self.fused and self._built_in and MODE.get().tracer is None
        for number, group in enumerate(self.param_groups):
            parameters, weights, gradients = [], [], []
            for parameter in group["params"]:
                if parameter._node is not None and (gradient := parameter.grad) is not None:
                    parameters.append(parameter)
                    weights.append(parameter.array)
                    gradients.append(gradient.array)
            formula = functools.partial(self._updated, group, parameters)
            if may_fuse:
                weights = fused(
                    self._kept, number, formula, (group, *parameters), weights + gradients, bool(self.state)
                )
            else:
                weights = formula(*weights, *gradients)
            for parameter, weight in zip(parameters, weights):
                parameter.array = weight

    def _updated(self, group: Group, parameters: list[Tensor], *arrays: Array) -> list[Array]:
        """The new weights, from the parameters' weights followed by their gradients."""
        weights = []
        for parameter, old, gradient in zip(parameters, arrays, arrays[len(parameters) :]):
            cells = self.state.get(parameter)
            state = {key: cell.array for key, cell in cells.items()} if cells else {}
            new = self.update(old, gradient, state, group)
            weights.append(new if new.dtype == old.dtype else new.astype(old.dtype))
            for key, array in state.items():
                array = array if hasattr(array, "dtype") else np.float64(array)
                if cells and key in cells:
                    cells[key].array = array
                else:
                    self.state[parameter][key] = wrap(array)
        return weights

    def state_dict(self) -> dict[str, Any]:
        """State and settings in PyTorch's layout, where a parameter is known by its position."""
        position = {parameter: index for index, parameter in enumerate(self.parameters())}
        return {
            "state": {
                position[parameter]: {key: as_tensor(cell).numpy() for key, cell in cells.items()}
                for parameter, cells in self.state.items()
            },
            "param_groups": [
                {**group, "params": [position[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Take the state and settings from `state_dict`. If they do not fit, nothing changes."""
        sizes, expected = (
            [len(g["params"]) for g in groups] for groups in (saved["param_groups"], self.param_groups)
        )
        if sizes != expected:
            raise ValueError(
                f"the saved optimiser has groups of {sizes} parameters, and this one has {expected}"
            )
        groups = []
        for group, settings in zip(self.param_groups, saved["param_groups"]):
            if missing := [key for key in self.defaults if key not in settings]:
                raise ValueError(f"the saved optimiser is no {type(self).__name__}: it has no {missing}")
            groups.append(self._group(settings, group["params"]))
        parameters = self.parameters()
        state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        for index, arrays in saved["state"].items():
            parameter = parameters[int(index)]
            for key, array in arrays.items():
                # PyTorch counts steps in float32, where counting stops at 2²⁴.
                dtype = parameter.dtype if key in self.moments else np.float64 if key == "step" else None
                cell = state[parameter][key] = wrap(as_array(array, dtype))
                if key in self.moments and cell.shape != parameter.shape:
                    raise ValueError(
                        f'parameter {index} has shape {parameter.shape}, and its saved "{key}" {cell.shape}'
                    )
        self.state = state
        for group, loaded in zip(self.param_groups, groups):
            group.update(loaded)

    def __repr__(self) -> str:
        shown = [
            ", ".join(f"{key}={setting!r}" for key, setting in group.items() if key != "params")
            for group in self.param_groups
        ]
        return f"{type(self).__name__}({'; '.join(shown)})"


def _plain(setting: Any) -> Any:
    """Python's numbers for NumPy's, since a float64 scalar would turn float32 weights into float64."""
    is_traced = isinstance(setting, ArrayLike) and not isinstance(setting, Tensor | int | float)
    if (is_traced or isinstance(setting, np.generic | np.ndarray)) and setting.ndim == 0:
        return setting.item()
    return tuple(map(_plain, setting)) if type(setting) in (list, tuple) else setting


def flushed(moment: Array) -> Array:
    """Zero what has decayed below the normal range, where arithmetic is slow on many processors."""
    return np.where(np.abs(moment) < np.finfo(moment.dtype).tiny, 0, moment)
