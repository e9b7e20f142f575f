"""Optional libraries, imported on first use."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError with the command that installs the extra holding it.

    >>> require("numpy.linalg", "plot").__name__
    'numpy.linalg'
    """
    package = module.partition(".")[0]
    try:
        importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:  # it is installed but broken, and its own error says more
            raise
        raise ModuleNotFoundError(
            f'this needs {package}. In a clone of tinygrad_nn, run: pip install ".[{extra}]"', name=package
        ) from None
    return importlib.import_module(module)
