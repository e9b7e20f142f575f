"""What a function can reach by name: globals, closures, attributes and the contents of containers.

A trace bakes in whatever Python values it read. `Reach` writes them down beforehand, so that we can tell
whether the trace changed any, and whether they still hold when the compiled code is about to run.
"""

from __future__ import annotations

import collections
import dis
import functools
import gc
import io
import itertools
import os
import random
import sys
import types
import weakref
from collections.abc import Callable, Iterator, MappingView
from typing import Any

import numpy as np

from tinygrad_nn.autograd.tensor import Tensor
from tinygrad_nn.compiler.trace import LIBRARY_FOLDERS, TraceError, is_library
from tinygrad_nn.staging.places import PLAIN, Place
from tinygrad_nn.staging.snapshot import Snapshot

#: More Python values than this take longer to check than most steps take to run.
MOST_PLACES = 100_000
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
#: Code that names one of these may read any attribute.
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"}
_METHODS = (types.FunctionType, property, classmethod, staticmethod)
_DICT_VIEWS = (types.MappingProxyType, MappingView)
_HEAP_TYPE = 1 << 9  # the flag of a class whose attributes can change


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> frozenset[str]:
    """The attributes and globals that this code, or code nested in it, may name."""
    nested = [_names(item) for item in code.co_consts if isinstance(item, types.CodeType)]
    words = [item for item in code.co_consts if isinstance(item, str) and item.isidentifier()]
    return frozenset(code.co_names).union(words, *nested)


@functools.lru_cache(maxsize=4096)
def _imports(code: types.CodeType) -> list[str]:
    """The modules that this code imports as it runs."""
    if sys.modules.keys().isdisjoint(code.co_names):  # reading the instructions is slow
        return []
    return [each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"]


def _last_name(path: str) -> str:
    return path.removesuffix(".__dict__").partition("[")[0].rpartition(".")[2]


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


class Reach(Snapshot):
    """The Python state that some functions and objects reach, as it is now."""

    def __init__(self, roots: list[tuple[str, Any]]) -> None:
        super().__init__()
        self.roots = roots
        self._iterators: list[tuple[str, Any]] = []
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
        if isinstance(thing, PLAIN) or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, Tensor):
            self.add_tensor(path, thing)
        elif isinstance(thing, _GENERATORS):
            if not isinstance(thing, random.SystemRandom):
                self.add_generator(path, thing)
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
        elif isinstance(thing, np.vectorize):
            self._follow(path, thing, "pyfunc")
        elif isinstance(thing, functools.partial):
            self._follow(path, thing, "func", "args", "keywords")
        elif isinstance(thing, types.ModuleType | type):
            self._namespace(path, thing)
        elif isinstance(thing, weakref.ref):
            self._queue.append((path, thing()))
        elif isinstance(thing, _DICT_VIEWS):
            self._queue.extend((path, viewed) for viewed in gc.get_referents(thing))
        elif isinstance(thing, set | bytearray) or (
            hasattr(type(thing), "__array__") and not callable(thing)
        ):
            self.add_array(path, thing)
        elif isinstance(thing, Iterator):
            self._iterators.append((path, thing))
        else:
            self._object(path, thing)

    def _is_users(self, filename: str, namespace: dict[str, Any]) -> bool:
        if is_library(filename) or "-packages" not in filename:
            return not is_library(filename)
        package = str(namespace.get("__name__")).partition(".")[0]
        if package not in self._own_packages and _builds_on_us(namespace):
            self._own_packages.add(package)
        return package in self._own_packages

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
            # A notebook's autoreload puts new code into the old function.
            place = Place(function, "__code__", function.__name__, attribute=True)
            self.places[place.id] = place, code
            self._follow(function.__name__, function, "__defaults__", "__kwdefaults__")
            self._attributes(function.__name__, vars(function))
            for name in sorted(names & function.__globals__.keys()):
                self._note(Place(function.__globals__, name, name))
            self._queue.extend((name, sys.modules.get(name)) for name in _imports(code))
            for name in sorted(names) if names & {"environ", "getenv"} else ():
                self._note(Place(os.environ, name, f"os.environ[{name!r}]"))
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
            kind, where = type(member), f"{path}.{name}"
            is_bound = is_class and hasattr(kind, "__get__")  # reading it gives something else
            is_number = issubclass(kind, int | float)
            if (users and (kind is types.FunctionType or not is_bound)) or (
                is_number and not is_library(file)
            ):
                self._when_named(name, functools.partial(self._note, Place(thing, name, where, True)))
            elif is_class and (issubclass(kind, _METHODS) or hasattr(kind, "__reaches__")):
                self._when_named(name, functools.partial(self._queue.append, (where, member)))
        self._queue.extend((path, base) for base in (thing.__bases__ if is_class else ()))

    def _object(self, path: str, thing: Any) -> None:
        if isinstance(thing, dict | list | collections.deque):
            self.add_container(path, thing)
            for key in list(thing) if isinstance(thing, dict) else range(len(thing)):
                self._note(
                    Place(thing, key, f"{path}[{key!r}]" if isinstance(key, PLAIN) else f"{path}[...]")
                )
        elif isinstance(thing, tuple | frozenset):
            self._queue.extend((f"{path}[{k}]", item) for k, item in enumerate(thing))
        self._queue.append((path, type(thing)))
        if isinstance(attributes := getattr(thing, "__dict__", None), dict):
            self.add_container(f"{path}.__dict__", attributes)
            self._attributes(path, attributes, is_model=_holds_weights(thing))
        for cls in type(thing).__mro__:
            for name in vars(cls).get("__slots__", ()):
                if isinstance(vars(cls).get(name), types.MemberDescriptorType):
                    self._when_named(
                        name, functools.partial(self._note, Place(thing, name, f"{path}.{name}", True))
                    )

    def user_names(self, name: str) -> bool:
        return any(name in _names(code) or name in code.co_freevars for code in self._user_code)

    def used_iterators(self) -> list[str]:
        """The iterators that the user's code may advance. It may well name a file only to write to it."""
        return [
            path
            for path, iterator in self._iterators
            if self.user_names("next")
            or (not isinstance(iterator, io.IOBase) and self.user_names(_last_name(path)))
        ]

    def line_of(self, path: str) -> str | None:
        """A line of the user's code that names the end of this path."""
        name = _last_name(path)
        for code in self._user_code:
            for instruction in dis.get_instructions(code):
                if instruction.argval == name and instruction.positions and instruction.positions.lineno:
                    return f"{code.co_filename}:{instruction.positions.lineno}"
        return next((f"{code.co_filename}:{code.co_firstlineno}" for code in self._user_code), None)
