"""The training targets of windows: which action each contains, how much of it, and where."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.skeleton.frame import Float32Array, Float64Array
from recognition.preprocessing.normalization import VELOCITY, VISIBILITY
from recognition.preprocessing.windows import WINDOW_SECONDS, IndexArray
from recognition.training.timeline import Timeline

_EPSILON = 1e-6
_CANDIDATE_SEGMENT_COUNT = 3
_SEGMENT_DURATION_RANGE = (0.05, 2.5)  # Seconds; limits the denominator of the progress.
# A ramp is the (input at 0, input at 1) pair of a clipped linear function.
_ACTION_OVERLAP_RAMP = (0.35, 0.7)
_ACTION_PROGRESS_RAMP = (0.2, 0.5)
_ACTION_EXPIRY_RAMP = (0.5, 1.1)  # Active seconds since the segment ended.
_LABEL_OVERLAP_RAMP = (0.3, 0.6)
_LABEL_PROGRESS_RAMP = (0.3, 0.7)
_FINISHED_RAMP = (-0.1, 0.1)  # Seconds since the segment ended.
_MIN_WALKING_SPEED = 0.25  # Meters per second.
_MIN_OVERLAP_WHILE_WALKING = 0.5


class WindowBatch(NamedTuple):
    """Training windows and their targets. Fields have shape (windows,) unless stated."""

    rows: IndexArray
    """Shape (windows, frames): indices into `Timeline.features`."""
    ages: Float32Array
    """Shape (windows, frames): seconds from each frame to the window's last frame."""
    label: IndexArray
    is_background: NDArray[np.bool_]
    """Whether the window has no label, so that `label` is arbitrary."""
    label_weight: Float32Array
    """Weight of the class loss; rises with how much of the action the window contains."""
    action: Float32Array
    """Target probability that the window contains an action."""
    action_weight: Float32Array
    """Weight of the detection loss; 0 for what may be unlabeled walking."""
    finished: Float32Array
    """Target probability that the action has ended."""
    bounds: Float32Array
    """Shape (windows, 2): the frame indices at which the action starts and ends."""


def create_window_batch(timeline: Timeline, rows: IndexArray) -> WindowBatch:
    """Compute the targets of the windows with `rows`, of shape (windows, frames)."""
    times = timeline.times[rows]
    window_end = times[:, -1]
    segment_indices, overlap = _match_segments(timeline, times)
    segments = timeline.segments
    start = segments.start[segment_indices]
    end = segments.end[segment_indices]
    label = segments.label[segment_indices]
    run_end = segments.run_end[segment_indices]
    duration = np.minimum(end - start, segments.sufficient_seconds[segment_indices])
    # In a set of repetitions, the previous repetition already identifies the action.
    visible_start = np.maximum(segments.run_start[segment_indices], times[:, 0])
    elapsed = window_end - np.minimum(start, visible_start)
    progress = elapsed / np.clip(duration, *_SEGMENT_DURATION_RANGE)

    action = _apply_ramp(overlap, _ACTION_OVERLAP_RAMP)
    action *= _apply_ramp(progress, _ACTION_PROGRESS_RAMP)
    # The target decays as other movement follows the segment.
    trailing_seconds = timeline.measure_active_time(run_end, window_end)
    action *= 1 - _apply_ramp(trailing_seconds, _ACTION_EXPIRY_RAMP)
    label_weight = _apply_ramp(overlap, _LABEL_OVERLAP_RAMP)
    label_weight *= _apply_ramp(progress, _LABEL_PROGRESS_RAMP)
    action[label < 0] = 0
    label_weight[label < 0] = 0

    is_walking = _detect_unlabeled_walking(timeline, rows)
    is_reliable = ~is_walking | (overlap > _MIN_OVERLAP_WHILE_WALKING)
    last_frame = rows.shape[1] - 1
    bounds = [(times < bound[:, None]).sum(1).clip(0, last_frame) for bound in (start, end)]
    return WindowBatch(
        rows=rows,
        ages=(window_end[:, None] - times).astype(np.float32),
        label=label.clip(0),
        is_background=label < 0,
        label_weight=label_weight.astype(np.float32),
        action=action.astype(np.float32),
        action_weight=is_reliable.astype(np.float32),
        finished=_apply_ramp(window_end - run_end, _FINISHED_RAMP).astype(np.float32),
        bounds=np.stack(bounds, 1).astype(np.float32),
    )


def _match_segments(timeline: Timeline, times: Float64Array) -> tuple[IndexArray, Float64Array]:
    """Find the recent segment whose elapsed part overlaps each window most.

    Args:
        timeline: The frames and the segments.
        times: Shape (windows, frames).

    Returns:
        The segment indices, and the intersection over union in active time.
    """
    window_start = times[:, :1]
    window_end = times[:, -1:]
    offsets = np.arange(1, _CANDIDATE_SEGMENT_COUNT + 1)
    segments = timeline.segments
    candidates = (segments.start.searchsorted(window_end) - offsets).clip(0)
    # A window must contain the recent part of a segment, and may contain the rest of its run.
    elapsed_end = np.minimum(segments.end[candidates], window_end)
    required_start = np.maximum(
        np.maximum(segments.start[candidates], window_end - WINDOW_SECONDS[-1]),
        elapsed_end - segments.sufficient_seconds[candidates],
    )
    intersection = timeline.measure_active_time(
        np.maximum(segments.run_start[candidates], window_start),
        np.minimum(segments.run_end[candidates], window_end),
    )
    union = timeline.measure_active_time(np.minimum(required_start, window_start), window_end)
    intersection *= segments.end[candidates] > window_start
    overlaps = intersection / (union + _EPSILON)
    best_candidates = np.take_along_axis(candidates, overlaps.argmax(1)[:, None], 1)
    return best_candidates[:, 0], overlaps.max(1)


def _detect_unlabeled_walking(timeline: Timeline, rows: IndexArray) -> NDArray[np.bool_]:
    """Return whether each window moves at walking speed in a stream with unlabeled walks."""
    is_walking = timeline.has_unlabeled_walking[timeline.find_stream_indices(rows[:, -1])] > 0
    features = timeline.features[rows[is_walking, ::2]]
    visible_count = features[..., VISIBILITY].sum((1, 2))[:, None]
    velocity = features[..., VELOCITY].sum((1, 2)) / (visible_count + 1)
    ground_speed = np.hypot(velocity[:, 0], velocity[:, 2])
    is_walking[is_walking.nonzero()] = ground_speed > _MIN_WALKING_SPEED
    return np.asarray(is_walking)


def _apply_ramp(values: Float64Array, ramp: tuple[float, float]) -> Float64Array:
    """Map the interval `ramp` linearly to [0, 1], and clip the values outside it."""
    low, high = ramp
    return np.clip((values - low) / (high - low), 0, 1)
