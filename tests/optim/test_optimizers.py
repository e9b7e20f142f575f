import copy
import json
import pickle

import numpy as np
import pytest

from tests.optim.cases import OPTIMIZERS, each_optimizer, problem, step
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.arrays import map_nested


def test_each_public_optimiser_has_a_case():
    assert {kind for kind, _ in OPTIMIZERS} == set(optim.__all__) - {"Optimizer", "lr_scheduler"}


def descend(build, rates):
    w = Tensor(1.0, requires_grad=True)
    optimizer = build([w])
    for optimizer.lr in rates:
        optimizer.zero_grad()
        (w * w).backward()
        optimizer.step()
    return w.item()


def test_worked_figures():
    assert descend(optim.SGD, [0.1, 0.1, 0.1, 0.25, 0]) == pytest.approx(0.256)
    assert descend(lambda w: optim.SGD(w, momentum=0.5), [0.1] * 2) == pytest.approx(0.8 - 0.1 * (1 + 1.6))
    assert descend(optim.Adam, [0.1] * 4) == pytest.approx(0.60394, abs=1e-5)
    assert descend(lambda w: optim.AdamW(w, weight_decay=2), [0.1]) == pytest.approx(0.7)
    assert descend(optim.RMSprop, [0.01]) == pytest.approx(0.9)


@each_optimizer
def test_float32_stays_float32_even_with_numpy_numbers_as_settings(kind, settings):
    weights, optimizer = problem(Tensor, optim, kind, map_nested(np.float64, settings), np.float32)
    first, *_, last = [step(weights, optimizer).item() for _ in range(10)]
    moments = [cell for cells in optimizer.state.values() for key, cell in cells.items() if key != "step"]
    assert {x.dtype for x in weights + moments} == {np.dtype("float32")}
    assert last < first


@each_optimizer
def test_copies_and_saved_states_go_on_bit_for_bit(kind, settings):
    original = weights, optimizer = problem(Tensor, optim, kind, settings, np.float32)
    for _ in range(3):
        step(*original)
    loaded_weights = copy.deepcopy(weights)
    loaded = getattr(optim, kind)([{"params": loaded_weights[:2]}, {"params": loaded_weights[2]}])
    loaded.load_state_dict(json.loads(json.dumps(optimizer.state_dict(), default=np.ndarray.tolist)))
    twins = [copy.deepcopy(original), pickle.loads(pickle.dumps(original)), (loaded_weights, loaded)]
    for _ in range(3):
        assert len({step(*pair).item() for pair in [original, *twins]}) == 1
    for _, twin in twins:
        np.testing.assert_equal(twin.state_dict(), optimizer.state_dict())


@each_optimizer
def test_a_weight_listed_twice_is_stepped_once(kind, settings):
    build = getattr(optim, kind)
    assert descend(lambda w: build(w * 2, **settings), [0.1] * 2) == descend(
        lambda w: build(w, **settings), [0.1] * 2
    )


@each_optimizer
def test_frozen_and_unused_weights_stay(kind, settings):
    frozen, unused = nn.Parameter(1.0), nn.Parameter(1.0)
    frozen.backward()
    frozen.requires_grad = False
    getattr(optim, kind)([frozen, unused], **settings).step()
    assert frozen.item() == unused.item() == 1


def test_backward_after_a_step_gives_the_gradient_at_the_old_weights():
    w = Tensor([3.0], requires_grad=True)
    optimizer, loss, before = optim.SGD([w], lr=0.5), (w * w).sum(), w.numpy()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    loss.backward()
    assert (w.item(), w.grad.item(), before.item()) == (0, 6, 3)


def test_moments_never_sink_into_denormals():
    w = nn.Parameter(np.float32([1]))
    optimizer = optim.Adam([w], betas=(0.1, 0.1))
    for gradient in [1] + [0] * 50:
        w.grad = [gradient]
        optimizer.step()
        assert not any(0 < cell.item() < np.finfo("f").tiny for cell in optimizer.state[w].values())


def test_centered_rmsprop_survives_a_steady_gradient():
    w = nn.Parameter(np.zeros(50, np.float32))
    optimizer = optim.RMSprop([w], alpha=0.3, centered=True)
    for _ in range(40):
        w.grad = np.linspace(0.1, 5, 50)
        optimizer.step()
    assert np.isfinite(w.numpy()).all()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: optim.Adam([nn.Parameter([1.0])]), r'shape \(2,\), and its saved "exp_avg" \(1,\)'),
        (lambda: optim.Adam(nn.Linear(1, 1).parameters()), r"groups of \[2\] parameters"),
        (lambda: optim.SGD([nn.Parameter([1.0, 2.0])]), "is no Adam"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(other, message):
    optimizer, other = optim.Adam([nn.Parameter([1.0, 2.0])], lr=0.5), other()
    other.parameters()[0].sum().backward()
    other.step()
    before = optimizer.state_dict()
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(other.state_dict())
    assert optimizer.state_dict() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: optim.SGD(w), "not a Parameter"),
        (lambda w: optim.SGD(nn.Linear(1, 1)), r"model.parameters\(\).*not a Linear"),
        (lambda w: optim.SGD({w}), "not a set"),
        (lambda w: optim.SGD([]), "no parameters"),
        (lambda w: optim.SGD([w.numpy()]), "got ndarray"),
        (lambda w: optim.SGD([w * 2]), "computed from others"),
        (lambda w: optim.SGD([{"params": [w]}, {"params": [w]}]), "two groups"),
        (lambda w: optim.SGD([{"params": [w], "lr": -1}]), "lr must be"),
        (lambda w: optim.SGD([w], lr=np.nan), "lr must be"),
        (lambda w: optim.SGD([w], nesterov=True), "needs momentum"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), "betas"),
        (lambda w: optim.RMSprop([w], alpha=1), "alpha"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(nn.Parameter([1.0]))
