"""Places that hold Python values, and quick tests that they still hold the same ones."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Values that never change and hold no others.
PLAIN = (int, float, complex, str, bytes, bool, type(None), range, np.generic, np.dtype)
MISSING: Any = object()


@dataclass(frozen=True, eq=False)
class Place:
    """`owner[key]`, or `owner.key` if `attribute` is set. `path` is how the user's code gets there."""

    owner: Any
    key: Any
    path: str
    attribute: bool = False

    @property
    def id(self) -> tuple[int, Any]:
        return id(self.owner), self.key

    @property
    def is_varying(self) -> bool:
        """Whether the owner says that this number changes between calls, as a learning rate does."""
        return isinstance(self.owner, dict) and self.key in getattr(type(self.owner), "varying", ())

    def expression(self) -> tuple[Any, ...]:
        """How a condition reads this place; see `all_of`."""
        if isinstance(self.owner, collections.defaultdict):  # indexing would add the key
            return "{}.get({}, {})", self.owner, self.key, MISSING
        if self.attribute and self.key.isidentifier():
            return "{}." + self.key, self.owner
        return "{}[{}]", self.owner, self.key

    def get(self) -> Any:
        try:
            if isinstance(self.owner, dict):
                return self.owner.get(self.key, MISSING)
            return getattr(self.owner, self.key) if self.attribute else self.owner[self.key]
        except (LookupError, AttributeError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        (setattr if self.attribute else operator.setitem)(self.owner, self.key, value)


def same(a: Any, b: Any) -> bool:
    """Whether code could not tell the two apart. 1 is not 1.0, and 0.0 is not −0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, PLAIN) and repr(a) == repr(b)


def holding(place: Place, value: Any) -> tuple[Any, ...]:
    """The condition that a place holds this value."""
    read, *objects = ("{}()", place.get) if value is MISSING else place.expression()
    if isinstance(value, (*PLAIN, tuple)):
        return f"((x := {read}) is {{}} or {{}}(x, {{}}))", *objects, value, same, value
    return read + " is {}", *objects, value


def all_of(conditions: Iterable[tuple[Any, ...]]) -> Callable[[], bool]:
    """One function that tests many conditions, several times as fast as a loop over them could.

    A condition is an expression with a `{}` for each object, followed by the objects.
    """
    namespace: dict[str, Any] = {}

    def name(thing: Any) -> str:
        namespace[f"_{id(thing)}"] = thing
        return f"_{id(thing)}"

    tests = [template.format(*map(name, things)) for template, *things in conditions]
    source = f"""def holds():
    try:
        return {" and ".join(tests) or True}
    except (LookupError, AttributeError, ValueError):
        return False"""
    exec(source, namespace)
    return namespace.pop("holds")
