"""What a function can reach by name: globals, closures, attributes and the contents of containers.

A trace bakes in whatever Python values it read. `Reach` writes them down beforehand, so that we can tell
whether the trace changed any, and whether they still hold when the compiled code is about to run.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import itertools
import operator
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.compiler.trace import LIBRARY_FOLDERS, TraceError, is_library

#: More Python values than this take longer to check than most steps take to run.
MOST_PLACES = 100_000
_PLAIN = (int, float, complex, str, bytes, bool, type(None), range, np.generic, np.dtype)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
#: Code that names one of these may read any attribute.
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"}
_HEAP_TYPE = 1 << 9  # the flag of a class whose attributes can change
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
    return isinstance(a, _PLAIN) and repr(a) == repr(b)


def _contents(array: Any) -> Any:
    """All that can be read from an ndarray, a table or a set."""
    if isinstance(array, set | bytearray):
        return array.copy()
    array = np.asarray(array)
    return array.shape, array.dtype, array.tobytes()


def _generator_state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        return str(generator.bit_generator.state)
    return str(
        generator.getstate() if isinstance(generator, random.Random) else generator.get_state()[1:][::-1]
    )


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> frozenset[str]:
    """The attributes and globals that this code, or code nested in it, may name."""
    nested = [_names(item) for item in code.co_consts if isinstance(item, types.CodeType)]
    words = [item for item in code.co_consts if isinstance(item, str) and item.isidentifier()]
    return frozenset(code.co_names).union(words, *nested)


def _is_ours(filename: str) -> bool:
    return filename.startswith(LIBRARY_FOLDERS[0])


def _builds_on_us(namespace: dict[str, Any]) -> bool:
    named = (types.ModuleType, types.FunctionType, type)
    homes = (
        vars(x).get("__name__") if type(x) is named[0] else x.__module__
        for x in list(namespace.values())
        if type(x) in named
    )
    return any(str(home).partition(".")[0] == "tinygrad_nn" for home in homes)


def _holds_weights(thing: Any) -> bool:
    if isinstance(thing, list | tuple | dict):
        return any(
            map(_holds_weights, itertools.islice(thing.values() if isinstance(thing, dict) else thing, 4))
        )
    return isinstance(thing, Tensor) or hasattr(type(thing), "named_parameters")


def _home(thing: Any) -> dict[str, Any]:
    """The globals of a module, or of the module that defines a class."""
    return getattr(
        thing if isinstance(thing, types.ModuleType) else sys.modules.get(thing.__module__), "__dict__", {}
    )


def _is_built_in(thing: Any) -> bool:
    return (
        not thing.__flags__ & _HEAP_TYPE
        if isinstance(thing, type)
        else thing.__name__ in sys.builtin_module_names
    )


class Reach:
    """The Python state that some functions and objects reach, as it is now."""

    def __init__(self, roots: list[tuple[str, Any]]) -> None:
        self.roots = roots
        self.places: dict[tuple[int, Any], tuple[Place, Any]] = {}
        #: Dicts and lists, each with a copy.
        self.containers: list[tuple[str, Any, Any]] = []
        self.arrays: list[tuple[str, Any, Any]] = []
        self.generators: list[tuple[str, Any, str]] = []
        #: Each Tensor, with the node that says whether it needs a gradient.
        self.tensors: dict[int, tuple[str, Tensor, Any]] = {}
        self.iterators: list[str] = []
        self._user_code: list[types.CodeType] = []
        self._seen: dict[int, Any] = {}
        self._names = {"data", "maps"}  # where UserDict and ChainMap keep their contents
        self._reflective = False
        #: Installed packages that are the user's own. Of the others, such as SciPy, only the modules' plain
        #: numbers are watched.
        self._own_packages = {str(getattr(roots[0][1], "__module__", "")).partition(".")[0]}
        #: Attributes that no code has named yet, each with what to do once some does.
        self._waiting: dict[str, list[Callable[[], None]]] = collections.defaultdict(list)
        self._queue = collections.deque(roots)
        while self._queue:
            self._visit(*self._queue.popleft())
        if self.user_names("random"):
            self._visit("random", np.random.mtrand._rand)
            self._visit("random", random.random.__self__)  # type: ignore[attr-defined]
        self._waiting.clear()  # its actions refer back to us, and a cycle would keep a whole model alive

    def _visit(self, path: str, thing: Any) -> None:
        if isinstance(thing, _PLAIN) or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, Tensor):
            self.add_tensor(thing, path)
        elif isinstance(thing, _GENERATORS):
            if not isinstance(thing, random.SystemRandom):
                self.generators.append((path, thing, _generator_state(thing)))
        elif isinstance(thing, types.FunctionType):
            self._function(thing)
        elif isinstance(thing, types.MethodType | types.BuiltinMethodType) or hasattr(
            type(thing), "__func__"
        ):
            self._follow(path, thing, "__self__", "__func__")
        elif hasattr(type(thing), "__reaches__"):
            self._follow(path, thing, *thing.__reaches__)
        elif isinstance(thing, property):
            self._follow(path, thing, "fget", "fset")
        elif isinstance(thing, functools.partial):
            self._follow(path, thing, "func", "args", "keywords")
        elif isinstance(thing, types.ModuleType | type):
            self._namespace(path, thing)
        elif isinstance(thing, set | bytearray) or (
            hasattr(type(thing), "__array__") and not callable(thing)
        ):
            self.arrays.append((path, thing, _contents(thing)))
        elif isinstance(thing, Iterator):
            self.iterators.append(path)
        else:
            self._object(path, thing)

    def _is_users(self, filename: str, namespace: dict[str, Any]) -> bool:
        if is_library(filename) or "-packages" not in filename:
            return not is_library(filename)
        package = str(namespace.get("__name__")).partition(".")[0]
        if package not in self._own_packages and _builds_on_us(namespace):
            self._own_packages.add(package)
        return package in self._own_packages

    def add_tensor(self, tensor: Tensor, path: str) -> None:
        self.tensors.setdefault(id(tensor), (path, tensor, tensor._node))

    def _follow(self, path: str, thing: Any, *names: str) -> None:
        self._queue.extend((path, getattr(thing, name, None)) for name in names)

    def _note(self, place: Place) -> None:
        if place.id not in self.places:
            if len(self.places) >= MOST_PLACES:
                raise TraceError(
                    f"cannot compile a function that reaches over {MOST_PLACES:,} Python values, such as "
                    f"{place.path}; keep data in arrays, or pass it as an argument"
                )
            value = place.get()
            self.places[place.id] = (place, value)
            self._queue.append((place.path, value))

    def _function(self, function: types.FunctionType) -> None:
        code = function.__code__
        names, users = _names(code), self._is_users(code.co_filename, function.__globals__)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            self._note(Place(cell, "cell_contents", name, attribute=True))
        if users:
            self._user_code.append(code)
            self._follow(function.__name__, function, "__defaults__", "__kwdefaults__")
            self._attributes(function.__name__, vars(function))
            for name in sorted(names & function.__globals__.keys()):
                self._note(Place(function.__globals__, name, name))
        elif _is_ours(code.co_filename):  # its globals never change, but the functions among them name things
            helpers = [function.__globals__[name] for name in names & function.__globals__.keys()]
            self._queue.extend(("", helper) for helper in helpers if isinstance(helper, types.FunctionType))
        elif is_library(code.co_filename):
            return
        self._names |= names
        self._reflective |= users and not names.isdisjoint(_REFLECTION)
        for name in list(self._waiting) if self._reflective else names & self._waiting.keys():
            for action in self._waiting.pop(name):
                action()

    def _when_named(self, name: str, action: Callable[[], None]) -> None:
        if self._reflective or name in self._names or name.startswith("__"):
            action()
        else:
            self._waiting[name].append(action)

    def _attributes(self, path: str, attributes: dict[str, Any], is_model: bool = False) -> None:
        for name, value in list(attributes.items()):
            note = functools.partial(self._note, Place(attributes, name, f"{path}.{name}"))
            if is_model and _holds_weights(value):  # `parameters()` finds these without naming them
                note()
            else:
                self._when_named(name, note)

    def _namespace(self, path: str, thing: Any) -> None:
        """A module or a class. Only the user's are watched, but any class's methods may name attributes."""
        is_class, home = isinstance(thing, type), _home(thing)
        file = home.get("__file__") or "<no file>"
        if _is_built_in(thing) or (is_library(file) and not (is_class and _is_ours(file))):
            return
        users = self._is_users(file, home)
        for name, member in list(vars(thing).items()):
            if name == "__init__" or (name.startswith("__") and type(member) is not types.FunctionType):
                continue
            if is_class and issubclass(
                type(member), types.FunctionType | property | classmethod | staticmethod
            ):
                self._when_named(name, functools.partial(self._queue.append, (f"{path}.{name}", member)))
            elif (users and not (is_class and hasattr(type(member), "__get__"))) or (
                not is_library(file) and issubclass(type(member), int | float)
            ):
                self._when_named(
                    name, functools.partial(self._note, Place(thing, name, f"{path}.{name}", True))
                )
        self._queue.extend((path, base) for base in (thing.__bases__ if is_class else ()))

    def _object(self, path: str, thing: Any) -> None:
        if isinstance(thing, dict | list | collections.deque):
            self.containers.append((path, thing, list(thing.items() if isinstance(thing, dict) else thing)))
            for key in list(thing) if isinstance(thing, dict) else range(len(thing)):
                self._note(
                    Place(thing, key, f"{path}[{key!r}]" if isinstance(key, _PLAIN) else f"{path}[...]")
                )
        elif isinstance(thing, tuple | frozenset):
            self._queue.extend((f"{path}[{k}]", item) for k, item in enumerate(thing))
        self._queue.append((path, type(thing)))
        if isinstance(attributes := getattr(thing, "__dict__", None), dict):
            self.containers.append((f"{path}.__dict__", attributes, list(attributes.items())))
            self._attributes(path, attributes, is_model=_holds_weights(thing))
        for cls in type(thing).__mro__:
            for name in vars(cls).get("__slots__", ()):
                if isinstance(vars(cls).get(name), types.MemberDescriptorType):
                    self._when_named(
                        name, functools.partial(self._note, Place(thing, name, f"{path}.{name}", True))
                    )

    # Comparing with the present

    def changed_places(self) -> list[tuple[Place, Any]]:
        """The places that hold something else now, each with what it held."""
        return [(place, old) for place, old in self.places.values() if not same(place.get(), old)]

    def other_changes(self) -> list[str]:
        """The containers that grew or shrank, arrays that were written, and Tensors frozen or thawed."""
        return [
            *(path for path, container, copy in self.containers if len(container) != len(copy)),
            *(path for path, array, contents in self.arrays if _contents(array) != contents),
            *(
                path
                for path, tensor, node in self.tensors.values()
                if (tensor._node is None) != (node is None)
            ),
        ]

    def used_generators(self) -> list[str]:
        return [path for path, generator, state in self.generators if _generator_state(generator) != state]

    def restore(self) -> None:
        """Undo changes to places and containers."""
        for _, container, copy in self.containers:
            now = list(container.items() if isinstance(container, dict) else container)
            if len(now) != len(copy):
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(copy)
        for place, old in self.changed_places():
            with contextlib.suppress(AttributeError):
                place.set(old)

    def user_names(self, name: str) -> bool:
        return any(name in _names(code) for code in self._user_code)

    def line_of(self, path: str) -> str | None:
        """A line of the user's code that names the end of this path."""
        name = path.removesuffix(".__dict__").partition("[")[0].rpartition(".")[2]
        for code in self._user_code:
            for instruction in dis.get_instructions(code):
                if instruction.argval == name and instruction.positions and instruction.positions.lineno:
                    return f"{code.co_filename}:{instruction.positions.lineno}"
        return next((f"{code.co_filename}:{code.co_firstlineno}" for code in self._user_code), None)

    def conditions(self, free: Iterable[tuple[int, Any]]) -> Iterator[tuple[Any, ...]]:
        """All that must hold for the state to be as it was, except at the `free` places; see `all_of`."""
        free = set(free)
        for _, container, copy in self.containers:
            yield "len({}) == {}", container, len(copy)
        for place, value in self.places.values():
            if place.id not in free:
                yield holding(place, value)
        for _, array, contents in self.arrays:
            yield "{}({}) == {}", _contents, array, contents
        for _, tensor, node in self.tensors.values():
            is_leaf = node is not None and node.op is None
            yield ("{}._node.op is None", tensor) if is_leaf else ("{}._node is {}", tensor, node)


def holding(place: Place, value: Any) -> tuple[Any, ...]:
    """The condition that a place holds this value."""
    read, *objects = ("{}()", place.get) if value is MISSING else place.expression()
    if isinstance(value, (*_PLAIN, tuple)):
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
