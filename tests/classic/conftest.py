import importlib
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def example(monkeypatch):
    """Imports a module from examples/."""
    monkeypatch.syspath_prepend(CHECKOUT / "examples")
    return importlib.import_module


@pytest.fixture
def data():
    folder = CHECKOUT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published data sets are not beside the checkout")
    return folder
