"""A road simulator: winding roads, what the camera sees of them, and a car that goes where it is steered."""

from dataclasses import dataclass

import numpy as np

from . import camera

#: In metres: a road's length, and the distance driven between two frames.
LENGTH, STRIDE = 400, 1.0


class Road:
    """Each seed gives a road with its own bends, width and light. It runs along y, at x = centre(y)."""

    def __init__(self, seed):
        self.seed = seed
        generator = np.random.default_rng(seed)
        self.waves = 2 * np.pi / generator.uniform([170, 90, 55], [260, 140, 80])
        self.sizes = generator.uniform([0.010, 0.010, 0.006], [0.016, 0.018, 0.014]) / self.waves**2
        self.phases = generator.uniform(0, 2 * np.pi, 3)
        self.half_width = generator.uniform(1.4, 1.8)
        self.tarmac, self.grass = generator.uniform([0.6, 0.2], [0.8, 0.4])

    def centre(self, y):
        return np.sin(np.multiply.outer(y, self.waves) + self.phases) @ self.sizes

    def heading(self, y):
        return np.arctan(self.centre(y + 0.5) - self.centre(y - 0.5))

    def offset(self, x, y):
        """How far a point is to the right of the centre line."""
        return (x - self.centre(y)) * np.cos(self.heading(y))

    def photograph(self, x, y, heading, generator):
        right, ahead = camera.turned(camera.RIGHT, camera.AHEAD, heading)
        xs, ys = x + right, y + ahead
        pixel = camera.AHEAD / camera.FOCAL
        paved = np.clip(0.5 + (self.half_width - np.abs(self.offset(xs, ys))) / pixel, 0, 1)
        shadows = 0.08 * np.sin(0.5 * xs + 0.2 * ys) * np.sin(0.45 * ys)
        noise = generator.normal(0, 0.07 - 0.04 * paved)
        return self.grass + (self.tarmac - self.grass) * paved + shadows + noise

    def driver(self, x, y, heading):
        """A driver who knows the road, and aims at its centre some way ahead."""
        ahead = camera.AIM * np.cos(self.heading(y))
        return camera.steering_towards(*camera.turned(self.centre(y + ahead) - x, ahead, -heading))


@dataclass
class Trip:
    road: Road
    #: For each frame: the car's (x, y, heading), its camera's image, and how it was steered.
    poses: np.ndarray
    images: np.ndarray
    steering: np.ndarray
    finished: bool

    @property
    def largest_offset(self):
        return np.abs(self.road.offset(*self.poses.T[:2])).max()


def drive(road, pilot=None):
    """Drive to the end of the road, or off it. `pilot(image)` steers; without one the driver does."""
    generator = np.random.default_rng([road.seed, 1])
    x, y, heading = road.centre(0.0), 0.0, road.heading(0.0)
    frames = []
    while y < LENGTH and abs(road.offset(x, y)) < road.half_width and len(frames) < 3 * LENGTH / STRIDE:
        image = road.photograph(x, y, heading, generator)
        steering = road.driver(x, y, heading) if pilot is None else pilot(image)
        frames.append(((x, y, heading), image, steering))
        heading += steering * STRIDE / camera.TIGHTEST
        x, y = x + STRIDE * np.sin(heading), y + STRIDE * np.cos(heading)
    return Trip(road, *map(np.array, zip(*frames)), finished=y >= LENGTH)
