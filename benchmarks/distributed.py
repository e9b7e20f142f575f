"""What two one-thread MPI ranks gain over one, for networks of several sizes.

    python benchmarks/distributed.py [--ranks 2] [--repeats 5] [WORKLOAD ...]

Each figure is the time of an epoch over the same rows, without compiling. "same batch for each rank" keeps
`batch_size`, so the joined batch grows with the ranks. "same joined batch" divides it among them, which takes
the very steps that one process takes. Each is checked against one process on the joined batches.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim

#: The layers' widths, the batch size, and the steps in one process's epoch.
WORKLOADS = {
    "digits": ((64, 64, 10), 32, 512),
    "mnist": ((784, 128, 10), 64, 128),
    "medium": ((784, 256, 256, 10), 256, 32),
    "wide": ((784, 1024, 1024, 10), 256, 16),
}


def train(workload: str, batch_size: int, comm=None) -> dict:
    """Seconds for an epoch, the losses and some weights. The joined batches are always consecutive rows."""
    widths, full_batch, steps = WORKLOADS[workload]
    rank, ranks = (comm.rank, comm.size) if comm else (0, 1)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((full_batch * steps, widths[0]), np.float32)
    y = X[:, : widths[-1]].argmax(axis=1)
    tg.manual_seed(0)
    layers = [part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    model, ends = nn.Sequential(*layers[:-1]), []
    history = tg.fit(
        model,
        X[rank::ranks],
        y[rank::ranks],
        loss=nn.CrossEntropyLoss(),
        optimizer=optim.Adam(model.parameters()),
        epochs=4,
        batch_size=batch_size,
        shuffle=False,
        callbacks=[lambda run: ends.append(time.perf_counter())],
        compile="always",
        progress=False,
        comm=comm,
    )
    assert history.compiled
    first_weights = model.state_dict()["0.weight"][0].tolist()
    return {"seconds": statistics.median(np.diff(ends)), "loss": history.loss, "weights": first_weights}


def launch(workload: str, batch_size: int, ranks: int) -> dict:
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    script = [sys.executable, "-m", "mpi4py", __file__, workload, "--as-rank", str(batch_size)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([mpiexec, "-n", str(ranks), *script], env=one_thread))


def compare(workload: str, ranks: int, repeats: int) -> str:
    widths, batch, steps = WORKLOADS[workload]
    setups = [(batch, 1), (batch, ranks), (batch // ranks, ranks)]
    results = list(zip(*([launch(workload, *setup) for setup in setups] for _ in range(repeats))))
    for (size, _), (result, *_) in zip(setups[1:], results[1:]):
        expected = launch(workload, size * ranks, 1)
        # Float32 rounding can flip a ReLU, and Adam makes much of that, so this cannot be tight.
        np.testing.assert_allclose(result["weights"], expected["weights"], atol=0.01)
        np.testing.assert_allclose(result["loss"], expected["loss"], rtol=0.01)
    alone, *shared = (statistics.median(result["seconds"] for result in setup) for setup in results)
    gains = " | ".join(f"{alone / seconds:.2f}" for seconds in shared)
    return f"| {workload} | {'-'.join(map(str, widths))} | {batch} | {alone / steps * 1e6:,.0f} | {gains} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--as-rank", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rank:
        from mpi4py import MPI

        report = train(arguments.workloads[0], arguments.as_rank, MPI.COMM_WORLD)
        if MPI.COMM_WORLD.rank == 0:
            print(json.dumps(report))
    else:
        gains = "gain, same batch for each rank | gain, same joined batch"
        print(f"| workload | network | batch | one rank, µs a step | {gains} |\n{'| --- ' * 6}|")
        for name in arguments.workloads:
            print(compare(name, arguments.ranks, arguments.repeats), flush=True)
