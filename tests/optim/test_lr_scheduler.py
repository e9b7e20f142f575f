import json
import pickle

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.optim.cases import SCHEDULES, advance, each_schedule
from tinygrad_nn import nn, optim
from tinygrad_nn.optim import lr_scheduler


def build(kind, *args, **kwargs):
    return getattr(lr_scheduler, kind)(optim.SGD([nn.Parameter(1.0)], lr=1.0), *args, **kwargs)


def rates(schedule, epochs):
    return [advance(schedule, epoch) or schedule.optimizer.lr for epoch in epochs]


def test_each_public_schedule_has_a_case():
    assert {kind for kind, _ in SCHEDULES} == set(lr_scheduler.__all__) - {"LRScheduler"}


def test_worked_figures():
    assert rates(build("StepLR", 2, 0.5), range(4)) == [1, 0.5, 0.5, 0.25]
    assert rates(build("ExponentialLR", 0.5), range(2)) == [0.5, 0.25]
    assert rates(build("CosineAnnealingLR", 2, 0.2), range(5)) == pytest.approx([0.6, 0.2, 0.6, 1, 0.6])
    assert build("LambdaLR", lambda epoch: (epoch + 1) / 4).get_last_lr() == [0.25]


@pytest.mark.parametrize(
    ("metrics", "lr"),
    [
        ([3, 2, 1], 1),
        ([1, 1], 1),
        ([1, 1, 1], 0.1),
        ([-1, -1, -1], 0.1),
        ([np.nan, 2, 1], 1),
        ([1] + [np.nan] * 2, 0.1),
    ],
)
def test_a_plateau_is_a_plateau_at_any_sign(metrics, lr):
    schedule = build("ReduceLROnPlateau", patience=1)
    for metric in metrics:
        schedule.step(nn.Parameter(metric))
    assert schedule.optimizer.lr == lr


@each_schedule
def test_a_schedule_goes_on_from_json_or_a_pickle(kind, args):
    schedule, loaded = build(kind, *args), build(kind, *args)
    json.dumps(schedule.state_dict(), allow_nan=False)
    rates(schedule, range(5))
    loaded.optimizer.load_state_dict(schedule.optimizer.state_dict())
    loaded.load_state_dict(json.loads(json.dumps(schedule.state_dict())))
    pickled = pickle.loads(pickle.dumps(schedule))
    assert rates(schedule, range(5, 15)) == rates(loaded, range(5, 15)) == rates(pickled, range(5, 15))


def test_a_group_added_later_is_scheduled_too():
    schedule = build("ExponentialLR", 0.5)
    schedule.optimizer.add_param_group({"params": [nn.Parameter(1.0)], "lr": 4})
    schedule.step()
    assert schedule.get_last_lr() == [0.5, 2]


def fit(schedule, validation=None, own=True):
    model = nn.Linear.from_weights([0.0])
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    callback = schedule(optimizer if own else optim.SGD(model.parameters()))
    settings = {"loss": nn.MSELoss(), "epochs": 4, "batch_size": 1, "compile": False}
    tg.fit(
        model, [[1.0]], [1.0], optimizer=optimizer, validation=validation, callbacks=[callback], **settings
    )
    return optimizer.lr


def test_in_fit_a_schedule_steps_after_each_epoch_and_watches_validation_first():
    def plateau(optimizer):
        return lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)

    assert fit(lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 0.5)) == 0.01 / 16
    assert fit(plateau) == 0.01
    assert fit(plateau, validation=([[1.0]], [-1.0])) == 0.01 / 8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build("StepLR", 0), "step_size"),
        (lambda: build("ExponentialLR", -1), "gamma"),
        (lambda: build("CosineAnnealingLR", 0), "T_max"),
        (lambda: build("ReduceLROnPlateau", factor=2), "factor"),
        (lambda: lr_scheduler.StepLR(0.1, 2), "takes an optimiser"),
        (
            lambda: build("ReduceLROnPlateau").load_state_dict(build("StepLR", 1).state_dict()),
            "has no .'best'",
        ),
        (lambda: fit(lr_scheduler.ReduceLROnPlateau, own=False), "another optimiser"),
        (lambda: fit(lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, "max")), "metric is a loss"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
