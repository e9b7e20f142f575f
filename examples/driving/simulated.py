"""Learning from a driver on a few simulated roads, and driving on others."""

import numpy as np

from . import camera, network
from .road import Road, drive

LESSONS, UNSEEN = range(4), range(100, 110)


def learn(model):
    trips = [drive(Road(seed)) for seed in LESSONS]
    images = np.concatenate([trip.images for trip in trips])
    steering = np.concatenate([trip.steering for trip in trips])
    return network.train(model, *camera.with_shifted_views(images, steering), epochs=15, lr=0.02)


def drive_unseen_roads(model):
    return [drive(Road(seed), lambda image: network.steer(model, image).item()) for seed in UNSEEN]
