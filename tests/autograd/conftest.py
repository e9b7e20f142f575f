import pytest

import tinygrad_nn as tg


def _as_machine_code(f, *args):
    compiled = tg.jit(f)
    for _ in range(4):  # the first calls are traces
        result = compiled(*args)
    assert compiled.compiled
    return result


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    """`run(f, *args)` is `f(*args)`, in Python or as machine code."""
    return _as_machine_code if request.param == "compiled" else lambda f, *args: f(*args)
