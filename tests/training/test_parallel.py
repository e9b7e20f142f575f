"""Data parallelism under a real `mpiexec`. The scenarios are in `ranks.py`."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from tinygrad_nn import checkpoint

pytestmark = pytest.mark.slow


def mpiexec(ranks, *arguments, abort=True):
    """With `abort`, a failed assertion in a scenario ends all the ranks, as it is outside `fit`."""
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    python = [sys.executable, "-W", "error", *["-m", "mpi4py"] * abort, "-m", "tests.training.ranks"]
    return subprocess.run(
        [launcher, "-n", str(ranks), *python, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_end_with_the_weights_of_one_process_on_the_joined_batches(ranks):
    job = mpiexec(ranks, "joined")
    assert job.returncode == 0, job.stderr


def test_ranks_stop_together_and_one_shows_progress():
    job = mpiexec(2, "together")
    assert job.returncode == 0, job.stderr


def test_an_error_on_one_rank_is_raised_on_all():
    job = mpiexec(2, "errors")
    assert job.returncode == 0, job.stderr


def test_bad_input_on_one_rank_ends_a_job_under_plain_python():
    job = mpiexec(2, "uncaught", abort=False)
    assert job.returncode != 0
    assert "X has NaN at row 3, column 1" in job.stderr


def test_after_a_killed_rank_the_job_resumes_from_its_checkpoint(tmp_path):
    broken, alone = tmp_path / "broken.safetensors", tmp_path / "alone.safetensors"
    assert "began with epoch 1" in (job := mpiexec(2, "resumable", alone, 0)).stdout, job.stderr
    assert mpiexec(2, "resumable", broken, 6).returncode != 0
    assert "began with epoch " in (job := mpiexec(2, "resumable", broken, 0)).stdout, job.stderr
    assert job.stdout.split()[-1] == "6"
    np.testing.assert_equal(checkpoint.read(broken), checkpoint.read(alone))
    assert checkpoint.read(broken)[1]["training"]["compiled"]
