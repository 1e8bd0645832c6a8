"""Robustness metrics: accuracy on degraded input, and false positives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from capture.skeleton.transforms import create_yaw_rotation
from recognition.evaluation.clips import ClipScore, EvaluationClip, score_clips
from recognition.evaluation.idle_motion import find_idle_poses, generate_idle_tracks
from recognition.evaluation.track_source import TrackSource
from recognition.offline.classification import ClipScorer
from recognition.streaming.recognizer import Recognizer
from recognition.tracks import Track, get_descendant_joints

IDLE_MINUTES = 60
"""Total duration of the synthetic idle tracks."""

_REDUCED_FRAME_RATE = 10
_ROUNDING_EPSILON = 1e-6
_YAW_ANGLES_DEGREES = (-60, 60, -90, 90)

# Pinhole model of a webcam across a room.
_CAMERA_DISTANCE_METERS = 3.0
_MIN_DEPTH_METERS = 0.5
_FOCAL_LENGTH_PIXELS = 550.0


def _reduce_frame_rate(track: Track) -> Track:
    periods = np.floor(track.times * _REDUCED_FRAME_RATE + _ROUNDING_EPSILON)
    _, first_indices = np.unique(periods, return_index=True)
    return track.select_frames(first_indices)


def _rotate_track(degrees: float, track: Track) -> Track:
    angle = math.radians(degrees) if track.depth else 0.0
    return replace(track, joints=track.joints @ create_yaw_rotation(angle))


def _project_to_2d(track: Track) -> Track:
    if not track.depth:
        return track
    visibility = track.confidence > 0
    points = track.joints - track.joints[visibility].mean(0)
    depths = np.maximum(points[..., 2:] + _CAMERA_DISTANCE_METERS, _MIN_DEPTH_METERS)
    pixels = points * _FOCAL_LENGTH_PIXELS / depths
    pixels[..., 2] = 0
    pixels[~visibility] = 0
    return replace(track, joints=pixels.astype(np.float32), depth=False)


def _hide_legs(track: Track) -> Track:
    mask = np.ones(len(track.layout), np.float32)
    for hip in ("left_hip", "right_hip"):
        mask[get_descendant_joints(track.layout, hip)] = 0
    return replace(track, joints=track.joints * mask[:, None], confidence=track.confidence * mask)


LEGS_HIDDEN = "legs hidden"
CONDITIONS: dict[str, Callable[[Track], Track]] = {
    f"{_REDUCED_FRAME_RATE} fps": _reduce_frame_rate,
    **{
        f"turned {degrees:+} degrees": partial(_rotate_track, degrees)
        for degrees in _YAW_ANGLES_DEGREES
    },
    "2D": _project_to_2d,
    LEGS_HIDDEN: _hide_legs,
}
"""Transforms that degrade a track, by display name."""


@dataclass(frozen=True)
class StressScore:
    """Robustness metrics. Fractions are in [0, 1]."""

    accuracy: float
    count: int
    losses: dict[str, float]
    """Accuracy drop per condition. "legs hidden" is scored on arm actions only."""
    reported: float
    """Fraction of clips for which the streaming recognizer emits an event with the true label."""
    unknown_raised: float | None
    """Fraction of clips of unknown actions that produce any event."""
    unknown_count: int
    idle_events: int
    idle_minutes: float
    """Duration of the synthetic idle tracks; 0 if no clip contains an idle pose."""
    seen_subjects: list[str]
    """Test subjects that the model was trained on."""


def score_robustness(
    clips_by_dataset: Sequence[Sequence[EvaluationClip]], recognizer: Recognizer
) -> StressScore:
    """Compute the robustness metrics. `IDLE_MINUTES` is divided evenly among the datasets."""
    clips = [clip for dataset_clips in clips_by_dataset for clip in dataset_clips]
    scorer = ClipScorer(recognizer.model, recognizer.device)
    baseline = score_clips(clips, scorer)
    losses = _compute_accuracy_drops(clips, scorer, baseline)
    unknown_detections = [
        bool(_detect_labels(recognizer, clip.track)) for clip in clips if clip.is_unknown
    ]
    unknown_count = len(unknown_detections)
    reported_count = sum(
        clip.true_label in _detect_labels(recognizer, clip.track)
        for clip in clips
        if clip.true_label
    )
    idle_event_count, idle_minutes = _count_idle_events(clips_by_dataset, recognizer)
    return StressScore(
        accuracy=baseline.accuracy,
        count=baseline.count,
        losses=losses,
        reported=reported_count / baseline.count,
        unknown_raised=sum(unknown_detections) / unknown_count if unknown_count else None,
        unknown_count=unknown_count,
        idle_events=idle_event_count,
        idle_minutes=idle_minutes,
        seen_subjects=baseline.seen_subjects,
    )


def _compute_accuracy_drops(
    clips: Sequence[EvaluationClip], scorer: ClipScorer, baseline: ClipScore
) -> dict[str, float]:
    model = scorer.model
    # Without a class map, the model does not record which actions are visible without legs.
    arm_labels = model.provenance.arm_actions or model.labels
    drops = {}
    for name, transform in CONDITIONS.items():
        labels = arm_labels if name == LEGS_HIDDEN else model.labels
        if selected := [clip for clip in clips if clip.true_label in labels]:
            degraded = [
                replace(clip, track=clip.track and transform(clip.track)) for clip in selected
            ]
            correct_count = sum(baseline.recall[clip.true_label or ""] for clip in selected)
            drops[name] = correct_count / len(selected) - score_clips(degraded, scorer).accuracy
    return drops


def _count_idle_events(
    clips_by_dataset: Sequence[Sequence[EvaluationClip]], recognizer: Recognizer
) -> tuple[int, float]:
    """Return the number of events in synthetic idle tracks, and their duration in minutes."""
    poses_by_dataset = []
    for clips in clips_by_dataset:
        if poses := [pose for clip in clips if clip.track for pose in find_idle_poses(clip.track)]:
            poses_by_dataset.append(poses)
    event_count = sum(
        len(_detect_labels(recognizer, track))
        for poses in poses_by_dataset
        for track in generate_idle_tracks(poses, IDLE_MINUTES / len(poses_by_dataset))
    )
    return event_count, IDLE_MINUTES if poses_by_dataset else 0


def _detect_labels(recognizer: Recognizer, track: Track | None) -> list[str]:
    frames = TrackSource(track) if track else ()
    return [event.label for event in recognizer.events(frames)]
