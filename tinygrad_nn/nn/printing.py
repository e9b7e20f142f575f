"""A model as text: its layers, their settings, and how many parameters each has."""

from __future__ import annotations

import inspect
import textwrap
from typing import Any


def settings(module: Any) -> str:
    """The constructor's arguments that the module keeps as attributes, less those at their default."""
    shown = []
    for name, argument in inspect.signature(type(module).__init__).parameters.items():
        setting = vars(module).get(name, argument)
        if setting is None and argument.default is True:  # bias=False leaves None in place of the bias
            setting = False
        parts = setting if isinstance(setting, tuple) and setting else (setting,)
        simple = all(isinstance(part, int | float | str | None) for part in parts)
        if simple and any(part != argument.default for part in parts):
            shown.append(f"{name}={setting!r}")
    return ", ".join(shown)


def _count(module: Any) -> str:
    parameters = list(module.parameters())
    total = sum(parameter.size for parameter in parameters)
    frozen = sum(parameter.size for parameter in parameters if not parameter.requires_grad)
    return f"  # {total:,} parameter{'s' * (total != 1)}" * bool(total) + f", {frozen:,} frozen" * bool(
        frozen
    )


def outline(module: Any, outer: tuple[int, ...] = ()) -> str:
    """One line for each layer, indented under the module that holds it."""
    name = type(module).__name__
    if id(module) in outer:
        return f"{name}(...)"
    own = module.extra_repr()
    lines = [f"({key}): {outline(child, (*outer, id(module)))}" for key, child in module.named_children()]
    if lines:
        own = "\n" + textwrap.indent("\n".join([own] * bool(own) + lines), "  ") + "\n"
    return f"{name}({own}){_count(module)}"
