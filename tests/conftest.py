import signal

import pytest

import tinygrad_nn as tg

# A shell starts background jobs with SIGINT ignored, and then the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _seeded():
    tg.manual_seed(0)
