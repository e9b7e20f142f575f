"""The tables in docs/functions.md come from the registry. Run this file to write them again."""

import re
from pathlib import Path

import numpy as np

from tinygrad_nn.autograd.op import Op
from tinygrad_nn.autograd.registry import OPS
from tinygrad_nn.autograd.tensor import FUNCTIONS

PAGE = Path(__file__).parents[2] / "docs" / "functions.md"
FAMILIES = {
    "arithmetic": "arithmetic, comparing and choosing",
    "ufuncs": "elementwise",
    "reductions": "reductions",
    "activations": "reductions",
    "statistics": "statistics",
    "shaping": "shapes",
    "assembling": "joining, cutting and repeating",
    "indexing": "indexing and sorting",
    "products": "products",
    "contractions": "products",
    "linalg": "linear algebra",
    "numerical": "numerical methods",
}


def numpy_name(key):
    if isinstance(key, tuple):
        return f"{key[0].__name__}.{key[1]}"
    if isinstance(key, np.ufunc):
        return key.__name__
    module = getattr(key, "__module__", "") if key is not np.ufunc else ""
    return f"{module}.{key.__name__}".removeprefix("numpy.") if module.startswith("numpy") else None


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def current(page):
    rows = {title: set() for title in FAMILIES.values()}
    for key, function in FUNCTIONS.items():
        if name := numpy_name(key):
            source = function.rules[-1] if isinstance(function, Op) else function
            module = source.__module__.rpartition(".")[2] if source else "arithmetic"
            rows[FAMILIES[module]].add(name)
    table = "".join(f"| {title} | {listed(names)} |\n" for title, names in rows.items())
    for marker, text in (
        ("functions", f"| family | `np.` |\n| --- | --- |\n{table}"),
        ("ops", f"{listed(OPS)}\n"),
    ):
        page, count = re.subn(f"(?s)(?<=<!-- {marker} -->\n).*?(?=\n<!-- end -->)", text, page, count=1)
        assert count == 1
    return page


def test_the_page_is_current():
    page = PAGE.read_text("utf-8")
    assert page == current(page), f"run python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text("utf-8")), "utf-8")
