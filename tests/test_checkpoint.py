"""`save` and `load`."""

import errno
import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_nn as tg
from tinygrad_nn import checkpoint, nn, optim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def network(seed, hidden=4):
    tg.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, hidden), nn.Tanh(), nn.Linear(hidden, 2))


def step(model, optimizer):
    optimizer.zero_grad()
    model([[1, 2, 3]]).square().sum().backward()
    optimizer.step()


class Awkward(nn.Module):
    def __init__(self, seed):
        values = np.random.default_rng(seed).normal(size=(4, 6))
        self.transposed, self.strided = nn.Parameter(values.T), nn.Parameter(values[::-1, ::2])
        self.transposed.array, self.strided.array = values.T, values[::-1, ::2]
        self.scalar = nn.Parameter(np.float32(seed))
        self.first = self.tied = nn.Linear.from_weights(values)
        self.register_buffer("count", seed)
        self.register_buffer("mask", values > 0)
        self.register_buffer("empty", np.ones((0, 3)))


def test_transposed_and_0d_arrays_and_tied_weights_load_back_the_same(path):
    saved, model = Awkward(1), Awkward(2)
    tg.save(path, saved)
    tg.load(str(path), model)
    for key, array in saved.state_dict().items():
        np.testing.assert_array_equal(model.state_dict()[key], array, strict=True)
    assert model.tied.weight is model.first.weight
    assert safetensors.numpy.load_file(path).keys() == saved.state_dict().keys()


@pytest.mark.parametrize("kind", [optim.Adam, lambda params, lr: optim.SGD(params, lr, momentum=0.9)])
def test_an_optimiser_goes_on_where_it_was(path, kind):
    saved, model = network(0), network(1)
    first, second = kind(saved.parameters(), lr=0.1), kind(model.parameters(), lr=0.5)
    step(saved, first)
    tg.save(path, saved, first)
    tg.load(path, model, second)
    step(saved, first)
    step(model, second)
    np.testing.assert_equal(model.state_dict(), saved.state_dict())
    np.testing.assert_equal(second.state_dict(), first.state_dict())
    tg.load(path, network(2))


def test_parts_come_back_as_they_were(path):
    array = np.arange(6.0).reshape(2, 3)
    parts = {
        "a": [array, array.T, array],
        1: (None, True, -np.inf, "x", 2**70),
        "1": np.float32(0.1),
        "dict": {},
    }
    checkpoint.write(path, {"w": array}, parts)
    np.testing.assert_equal(loaded := checkpoint.read(path), ({"w": array}, parts))
    assert (type(loaded[1][1]), type(loaded[1]["1"])) == (tuple, np.float32)
    assert len(safetensors.numpy.load_file(path)) == 3
    with pytest.raises(TypeError, match="cannot save the set at a/0"):
        checkpoint.write(path, {}, {"a": [{1}]})


def rewritten(path, **metadata):
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, metadata)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "cut off"),
        (lambda path: path.write_bytes(path.read_bytes()[:20]), "cut off"),
        (lambda path: path.write_bytes(b""), "cut off"),
        (lambda path: path.write_bytes(pickle.dumps({"0.weight": 1})), "not a safetensors file"),
        (lambda path: tg.save(path, network(1, hidden=5)), r'"0.weight" has shape \(4, 3\).*\(5, 3\)'),
        (lambda path: tg.save(path, nn.Sequential(nn.Linear(3, 4))), "missing keys.*2.weight"),
        (lambda path: tg.save(path, nn.Sequential(*network(1), nn.Linear(2, 2))), "unexpected keys.*3.bias"),
        (lambda path: tg.save(path, network(1)), "holds no optimiser"),
        (lambda path: tg.save(path, m := network(1), optim.SGD(m.parameters())), "class SGD.*has Adam"),
        (lambda path: tg.save(path, m := network(1), optim.Adam(m[0].parameters())), "optimiser has shapes"),
        (lambda path: rewritten(path, **{"tinygrad_nn.format": "2"}), "has format 2.*reads format 1"),
        (lambda path: rewritten(path, **{"tinygrad_nn.parts": json.dumps({"array": "x"})}), "lacks 'x'"),
    ],
)
def test_a_file_that_does_not_fit_is_named_and_changes_nothing(path, spoil, message):
    saved, model = network(1), network(0)
    tg.save(path, saved, optim.Adam(saved.parameters(), lr=0.5))
    spoil(path)
    optimizer = optim.Adam(model.parameters())
    with pytest.raises(ValueError, match=f"model.safetensors.*{message}"):
        tg.load(path, model, optimizer)
    np.testing.assert_equal(model.state_dict(), network(0).state_dict())
    assert optimizer.lr == 0.001


def test_some_of_the_weights_load_without_strict(path):
    tg.save(path, nn.Sequential(network(1)[0]))
    tg.load(path, model := network(0), strict=False)
    np.testing.assert_equal(model[0].state_dict(), network(1)[0].state_dict())
    np.testing.assert_equal(model[2].state_dict(), network(0)[2].state_dict())


def test_wrong_paths_and_arguments(path):
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        tg.load(path, network(0))
    with pytest.raises(OSError, match="a folder"):
        tg.save(path.parent, network(0))
    with pytest.raises(TypeError, match=r"a path and then an nn\.Module, got Sequential and"):
        tg.save(network(0), path)


def test_a_full_disk_leaves_the_old_file_whole(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    tg.save(path, network(0))
    content = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*model\.safetensors"):
        tg.save(path, network(1))
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits")
def test_a_save_that_is_killed_halfway_leaves_the_old_file_whole(path):
    tg.save(path, network(0))
    content = path.read_bytes()
    script = """if True:
        import resource, signal, sys, safetensors.numpy
        from tinygrad_nn import nn, save
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        save(sys.argv[1], nn.Linear(100, 100))
    """
    assert subprocess.run([sys.executable, "-B", "-c", script, path]).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == content
    assert [file.stat().st_size for file in path.parent.glob(".*.partial")] == [1000]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and modes")
def test_saving_again_keeps_a_link_and_the_permissions(path):
    tg.save(path, network(0))
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    tg.save(link, network(1))
    tg.load(path, model := network(0))
    np.testing.assert_equal(model.state_dict(), network(1).state_dict())
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "x"),
    [
        (lambda nn: nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Linear(4, 2, bias=False)), (5, 3)),
        (lambda nn: nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.Flatten()), (5, 2, 4)),
        (lambda nn: nn.Sequential(nn.Conv2d(2, 3, (2, 3)), nn.BatchNorm2d(3), nn.MaxPool2d(2)), (5, 2, 6, 6)),
        (lambda nn: nn.Embedding(5, 3), np.array([[4, 0], [1, 1]])),
        (lambda nn: nn.RNN(3, 4), (5, 2, 3)),
        (lambda nn: nn.GRU(3, 4), (5, 2, 3)),
        (lambda nn: nn.LSTM(3, 4, 2), (5, 2, 3)),
    ],
)
def test_files_go_to_pytorch_and_come_from_it(path, build, x):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    def agree(ours, theirs):
        outputs = ours.predict(x), theirs.eval()(torch.tensor(x))
        mine, expected = (output[0] if isinstance(output, tuple) else output for output in outputs)
        np.testing.assert_allclose(mine, expected.detach().numpy(), atol=1e-5)

    x = np.random.default_rng(0).normal(size=x).astype(np.float32) if isinstance(x, tuple) else x
    tg.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = build(nn), build(torch.nn)
    ours(x)  # moves the running statistics
    tg.save(path, ours)
    theirs.load_state_dict(safetensors.torch.load_file(path), strict=True)
    agree(ours, theirs)
    theirs = build(torch.nn)
    theirs(torch.tensor(x))
    safetensors.torch.save_file(theirs.state_dict(), path)
    tg.load(path, ours)
    agree(ours, theirs)


@pytest.mark.slow
def test_pytorchs_tied_weights_load_and_its_bfloat16_is_named(path):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    ours, theirs = (library.Sequential(*[library.Linear(2, 2)] * 2) for library in (nn, torch.nn))
    safetensors.torch.save_model(theirs, str(path))
    tg.load(path, ours)
    np.testing.assert_array_equal(ours[1].weight.numpy(), theirs[0].weight.detach().numpy())
    safetensors.torch.save_model(theirs.bfloat16(), str(path))
    with pytest.raises(ValueError, match=r'"0\.bias" is of type BF16'):
        tg.load(path, ours)
