import numpy as np
import pytest

import tinygrad_nn as tg


def test_the_centre_of_a_hill_is_its_steering(example):
    network, steering = example("driving.network"), np.linspace(-0.6, 0.6, 7)
    np.testing.assert_allclose(network.centre_of_mass(network.hill(steering)), steering, atol=0.01)


@pytest.mark.parametrize(("shift", "angle"), [(0.9, 0), (-0.9, 0), (0, 0.15), (-0.5, -0.1)])
def test_a_shifted_view_is_what_the_car_would_see_and_do_there(example, shift, angle):
    road, generator = example("driving.road").Road(0), np.random.default_rng(0)
    x, y, heading = road.centre(50.0), 50.0, road.heading(50.0)
    moved = x + shift * np.cos(heading), y - shift * np.sin(heading), heading + angle
    seen, there = road.photograph(x, y, heading, generator), road.photograph(*moved, generator)
    view, steering = example("driving.camera").shifted_view(seen, road.driver(x, y, heading), shift, angle)
    assert np.abs(view - there).mean() < 0.6 * np.abs(seen - there).mean()
    assert steering == pytest.approx(road.driver(*moved), abs=0.02)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_it_stays_on_ten_unseen_roads_that_it_left_before_training(example, seed):
    simulated = example("driving.simulated")
    assert set(simulated.LESSONS).isdisjoint(simulated.UNSEEN)
    tg.manual_seed(seed)
    model = example("driving.network").build()
    assert [trip.finished for trip in simulated.drive_unseen_roads(model)] == [False] * 10
    simulated.learn(model)
    assert [trip.finished for trip in simulated.drive_unseen_roads(model)] == [True] * 10
