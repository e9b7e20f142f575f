"""The wheel, in a new environment on a machine with no other program."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
TRAIN_AND_DRAW = """
import sys
import tinygrad_nn as tg
from tinygrad_nn import nn, optim

assert tg.__file__.startswith(sys.prefix), tg.__file__
tg.manual_seed(0)
X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
model, error = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2)), nn.CrossEntropyLoss()
optimizer = optim.Adam(model.parameters(), lr=0.05)
history = tg.fit(model, X, y, loss=error, optimizer=optimizer, epochs=500, batch_size=None)
assert history.compiled and model.predict(X).argmax(axis=1).tolist() == y, history
drawing = tg.draw(error(model(tg.Tensor(X, dtype="float32")), y))
for format, mark in [("svg", b"<svg"), ("png", b"PNG"), ("pdf", b"%PDF")]:
    assert mark in drawing.save(f"graph.{format}").read_bytes(), format
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("tinygrad_nn/**/*.py")}
    assert files == sources | {"tinygrad_nn/py.typed"}


@pytest.mark.skipif(sys.platform == "win32", reason="Python needs some of the environment there")
def test_it_trains_and_draws_with_no_c_compiler_and_no_dot(wheel, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python, bare = tmp_path / "venv/bin/python", {"PATH": str(tmp_path / "venv/bin")}
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--only-binary=:all:",
        "--no-compile",
        wheel,
    )
    run(python, "-W", "error", "-c", TRAIN_AND_DRAW, cwd=tmp_path, env=bare)
