"""With the same weights, each layer and loss gives what PyTorch gives."""

import itertools

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.nn.cases import LAYERS, LOSSES, each, score, tracked
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.arrays import leaves, map_nested

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    tg.manual_seed(0)
    return torch


def same(ours, theirs):
    for mine, other in zip(leaves(ours), leaves(theirs), strict=True):
        mine = mine.numpy() if isinstance(mine, Tensor) else mine
        np.testing.assert_allclose(mine, other.detach().numpy(), rtol=1e-9, atol=1e-9, strict=True)


def twins(case, torch):
    ours, theirs = case.build(nn).astype(np.float64), case.build(torch.nn, torch.tensor).double()
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def compare(ours, theirs, inputs, torch):
    mine, other = tracked(inputs, Tensor), tracked(inputs, torch.tensor)
    outputs = ours(*mine), theirs(*other)
    same(*outputs)
    for output in outputs:
        score(output).backward()
    for a, b in zip([*leaves(mine), *ours.parameters()], [*leaves(other), *theirs.parameters()], strict=True):
        if a.requires_grad:
            same(a.grad, b.grad)


@each(LAYERS + LOSSES)
def test_values_gradients_and_twenty_steps(case, torch):
    ours, theirs = twins(case, torch)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    trained = [(optim, ours), (torch.optim, theirs)] if list(ours.parameters()) else []
    optimizers = [library.SGD(model.parameters(), 0.02, 0.5) for library, model in trained]
    for step in range(20):
        compare(ours, theirs, case.inputs(step), torch)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    same(ours.state_dict(), theirs.state_dict())
    compare(ours.eval(), theirs.eval(), case.inputs(), torch)


@each([case for case in LAYERS if case.build(nn).state_dict()])
def test_a_safetensors_file_goes_both_ways(case, torch, tmp_path):
    from safetensors.torch import load_file, save_file

    def check(ours, theirs):
        same(ours.state_dict(), theirs.state_dict())
        same(ours.eval()(*case.inputs()), theirs.eval()(*map_nested(torch.tensor, case.inputs())))

    ours, theirs = nn.Sequential(case.build(nn)), torch.nn.Sequential(case.build(torch.nn))
    ours.astype(np.float64), theirs.double()
    theirs[0](*map_nested(torch.tensor, case.inputs(1)))  # moves running statistics
    save_file(theirs.state_dict(), tmp_path / "theirs.safetensors")
    tg.load(tmp_path / "theirs.safetensors", ours)
    check(ours[0], theirs[0])

    ours[0].reset_parameters()
    ours[0].train()(*case.inputs(2))
    tg.save(tmp_path / "ours.safetensors", ours)
    theirs.load_state_dict(load_file(tmp_path / "ours.safetensors"))
    check(ours[0], theirs[0])


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.Linear(50, 900),
        lambda nn: nn.Conv1d(6, 900, 3, groups=3),
        lambda nn: nn.Conv2d(2, 900, (3, 2)),
        lambda nn: nn.Embedding(90, 50),
        lambda nn: nn.RNN(3, 900),
        lambda nn: nn.GRU(3, 300),
        lambda nn: nn.LSTM(3, 200),
        lambda nn: nn.BatchNorm2d(3),
        lambda nn: nn.LayerNorm(3),
    ],
)
def test_initial_weights_have_the_same_distribution(build, torch):
    theirs, quantiles = build(torch.nn).state_dict(), [0.02, 0.25, 0.5, 0.75, 0.98]
    for key, mine in build(nn).state_dict().items():
        other = theirs[key].numpy()
        assert mine.dtype == other.dtype
        np.testing.assert_allclose(
            np.quantile(mine, quantiles), np.quantile(other, quantiles), atol=other.std() / 4
        )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_all_small_geometries_with_ties(torch):
    rng, compared = np.random.default_rng(0), 0
    for length, size, stride, padding, dilation, flag in itertools.product(
        [1, 4, 5], [1, 2, 3, 4], [1, 2, 3], [0, 1, 2], [1, 2], [False, True]
    ):
        x = rng.integers(3, size=(2, 1, length, 6)).astype(np.float64)
        for kind, args, kwargs in [
            ("MaxPool2d", (size, stride, padding, dilation), {"ceil_mode": flag}),
            ("AvgPool2d", (size, stride, padding, flag, dilation == 1), {}),
            ("Conv2d", (1, 2, size, stride, "same" if flag else padding, dilation), {}),
        ]:
            try:
                theirs = getattr(torch.nn, kind)(*args, **kwargs).double()
                if not theirs(torch.tensor(x)).isfinite().all():
                    continue  # a dilated window that holds nothing but padding
            except (RuntimeError, ValueError):
                with pytest.raises(ValueError):
                    getattr(nn, kind)(*args, **kwargs)(x)
                continue
            ours = getattr(nn, kind)(*args, **kwargs).astype(np.float64)
            ours.load_state_dict(theirs.state_dict())
            compare(ours, theirs, (x,), torch)
            compared += 1
    assert compared > 600


@pytest.mark.parametrize("norm_type", [1, 2, 3.5, np.inf])
@pytest.mark.parametrize("limit", [0.5, 100])
def test_clipping(norm_type, limit, torch):
    ours, theirs = twins(LAYERS[0], torch)
    compare(ours, theirs, LAYERS[0].inputs(), torch)
    pairs = (nn, ours), (torch.nn, theirs)
    same(*[each.utils.clip_grad_norm_(model.parameters(), limit, norm_type) for each, model in pairs])
    same(ours.weight.grad, theirs.weight.grad)
    for library, model in pairs:
        library.utils.clip_grad_value_(model.parameters(), limit / 5)
    same(ours.weight.grad, theirs.weight.grad)
