"""docs/reference.md comes from the code's signatures and docstrings. Run this file to write it again."""

import importlib
import inspect
import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
#: What users call each module, where it is in the package, and the pages that explain it.
MODULES = {
    "tg": ("", "engine functions transforms jit training checkpoints"),
    "tg.random": (".autograd.random", "networks"),
    "tg.arrays": (".arrays", "engine"),
    "nn": (".nn", "networks"),
    "nn.functional": (".nn.functional", "networks"),
    "nn.init": (".nn.init", "networks"),
    "nn.utils": (".nn.utils", "networks"),
    "optim": (".optim", "networks"),
    "optim.lr_scheduler": (".optim.lr_scheduler", "networks"),
    "viz": (".viz", "pictures"),
    "classic": (".classic", "classic"),
    "sklearn": (".sklearn", "sklearn"),
}
#: Classes that users are handed, and do not construct.
RESULTS = {"Explanation", "History", "Run"}
#: Methods that the package calls, and users do not.
HOOKS = {"Checkpoint": "for_run on_finish on_start", "Run": "check_weights set_weights train weights"}
HEADING = """# Reference

Every public name, with its signature and the first sentence of its docstring. `help(name)` has the rest,
often with the formula and an example. `python tests/test_reference.py` writes this page from the code.

```python
import tinygrad_nn as tg
from tinygrad_nn import classic, nn, optim, sklearn, viz
```
"""


def public(title):
    module = importlib.import_module(f"tinygrad_nn{MODULES[title][0]}")
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {name: thing for name, thing in things.items() if not inspect.ismodule(thing)}


def written(default):
    if isinstance(default, type):
        return "np." * (default.__module__ == "numpy") + default.__name__
    return repr(default)


def call(name, thing):
    if name in RESULTS or not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    constructor = thing.__init__ if inspect.isclass(thing) else thing
    parts = []
    for p in () if constructor is object.__init__ else inspect.signature(constructor).parameters.values():
        if p.kind is p.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        parts.append(stars + p.name + ("" if p.default is p.empty else f"={written(p.default)}"))
    return f"{name}({', '.join(part for part in parts if part != 'self')})"


def row(name, thing):
    paragraph = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())
    sentence = re.split(r"(?<=[^.]\.) ", paragraph)[0]
    return f"| `{call(name, thing)}` | " + sentence.replace("|", r"\|") + " |\n"


def members(cls, listed):
    """Its own methods and properties, and those of bases that have no entry. Overrides are left out."""
    described = [base for base in cls.__mro__[1:] if base in listed or "tinygrad_nn" not in base.__module__]
    left_out = {"forward", "reset_parameters", *HOOKS.get(cls.__name__, "").split()}
    left_out.update(*map(dir, described))
    return {
        name: member
        for name, member in inspect.getmembers(cls, lambda x: inspect.isroutine(x) or type(x) is property)
        if name not in left_out and not re.fullmatch(r"_.*|set_\w+_request", name)  # scikit-learn adds these
    }


def is_described(member):
    return member.__doc__ and not member.__doc__.startswith("The same as `np.")


def page():
    listed = {thing for title in MODULES for thing in public(title).values()}
    text = HEADING
    for title, (_, pages) in MODULES.items():
        links = ", ".join(f"[{name}]({name}.md)" for name in pages.split())
        text += f"\n## {title}\n\nSee {links}.\n\n| name | what it is |\n| --- | --- |\n"
        text += "".join(row(name, thing) for name, thing in public(title).items())
        for name, cls in public(title).items():
            found = members(cls, listed) if inspect.isclass(cls) else {}
            own = {key: x for key, x in found.items() if is_described(x)}
            if own:
                text += f"\n### {title}.{name}\n\n| member | what it is |\n| --- | --- |\n"
                text += "".join(row(f".{key}", member) for key, member in own.items())
            if own and (rest := [f"`.{key}`" for key in found if key not in own]):
                text += f"\nAlso: {', '.join(rest)}.\n"
    return text


def test_the_page_is_current():
    assert PAGE.read_text("utf-8") == page(), f"run python {__file__}"


@pytest.mark.parametrize("title", MODULES)
def test_every_public_name_has_a_docstring(title):
    assert [name for name, thing in public(title).items() if not thing.__doc__] == []


def test_importing_the_package_loads_no_library_but_numpy():
    script = """import sys, numpy
before = set(sys.modules)
import tinygrad_nn
print(*{name.partition(".")[0] for name in set(sys.modules) - before})"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    names = set(loaded.stdout.split())
    assert "tinygrad_nn" in names and names & set(packages_distributions()) <= {"numpy", "tinygrad_nn"}


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
