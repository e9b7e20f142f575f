"""A run that goes on from its Checkpoint ends as one that was never broken."""

import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.training import resumable
from tests.training.helpers import Descent, both_ways, network, table, train, weights
from tests.training.resumable import script
from tinygrad_nn import checkpoint, nn, optim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs" / "model.safetensors"


def crash_at(epoch, index=None):
    def crash(run):
        if (run.epoch, run.index) == (epoch, index):
            raise ConnectionError

    return crash


def assert_same(result, expected):
    np.testing.assert_equal(*([m.state_dict(), o.state_dict(), h] for m, o, h in (result, expected)))


@both_ways
def test_a_broken_run_ends_bit_for_bit_as_an_unbroken_one(path, compile):
    options = {"epochs": 200, "patience": 12, "compile": compile}
    expected = script(None, **options)
    history = expected[2]
    assert history.stop_reason == "patience"
    for seed, epoch in enumerate([2, history.best_epoch + 5]):  # once it has begun, the seed does not matter
        with pytest.raises(ConnectionError):
            script(path, seed=seed, callbacks=[crash_at(epoch)], **options)
    seen = []
    assert_same(script(path, seed=5, callbacks=[lambda run: seen.append(run.epoch)], **options), expected)
    assert seen[0] == history.best_epoch + 5
    assert_same(script(path, seed=6, callbacks=[pytest.fail], **options), expected)
    tg.load(path, model := script(None, epochs=1)[0])
    np.testing.assert_array_equal(weights(model), weights(expected[0]))


@pytest.mark.parametrize("every", [None, 4])
def test_a_finished_run_can_be_given_more_epochs_and_patience(path, every):
    assert script(path, epochs=30, patience=1, every=every)[2].stop_reason == "patience"
    assert script(path, epochs=13, every=every)[2].epochs == 13
    assert_same(script(path, epochs=30, every=every), script(None, epochs=30))


def test_a_run_that_a_callback_stopped_stays_stopped(path):
    expected = script(path, epochs=9, callbacks=[lambda run: run.stop("enough")])
    assert_same(script(path, epochs=9), expected)


def test_each_restart_goes_on_from_a_file_of_its_own(path):
    with pytest.raises(ConnectionError):
        script(path, epochs=6, n_init=2, callbacks=[crash_at(4, index=1)])
    assert_same(script(path, epochs=6, n_init=2), script(None, epochs=6, n_init=2))
    assert sorted(file.name for file in path.parent.iterdir()) == [
        f"model.run{i}.safetensors" for i in (0, 1)
    ]


class Custom(nn.Module):
    def __init__(self, activation):
        self.layer, self._activation = nn.Linear(3, 2), activation

    def forward(self, x):
        return self._activation(self.layer(x))


def with_relu():
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)).astype(np.float64)


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (network, with_relu, {}, r'layer "1" is Tanh\(\) there and ReLU\(\) here'),
        (network, lambda: network().astype(np.float32), {}, "float64.* there and .*float32"),
        (lambda: network(dropout=0.1), lambda: network(dropout=0.2), {}, r"p=0.1\) there"),
        (lambda: Custom(np.tanh), lambda: Custom(np.sin), {}, "gives other outputs"),
        (network, network, {"lr": 0.01}, "lr=0.05.* there"),
        (network, network, {"loss": nn.SquaredError()}, "the loss is MSELoss"),
        (network, network, {"batch_size": 4}, "batch_size is 8 there and 4 here"),
        (network, network, dict(zip("Xy", table(seed=1))), "the training data is 22 rows"),
    ],
)
def test_a_file_from_another_run_is_neither_used_nor_overwritten(path, first, second, options, message):
    train(first(), callbacks=[tg.Checkpoint(path)])
    content, model = path.read_bytes(), second()
    before = weights(model)
    with pytest.raises(ValueError, match=f"model.safetensors.*{message}"):
        train(model, epochs=6, callbacks=[tg.Checkpoint(path)], **options)
    assert path.read_bytes() == content
    np.testing.assert_array_equal(weights(model), before)


def test_nor_is_any_other_file(path):
    tg.save(path, network())
    for content, message in ((path.read_bytes(), "no run of fit"), (b"notes", "not a safetensors file")):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            train(network(), callbacks=[tg.Checkpoint(path)])
        assert path.read_bytes() == content


def test_an_optimiser_that_cannot_be_saved_is_refused_at_once(path):
    model = network()
    with pytest.raises(TypeError, match=r"Descent needs state_dict\(\)"):
        train(model, optimizer=Descent(model.parameters(), 0.1), callbacks=[tg.Checkpoint(path)])
    np.testing.assert_array_equal(weights(model), weights(network()))


def test_weights_that_are_not_finite_never_reach_the_file(path):
    def spoil(run):
        if run.epoch == 2:
            run.model[0].bias = [np.nan] * 4

    with pytest.raises(FloatingPointError):
        train(network(), callbacks=[spoil, tg.Checkpoint(path, every=1)])
    tg.load(path, model := network())
    train(reference := network(), epochs=1)
    np.testing.assert_array_equal(weights(model), weights(reference))


def test_a_file_of_format_1_loads_and_resumes(tmp_path):
    def line(*callbacks, epochs):
        model = nn.Linear.from_weights([0.5, -0.5], 0.0)
        optimizer = optim.SGD(model.parameters(), lr=0.25, momentum=0.5)
        options = {"optimizer": optimizer, "epochs": epochs, "batch_size": 2, "shuffle": False}
        callbacks = [optim.lr_scheduler.ExponentialLR(optimizer, 0.5), *callbacks]
        X, y = [[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], [1.0, 2.0, 4.0]
        history = train(model, X, y, callbacks=callbacks, **options)
        return model, optimizer, history

    path = shutil.copy(Path(__file__).with_name("format1.safetensors"), tmp_path)
    model, optimizer, _ = line(epochs=1)
    tg.load(path, model, optimizer)
    assert_same((model, optimizer, None), (*line(epochs=2)[:2], None))
    seen = []
    assert_same(line(tg.Checkpoint(path), lambda run: seen.append(run.epoch), epochs=4), line(epochs=4))
    assert seen == [3, 4]


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_no_bit(path, tmp_path):
    command, moments, reached = [sys.executable, resumable.__file__], random.Random(0), []
    subprocess.run([*command, tmp_path / "alone.safetensors"], check=True)
    for _ in range(20):
        with subprocess.Popen([*command, path, "doomed"], stdout=subprocess.PIPE) as process:
            reached.append(int(process.stdout.readline()))
            time.sleep(moments.uniform(0, 0.05))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert reached == sorted(reached)
    assert len(set(reached)) > 5
    subprocess.run([*command, path], check=True)
    resumed, alone = checkpoint.read(path), checkpoint.read(tmp_path / "alone.safetensors")
    np.testing.assert_equal(resumed, alone)
    assert resumed[1]["training"]["compiled"]
    assert list(path.parent.iterdir()) == [path]
