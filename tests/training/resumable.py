"""A script with every kind of state that a Checkpoint keeps: `resumable.py PATH [doomed]`."""

import sys
import time

import numpy as np

import tinygrad_nn as tg
from tinygrad_nn import nn, optim


def script(path, *, epochs, seed=0, callbacks=(), every=1, rows=45, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y = np.sin(X[:, 0]) + rng.normal(size=rows) / 2
    tg.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.2), nn.Linear(8, 1))
    optimizer = optim.Adam(model.parameters(), lr=0.03)
    schedules = [
        optim.lr_scheduler.StepLR(optimizer, 7, 0.97),
        optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=3, factor=0.98),
    ]
    saving = [] if path is None else [tg.Checkpoint(path, every)]
    options = {"batch_size": 8, "validation": 0.2, "patience": epochs, "compile": False} | options
    callbacks = [*saving, *schedules, *callbacks]
    history = tg.fit(
        model, X, y, loss=nn.MSELoss(), optimizer=optimizer, epochs=epochs, callbacks=callbacks, **options
    )
    return model, optimizer, history


def wait_to_be_killed(run):
    print(run.epoch, flush=True)
    if run.epoch == run.job.epochs:
        time.sleep(600)


if __name__ == "__main__":
    script(sys.argv[1], epochs=1200, compile="always", callbacks=[wait_to_be_killed] * (len(sys.argv) > 2))
