"""Each optimiser and schedule takes PyTorch's steps."""

import numpy as np
import pytest

from tests.optim.cases import advance, each_optimizer, each_schedule, problem, step
from tinygrad_nn import Tensor, optim

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def step_both(ours, theirs):
    step(*ours), step(*theirs)
    for mine, other in zip(ours[0], theirs[0]):
        np.testing.assert_allclose(mine.numpy(), other.detach().numpy(), rtol=1e-9, atol=1e-9)


@each_optimizer
def test_twenty_steps_and_then_on_from_pytorchs_state(kind, settings, torch):
    ours, theirs = problem(Tensor, optim, kind, settings), problem(torch.tensor, torch.optim, kind, settings)
    for _ in range(20):
        step_both(ours, theirs)
    mine, other = ours[1].state_dict(), theirs[1].state_dict()
    assert {i: set(state) for i, state in mine["state"].items()} == {
        i: set(s) for i, s in other["state"].items()
    }
    ours[1].state.clear()
    ours[1].load_state_dict(other)
    step_both(ours, theirs)


@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_defaults(kind, torch):
    theirs = getattr(torch.optim, kind)([torch.zeros(1)]).defaults
    assert getattr(optim, kind)([Tensor(0.0)]).defaults.items() <= theirs.items()


@each_schedule
@pytest.mark.parametrize("chained", [False, True])
def test_twenty_epochs_of_a_schedule(kind, args, chained, torch):
    ours, theirs = problem(Tensor, optim, "Adam", {}), problem(torch.tensor, torch.optim, "Adam", {})
    schedules = [
        getattr(library.lr_scheduler, name)(optimizer, *given)
        for library, optimizer in [(optim, ours[1]), (torch.optim, theirs[1])]
        for name, given in [(kind, args), ("StepLR", (4, 0.7))][: 1 + chained]
    ]
    for epoch in range(20):
        step_both(ours, theirs)
        for schedule in schedules:
            advance(schedule, epoch)
        assert schedules[0].get_last_lr() == pytest.approx(
            [g["lr"] for g in theirs[1].param_groups], rel=1e-9
        )
