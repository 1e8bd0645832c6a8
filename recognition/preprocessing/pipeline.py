"""The preprocessing pipeline: mean filter, velocities, normalization and key frames."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.skeleton.frame import Float32Array, Float64Array
from capture.skeleton.layouts import Layout
from recognition.preprocessing.key_frames import MotionPeaks, detect_key_frames
from recognition.preprocessing.mean_filter import MeanFilter, SignalBuffer, apply_mean_filter
from recognition.preprocessing.normalization import (
    CHANNEL_COUNT,
    DEPTH,
    POSITION,
    VELOCITY,
    VISIBILITY,
    BodyNormalizer,
)
from recognition.preprocessing.settings import Preprocessing

MAX_GAP_SECONDS = 1.0
"""A person who is out of view for longer than this starts a new track."""

_INITIAL_SAMPLE_OFFSET_SECONDS = 1e-3
_FULL_VISIBILITY = 1 - 1e-9


class FrameFeatures(NamedTuple):
    """Preprocessed frames.

    Attributes:
        times: Timestamps of the filtered frames in seconds, shape (frames,).
        features: Network input of shape (frames, joints, CHANNEL_COUNT).
        energy: Kinetic energy, shape (frames,).
        is_key_frame: Shape (frames,).
    """

    times: Float64Array
    features: Float32Array
    energy: Float64Array
    is_key_frame: NDArray[np.bool_]


class PreprocessorState:
    """The preprocessing state of one contiguous track."""

    def __init__(self) -> None:
        self.mean_filter = MeanFilter()
        self.peaks = MotionPeaks()
        self._filtered_frames: SignalBuffer | None = None

    def delay_frames(self, times: Float64Array, means: Float64Array, lag: float) -> Float64Array:
        """Store the filtered frames `means` and return those at `times - lag`, flattened."""
        rows = means.reshape(len(times), -1)
        if self._filtered_frames is None:
            self._filtered_frames = SignalBuffer(times[0] - _INITIAL_SAMPLE_OFFSET_SECONDS, rows[0])
        return self._filtered_frames.append_and_delay(times, rows, lag)


def preprocess_frames(
    states: Sequence[PreprocessorState],
    times: Float64Array,
    skeletons: tuple[Float32Array, Float32Array],
    layout: Layout,
    depth: bool,
    settings: Preprocessing,
) -> FrameFeatures:
    """Convert joints to network input.

    Streaming passes one frame at a time and training a whole track, with the same result.

    Args:
        states: One state per person, updated in place.
        times: Frame times in seconds, shape (frames,).
        skeletons: Joints (people * frames, joints, 3) and confidences (people * frames, joints),
            with all frames of one person before those of the next.
        layout: Joint layout of `skeletons`.
        depth: Whether z is measured.
        settings: Preprocessing parameters.

    Returns:
        One row per row of `skeletons`.
    """
    joints, confidence = skeletons
    shape = (len(states), len(times), len(layout))
    timestamps, means = apply_mean_filter(
        [state.mean_filter for state in states],
        times,
        joints.reshape(*shape, 3),
        confidence.reshape(shape) > 0,
        settings.filter_width,
    )
    lag = settings.velocity_lag
    delayed = [state.delay_frames(timestamps[i], means[i], lag) for i, state in enumerate(states)]
    current = means.reshape(-1, len(layout), 4)  # x, y, z and visibility.
    previous = np.concatenate(delayed).reshape(current.shape)

    features = np.empty((len(current), len(layout), CHANNEL_COUNT), np.float32)
    features[..., POSITION] = current[..., :3]
    # Velocities are computed before centring, so that they keep the body's global translation.
    was_visible = previous[..., 3:] > _FULL_VISIBILITY
    features[..., VELOCITY] = ((current - previous) * (was_visible / lag))[..., :3]
    features[..., VISIBILITY] = current[..., 3]
    features[..., DEPTH] = depth
    _get_normalizer(layout).normalize_features(features)

    peaks = [state.peaks for state in states]
    energy, is_key_frame = detect_key_frames(peaks, timestamps, features, layout, settings)
    return FrameFeatures(timestamps.ravel(), features, energy, is_key_frame)


@cache
def _get_normalizer(layout: Layout) -> BodyNormalizer[Float32Array]:
    return BodyNormalizer(layout, np.asarray)
