import gzip
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def run(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))


@pytest.mark.parametrize("name", ["convolution.py", "recurrent.py"])
def test_the_example_learns_in_compiled_code(name, monkeypatch):
    result = run(name, monkeypatch)
    assert result["history"].compiled and result["accuracy"] > 0.97


def test_the_convolutional_example_reads_idx_files(tmp_path, monkeypatch):
    labels = np.arange(200, dtype=np.uint8) % 2
    images = np.broadcast_to(255 * labels[:, None, None], (200, 12, 12))
    for part in "train", "t10k":
        for kind, array in ("images", images), ("labels", labels):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"{part}-{kind}-idx{array.ndim}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )
    assert run("convolution.py", monkeypatch, str(tmp_path))["accuracy"] == 1
