"""Synthesis of continuous training streams from single-action clips.

A clip starts and ends with its action, whereas live input has stillness or another movement before
and after each action. Clips are therefore augmented, retimed and concatenated, each with one whose
first pose is close to its last pose, and then subsampled to a random frame rate.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from capture.skeleton.frame import Float32Array, Float64Array
from capture.skeleton.transforms import create_yaw_rotation
from recognition.tracks import Track, is_complete_3d
from recognition.training.class_map import ActionAttributes
from recognition.training.clip_augmentation import ClipAugmenter, repeat_action
from recognition.training.config import Augmentation
from recognition.training.samples import Sample

_EPSILON = 1e-6

# Clip selection.
_MAX_EXTRACTED_SECONDS = 8.0
_TRACKING_FAILURE_FRACTION = 0.18  # Of the synthetic negative clips.
_MIN_TRAVEL_METERS = 1.5
_COPY_COUNT_RANGE = (0.2, 3.0)

# Tempo. A stretch is the factor by which a duration grows.
_FIXED_TEMPO_MAX_STRETCH = 1.3
_FAST_STRETCH_RANGE = (0.5, 0.7)
_SLOW_STRETCH_RANGE = (1.5, 4.0)
_FAST_FRACTION = 0.3  # Of the clips with an extreme tempo.
_MAX_SLOW_SECONDS = 5.5  # A longer action does not fit into the longest window.

# Sets of an exercise.
_SET_PROBABILITY = 0.5
_SET_SIZE_RANGE = (2, 5)  # The maximum is exclusive.

# Concatenation.
_MAX_CLIPS_PER_STREAM = 4
_CANDIDATE_CLIP_COUNT = 6
_MAX_TRANSITION_DISTANCE = 0.45  # Of any joint between consecutive clips, in body radii.
_REPEAT_PROBABILITY = 0.12
_TRIM_PROBABILITY = 0.6  # Of removing the stillness at one end of a clip.
_TRIM_MARGIN_SECONDS = 0.05
_MAX_FRAME_RATES = (11.0, 14.0, 21.0, 21.0, 42.0, 42.0, 42.0, 42.0)  # One is drawn per stream.

# Pauses between clips. Amplitudes are in body radii.
_PAUSE_FPS = 30
_MIN_PAUSE_SECONDS = 0.15
_MAX_EXTRA_PAUSE_SECONDS = (0.15, 0.15, 0.6, 1.5)  # One is drawn per pause.
_FINAL_PAUSE_SECONDS = 0.9
_SWAY_FREQUENCY_RANGE = (1, 5)  # Radians per second.
_SWAY_PHASE_RANGE = (0, 6.3)
_BODY_SWAY_STD = 0.02
_JOINT_SWAY_STD = 0.01
_MAX_JITTER_SCALE = 0.005
_JITTER_LOG_STD = 0.8
_JITTER_DEGREES_OF_FREEDOM = 3


def synthesize_streams(
    samples: Sequence[Sample],
    settings: Augmentation,
    attributes: ActionAttributes,
    rng: np.random.Generator,
) -> Iterator[Sample]:
    """Yield one randomized copy of `samples`, in which the clips are concatenated into streams."""
    clips = [sample for sample in samples if sample.is_clip]
    for sample in samples:
        if not sample.is_clip:
            clips += _extract_clips(sample, attributes)
            track = _retime_track(sample.track, _draw_stretch(sample, settings, attributes, rng))
            track = _turn_traveling_track(track, settings, rng)
            yield replace(sample, track=_reduce_frame_rate(track, rng))
    augmenter = ClipAugmenter([clip.track for clip in clips], attributes)
    clips = [*_balance_datasets(clips, rng), *_generate_clips(clips, settings, attributes, rng)]
    brief_leg_labels = set(attributes.legs) - {*attributes.ongoing, *attributes.airborne}
    clip_groups: dict[tuple[str, str] | None, list[Sample]] = defaultdict(list)
    for index in rng.permutation(len(clips)):
        sample = clips[index]
        track = _retime_track(sample.track, _draw_stretch(sample, settings, attributes, rng))
        track = augmenter(track, rng)
        # 3D clips share a unit, the meter. Pixel coordinates are comparable only for one camera.
        group = clip_groups[None if track.depth else (sample.dataset, sample.subject)]
        variant = _trim_stillness(track, rng)
        if track.clip_label in attributes.repetitions and rng.random() < _SET_PROBABILITY:
            variant = repeat_action(variant, int(rng.integers(*_SET_SIZE_RANGE)))
        group.append(replace(sample, track=variant))
        if _is_upright_3d(track) and rng.random() < settings.distractors:
            distractors = _create_distractors(track, track.clip_label in brief_leg_labels, rng)
            group += [replace(sample, track=distractor) for distractor in distractors]
    for group in clip_groups.values():
        for sequence in _build_sequences([sample.track for sample in group], rng):
            stream = _reduce_frame_rate(_concatenate_clips(sequence, rng), rng)
            yield replace(group[0], track=stream, has_unlabeled_walking=False)


def _create_distractors(
    clip: Track, is_brief_leg_action: bool, rng: np.random.Generator
) -> Iterator[Track]:
    """Yield background clips on the body of `clip`."""
    from recognition.training import negatives  # It imports scipy.interpolate, which is slow.

    if rng.random() < _TRACKING_FAILURE_FRACTION:
        yield negatives.create_tracking_failure(clip, rng)
    else:
        yield negatives.create_negative_clip(clip, rng)
    if is_brief_leg_action and (legless := negatives.remove_leg_action(clip)):
        yield legless


def _extract_clips(sample: Sample, attributes: ActionAttributes) -> Iterator[Sample]:
    """Yield a clip for each segment of a continuous sample that `ClipAugmenter` can augment."""
    augmentable_labels = attributes.arms + attributes.legs + attributes.ongoing
    for segment, clip in sample.track.iter_clips():
        is_short = segment.end - segment.start < _MAX_EXTRACTED_SECONDS
        if is_short and is_complete_3d(clip) and segment.label in augmentable_labels:
            yield replace(sample, track=clip, is_clip=True)


def _is_upright_3d(clip: Track) -> bool:
    """Return whether `clip` is complete, in 3D, and starts taller than it is wide or deep."""
    return is_complete_3d(clip) and bool(np.ptp(clip.joints[0], axis=0).argmax() == 1)


def _balance_datasets(clips: Sequence[Sample], rng: np.random.Generator) -> Iterator[Sample]:
    """Repeat or drop clips, so that one large dataset does not dominate an action."""
    counts = Counter((clip.track.clip_label, clip.dataset) for clip in clips)
    counts_by_label = defaultdict(list)
    for (label, _), count in counts.items():
        counts_by_label[label].append(count)
    typical_counts = {label: np.median(values) for label, values in counts_by_label.items()}
    for clip in clips:
        label = clip.track.clip_label
        ratio = typical_counts[label] / counts[label, clip.dataset]
        expected_copies = float(np.clip(np.sqrt(ratio), *_COPY_COUNT_RANGE))
        yield from [clip] * int(expected_copies + rng.random())


def _generate_clips(
    clips: Sequence[Sample],
    settings: Augmentation,
    attributes: ActionAttributes,
    rng: np.random.Generator,
) -> Iterator[Sample]:
    """Yield `settings.procedural` computed clips per real clip, for each procedural action."""
    for action, donor_labels in attributes.procedural.items():
        from recognition.training.procedural import generate_action  # It imports scipy.

        donors = [
            clip
            for clip in clips
            if clip.track.clip_label in donor_labels and _is_upright_3d(clip.track)
        ]
        count = round(settings.procedural * len(clips)) if donors else 0
        for _ in range(count):
            donor = donors[rng.integers(len(donors))]
            yield replace(donor, track=generate_action(action, donor.track, rng))


def _turn_traveling_track(track: Track, settings: Augmentation, rng: np.random.Generator) -> Track:
    """With `any_yaw`, give a random heading to a body that crosses the room."""
    if not settings.any_yaw or not is_complete_3d(track):
        return track
    if np.ptp(track.joints.mean(1)[:, ::2], axis=0).max() < _MIN_TRAVEL_METERS:
        return track
    return replace(track, joints=track.joints @ create_yaw_rotation(rng.uniform(-np.pi, np.pi)))


def _draw_stretch(
    sample: Sample, settings: Augmentation, attributes: ActionAttributes, rng: np.random.Generator
) -> float:
    """Return the factor by which the duration of `sample` grows."""
    segments = sample.track.labels
    exponent = rng.uniform(-1, 1)
    if any(segment.label in attributes.fixed_tempo for segment in segments):
        return float(min(settings.speed, _FIXED_TEMPO_MAX_STRETCH) ** exponent)
    if not sample.is_clip or rng.random() >= settings.extreme_tempo:
        return float(settings.speed**exponent)
    if rng.random() < _FAST_FRACTION:
        return rng.uniform(*_FAST_STRETCH_RANGE)
    max_stretch = max(1.0, _MAX_SLOW_SECONDS / (segments[0].end - segments[0].start + _EPSILON))
    return min(max_stretch, float(np.exp(rng.uniform(*np.log(_SLOW_STRETCH_RANGE)))))


def _retime_track(track: Track, scale: float, offset: float = 0.0) -> Track:
    """Map every frame and segment time t to `t * scale + offset`."""
    segments = tuple(
        replace(segment, start=segment.start * scale + offset, end=segment.end * scale + offset)
        for segment in track.labels
    )
    return replace(track, times=track.times * scale + offset, labels=segments)


def _reduce_frame_rate(track: Track, rng: np.random.Generator) -> Track:
    """Drop frames to simulate a sensor with a random maximum frame rate."""
    ticks = np.floor(track.times * rng.choice(_MAX_FRAME_RATES) + rng.random())
    return track.select_frames(np.unique(ticks, return_index=True)[1])


def _trim_stillness(clip: Track, rng: np.random.Generator) -> Track:
    """Randomly remove the frames before and after the clip's segment."""
    margins = np.where(rng.random(2) < _TRIM_PROBABILITY, _TRIM_MARGIN_SECONDS, np.inf)
    segment = clip.clip_segment
    trimmed = clip.slice_time(segment.start - margins[0], segment.end + margins[1])
    return trimmed if len(trimmed.times) else clip


class _CenteredPose(NamedTuple):
    """One frame's joints relative to the centroid of the visible ones. Missing joints are 0."""

    joints: Float32Array
    centroid: Float32Array
    radius: float


def _center_pose(track: Track, frame_index: int) -> _CenteredPose:
    joints = track.joints[frame_index]
    is_visible = track.confidence[frame_index, :, None] > 0
    centroid = np.where(is_visible, joints, 0).sum(0) / max(1, is_visible.sum())
    centered = np.where(is_visible, joints - centroid, 0)
    radius = float(np.linalg.norm(centered, axis=-1).max()) + _EPSILON
    return _CenteredPose(centered, centroid, radius)


def _align_clip(previous: Track, clip: Track) -> tuple[float, Track]:
    """Translate and rotate `clip` so that it starts where `previous` ends.

    Returns:
        The largest remaining joint distance, in body radii, and the aligned clip.
    """
    end = _center_pose(previous, -1)
    start = _center_pose(clip, 0)
    # The least-squares rotation in the ground plane, with (x, z) as complex numbers.
    start_points = start.joints[:, 0] + 1j * start.joints[:, 2]
    end_points = end.joints[:, 0] + 1j * end.joints[:, 2]
    yaw = float(np.angle(np.vdot(start_points, end_points))) if clip.depth else 0.0
    rotation = create_yaw_rotation(yaw)
    distance = float(np.linalg.norm(start.joints @ rotation - end.joints, axis=-1).max())
    joints = ((clip.joints - start.centroid) @ rotation + end.centroid).astype(np.float32)
    return distance / end.radius, replace(clip, joints=joints)


def _build_sequences(clips: list[Track], rng: np.random.Generator) -> Iterator[list[Track]]:
    """Greedily group `clips` into sequences of aligned clips. Empties `clips`."""
    while clips:
        sequence = [clips.pop()]
        while clips and len(sequence) < _MAX_CLIPS_PER_STREAM:
            distance, repetition = _align_clip(sequence[-1], sequence[-1])
            if distance < _MAX_TRANSITION_DISTANCE and rng.random() < _REPEAT_PROBABILITY:
                sequence.append(repetition)
                continue
            candidates = [
                _align_clip(sequence[-1], clip) for clip in clips[-_CANDIDATE_CLIP_COUNT:]
            ]
            best = int(np.argmin([distance for distance, _ in candidates]))
            distance, aligned = candidates[best]
            if distance > _MAX_TRANSITION_DISTANCE:
                break
            sequence.append(aligned)
            del clips[best - len(candidates)]
        yield sequence


def _concatenate_clips(clips: list[Track], rng: np.random.Generator) -> Track:
    """Concatenate aligned `clips`, with a pause before, between and after them."""
    parts = [replace(clips[0].select_frames(slice(1)), labels=())]
    for clip in clips:
        seconds = _MIN_PAUSE_SECONDS + rng.choice(_MAX_EXTRA_PAUSE_SECONDS) * rng.random()
        parts.append(_create_pause(parts[-1], clip, seconds, rng))
        start_time = parts[-1].times[-1] + 1 / _PAUSE_FPS
        parts.append(_retime_track(clip, 1, start_time - clip.times[0]))
    last_pose = clips[-1].select_frames(slice(-1, None))
    parts.append(_create_pause(parts[-1], last_pose, _FINAL_PAUSE_SECONDS, rng))
    return replace(
        clips[0],
        times=np.concatenate([part.times for part in parts]),
        joints=np.concatenate([part.joints for part in parts]),
        confidence=np.concatenate([part.confidence for part in parts]),
        labels=tuple(segment for part in parts for segment in part.labels),
    )


def _create_pause(before: Track, after: Track, seconds: float, rng: np.random.Generator) -> Track:
    """Return frames that interpolate from the last pose of `before` to the first of `after`."""
    times = np.arange(1, round(seconds * _PAUSE_FPS), dtype=np.float64) / _PAUSE_FPS
    weights = (1 - np.cos(np.pi * times / seconds))[:, None, None] / 2
    joints = before.joints[-1] + (after.joints[0] - before.joints[-1]) * weights
    radius = _center_pose(before, -1).radius
    joints += radius * _draw_idle_motion(times, seconds, len(before.layout), rng)
    if not before.depth:
        joints[..., 2] = 0
    return replace(
        before,
        times=before.times[-1] + times,
        joints=joints.astype(np.float32),
        confidence=np.tile(np.minimum(before.confidence[-1], after.confidence[0]), (len(times), 1)),
        labels=(),
    )


def _draw_idle_motion(
    times: Float64Array, seconds: float, joint_count: int, rng: np.random.Generator
) -> Float64Array:
    """Return the sway and sensor jitter of a pause, (frames, joints, 3), in body radii."""
    envelope = np.sin(np.pi * times / seconds)[:, None, None] * min(1.0, seconds)
    frequencies = rng.uniform(*_SWAY_FREQUENCY_RANGE, 3)
    phases = rng.uniform(*_SWAY_PHASE_RANGE, 3)
    sway = np.sin(times[:, None, None] * frequencies + phases)
    amplitudes = rng.normal(0, _BODY_SWAY_STD, 3) + rng.normal(0, _JOINT_SWAY_STD, (joint_count, 3))
    jitter_scale = rng.uniform(0, _MAX_JITTER_SCALE)
    joint_scales = jitter_scale * rng.lognormal(0, _JITTER_LOG_STD, (joint_count, 1))
    jitter = joint_scales * rng.standard_t(_JITTER_DEGREES_OF_FREEDOM, (len(times), joint_count, 3))
    return np.asarray(envelope * sway * amplitudes + jitter)
