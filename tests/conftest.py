import pytest

import tinygrad_nn as tg


@pytest.fixture(autouse=True)
def _seeded():
    tg.manual_seed(0)
