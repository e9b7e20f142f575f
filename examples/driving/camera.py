"""The geometry of a camera over flat ground, and the views that it would have had from other places."""

import numpy as np

#: In metres: the camera's height, how far ahead a driver aims, and the radius of the tightest turn.
HEIGHT, AIM, TIGHTEST = 4.0, 10.0, 18.0
#: In pixels: the focal length, and how far above the top row the horizon lies.
FOCAL, HORIZON = 22.0, 3.0

#: The point of the ground that each pixel shows, in metres ahead of the car and to its right.
AHEAD = np.broadcast_to(FOCAL * HEIGHT / (np.arange(30)[:, None] + HORIZON), (30, 32))
RIGHT = (np.arange(32) - 15.5) * AHEAD / FOCAL


def turned(right, ahead, angle):
    """Where a point lies, if it is at (right, ahead) for a car that has turned `angle` to the right."""
    return right * np.cos(angle) + ahead * np.sin(angle), ahead * np.cos(angle) - right * np.sin(angle)


def steering_towards(right, ahead):
    """The steering whose circle passes through a point (pure pursuit)."""
    return np.clip(TIGHTEST * 2 * right / (right**2 + ahead**2), -1, 1)


def shifted_view(image, steering, shift, angle):
    """The image and the steering for a car `shift` metres to the right and turned by `angle`.

    Both are worked out from the driver's own image and steering. The car aims at the point the driver did.
    """
    right, ahead = turned(RIGHT, AHEAD, angle)
    rows = np.rint(FOCAL * HEIGHT / ahead - HORIZON).astype(int).clip(0, 29)
    columns = np.rint((right + shift) * FOCAL / ahead + 15.5).astype(int).clip(0, 31)
    aim = steering * AIM**2 / (2 * TIGHTEST)
    return image[rows, columns], steering_towards(*turned(aim - shift, np.sqrt(AIM**2 - aim**2), -angle))


def with_shifted_views(images, steering, copies=7):
    """A good driver never strays, so a network that sees only the driver's views never learns to recover."""
    generator = np.random.default_rng(0)
    views = [
        shifted_view(image, turn, generator.uniform(-1, 1), generator.uniform(-0.15, 0.15))
        for image, turn in zip(images, steering)
        for _ in range(copies)
    ]
    more_images, more_steering = zip(*views)
    return np.concatenate([images, more_images]), np.concatenate([steering, more_steering])
