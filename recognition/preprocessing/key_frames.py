"""The key frame extraction of Yang 2021, adapted to streams.

Yang scores a frame by its kinetic energy and by the rate of change of eleven joint angles, each
relative to its maximum in the clip. A stream is unbounded, so a decaying peak replaces the maximum
and an absolute speed floor replaces the minimum. Without the floor, the jitter of a stationary
person would yield key frames.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from capture.skeleton.frame import Float32Array, Float64Array
from capture.skeleton.layouts import COMMON, Layout
from capture.skeleton.transforms import convert_joints
from recognition.preprocessing.normalization import MOTION, VELOCITY, VISIBILITY
from recognition.preprocessing.settings import Preprocessing

MAX_COSINE = 0.9999
"""Scale that keeps a rounded cosine inside the domain of arccos."""

_PEAK_HALF_LIFE_SECONDS = 1.0
_PEAK_DECAY_RATE = math.log(2) / _PEAK_HALF_LIFE_SECONDS
_EPSILON = 1e-9
_ALL_VISIBLE_THRESHOLD = 2.5  # Exceeded only if all three joints of an angle are visible.

# (end, vertex, end) of each angle.
_ANGLES = [("head", "mid_shoulders", "mid_hips")] + [
    tuple(part if part.startswith("mid") else f"{side}_{part}" for part in angle.split())
    for side in ("left", "right")
    for angle in (
        "shoulder mid_shoulders mid_hips",
        "mid_shoulders shoulder elbow",
        "shoulder elbow wrist",
        "mid_shoulders mid_hips knee",
        "mid_hips knee ankle",
    )
]
ANGLE_COUNT = len(_ANGLES)

_FIRST_END, _VERTEX, _SECOND_END = np.eye(len(COMMON), dtype=np.float32)[
    np.array([[COMMON.parts.index(part) for part in angle] for angle in _ANGLES]).T
]
ANGLE_RAY_MATRIX = np.concatenate([_FIRST_END - _VERTEX, _SECOND_END - _VERTEX])
"""Maps common joints to the first ray of every angle, followed by the second ray of every angle."""
_ANGLE_INCIDENCE = (_FIRST_END + _VERTEX + _SECOND_END).T


class MotionPeaks:
    """The decaying maxima of one person's kinetic energy and angle change."""

    def __init__(self) -> None:
        self._time = -math.inf
        self._energy = 0.0
        self._angle_change = 0.0

    def score_frame(self, time: float, energy: float, angle_change: float) -> float:
        """Update the maxima, and return the mean of both measures relative to them."""
        decay = math.exp((self._time - time) * _PEAK_DECAY_RATE)
        energy += _EPSILON
        angle_change += _EPSILON
        self._time = time
        self._energy = max(self._energy * decay, energy)
        self._angle_change = max(self._angle_change * decay, angle_change)
        return (energy / self._energy + angle_change / self._angle_change) / 2


def detect_key_frames(
    peaks: Sequence[MotionPeaks],
    times: Float64Array,
    features: Float32Array,
    layout: Layout,
    settings: Preprocessing,
) -> tuple[Float64Array, NDArray[np.bool_]]:
    """Score frames by their motion and flag the key frames.

    Args:
        peaks: One state per person. It is updated in place, so that the result does not depend
            on how a stream is split into batches.
        times: Seconds, shape (people, frames).
        features: Shape (people * frames, joints, CHANNEL_COUNT).
        layout: Joint layout of `features`. In a pair layout the partner's motion counts too.
        settings: Thresholds and velocity lag.

    Returns:
        The kinetic energies and the key frame flags, each of shape (people * frames,).
    """
    person_layout = layout.person_layout
    bodies = features.reshape(-1, len(person_layout), features.shape[-1])
    motion, visibility = convert_joints(
        bodies[..., MOTION], bodies[..., VISIBILITY], person_layout, COMMON
    )
    velocities = motion[..., VELOCITY]
    squared_speeds = np.vecdot(velocities, velocities).reshape(times.size, -1)
    angle_changes = _compute_angle_changes(motion, settings.velocity_lag)
    angle_changes *= visibility @ _ANGLE_INCIDENCE > _ALL_VISIBLE_THRESHOLD
    total_changes = np.add.reduce(angle_changes.reshape(times.size, -1), -1).tolist()
    energies = np.add.reduce(squared_speeds, -1, np.float64) / 2
    max_squared_speeds = np.maximum.reduce(squared_speeds, -1).tolist()

    min_squared_speed = settings.key_floor**2 if settings.key_threshold > 0 else 0.0
    frame_peaks = [person_peaks for person_peaks in peaks for _ in range(times.shape[1])]
    scores = map(
        MotionPeaks.score_frame,
        frame_peaks,
        times.ravel().tolist(),
        energies.tolist(),
        total_changes,
    )
    key_flags = [
        score >= settings.key_threshold and squared_speed >= min_squared_speed
        for score, squared_speed in zip(scores, max_squared_speeds, strict=True)
    ]
    return energies, np.array(key_flags, np.bool_)


def _compute_angle_changes(motion: Float32Array, lag: float) -> Float32Array:
    """Return the absolute change of each angle over the last `lag` seconds, in radians."""
    rays = ANGLE_RAY_MATRIX @ motion @ _get_lag_matrix(lag)
    rays = rays.reshape(-1, 2, ANGLE_COUNT, 2, 3)  # (bodies, ray, angle, current or lagged, axis)
    squared_lengths = np.vecdot(rays, rays)
    length_products = np.sqrt(squared_lengths[:, 0] * squared_lengths[:, 1] + _EPSILON)
    cosines = np.vecdot(rays[:, 0], rays[:, 1]) / length_products
    angles = np.arccos(cosines * MAX_COSINE)
    changes: Float32Array = np.abs(angles[..., 0] - angles[..., 1])
    return changes


@lru_cache(maxsize=4)
def _get_lag_matrix(lag: float) -> Float32Array:
    """Return the map from (position, velocity) to (position, position `lag` seconds earlier)."""
    return np.kron([[1, 1], [0, -lag]], np.eye(3)).astype(np.float32)
