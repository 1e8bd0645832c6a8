"""Generation of the demo performer: one mean motion per action, with standard bone lengths.

`python -m recognition.training.performer DATA...` writes the result to `assets/`.

In this module, `bones` arrays have shape (frames, joints, 3) and hold the vector from each joint's
parent to the joint, in the COMMON layout.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from scipy.spatial.transform import Rotation

from assets import CLASS_MAP, PERFORMER
from capture.datasets.directory import open_dataset
from capture.skeleton.frame import Float64Array
from capture.skeleton.layouts import COMMON
from capture.skeleton.transforms import compute_facing_angle, create_yaw_rotation
from capture.sources.demo import FPS
from recognition.calibration import DEFAULT_CALIBRATION
from recognition.model import Model, load_model
from recognition.streaming.recognizer import Recognizer
from recognition.tracks import Track, get_descendant_joints, is_complete_3d, resample_joints
from recognition.training.class_map import ActionAttributes, ClassMap, read_class_map
from recognition.training.config import TrainingSettings
from recognition.training.lifting import lift_side_view
from recognition.training.motion_averaging import (
    BONE_LENGTHS,
    average_clips,
    mirror_bones,
    normalize_lengths,
)
from recognition.training.procedural import GENERATORS
from recognition.training.samples import Sample, read_samples

# Datasets whose subjects face a level sensor come first.
_DATASET_PRIORITY = (
    "UTD-MHAD",
    "Machete",
    "MSR Action3D",
    "MSR Daily Activity",
    "NW-UCLA",
    "UTKinect",
    "CMU",
    "Kinder-Gator",
    "UI-PRMD",
)
_PREFERRED_DATASETS = {"jump": "Kinder-Gator", "lunge": "UI-PRMD"}
_RESTING_ARMS_ACTIONS = ("lunge",)  # Its clips start with the arms already raised.
_LIFTED_ACTIONS = ("push-up", "sit-up")  # Recorded only in 2D.
_COMPUTED_ACTIONS = {"bow": "kick", "lie down": "sit down", "fall": "squat"}
"""Actions whose clips do not average well, each with the motion that it is computed from."""
_COMPUTED_VARIANT_COUNT = 20
_MAX_CLIP_COUNT = 150
_SUBSET_SIZE = 4
_SUBSET_COUNT = 12  # Per dataset.
_CLEAR_SCORE = 0.94  # By the default calibration.
_PHASE_COUNT = 4  # The recognizer's schedule repeats after this many frames.
_MIN_COVERAGE = 0.52  # Of the motion's duration, by its event.
_EXERCISE_SECONDS = 1.9
_FLOOR_YAW = 0.35  # Radians from a side view.
_HOLD_SECONDS = 0.9
_FLIGHT_SECONDS = 0.42
_GRAVITY = 9.81
_TRANSITION_SECONDS = 0.4
_MAX_ACTION_SECONDS = 2.7
_SMOOTHING_SIGMA_FRAMES = 1.0
_FOOT_CONTACT_SCALE_METERS = 0.05

_ANKLES = [COMMON.parts.index(f"{side}_ankle") for side in ("left", "right")]
_LEGS = get_descendant_joints(COMMON, "left_hip") + get_descendant_joints(COMMON, "right_hip")
_ARMS = [index for index, part in enumerate(COMMON.parts) if part.endswith(("elbow", "wrist"))]
_NECK = COMMON.parts.index("mid_shoulders")
_IDENTITY = np.eye(len(COMMON))
_JOINTS_TO_BONES = _IDENTITY - np.where(BONE_LENGTHS > 0, _IDENTITY[list(COMMON.parents)], 0)


def fit_performer(
    samples: Sequence[Sample], class_map: ClassMap, model: Model
) -> dict[str, Float64Array]:
    """Return the joints (frames, joints, 3) of each action, in meters.

    Averaging can blur an action beyond recognition, so each is the first of several candidates
    that clearly raises its event in `model`. Each motion starts in the pose in which the last one
    ends: standing or seated. The computed and floor motions come last, in poses of their own.
    """
    recognizer = Recognizer(replace(model, calibration=DEFAULT_CALIBRATION), device="cpu")
    actions = [a for a in class_map.actions if a not in (*_LIFTED_ACTIONS, *_COMPUTED_ACTIONS)]
    first_poses = [next(_iter_averages(samples, action))[0] for action in actions]
    standing_pose = np.median(first_poses, axis=0)
    standing_pose = (standing_pose + mirror_bones(standing_pose)) / 2
    start_pose = standing_pose
    joints = {}
    for action in actions:
        candidates = (
            _compose_motion(motion, action, class_map.attributes, start_pose, standing_pose)
            for motion in _iter_averages(samples, action)
        )
        joints[action] = _select_recognized(candidates, action, recognizer)
        start_pose = normalize_lengths(_JOINTS_TO_BONES @ joints[action][-1])
    for action, source_action in _COMPUTED_ACTIONS.items():
        variants = _compute_variants(action, joints[source_action])
        joints[action] = _select_recognized(variants, action, recognizer)
    for action in _LIFTED_ACTIONS:
        joints[action] = _average_side_views(samples, action)
    return joints


def _iter_averages(samples: Sequence[Sample], action: str) -> Iterator[Float64Array]:
    """Yield the average of each dataset's clips of `action`, then averages of random subsets."""
    datasets = sorted(_DATASET_PRIORITY, key=lambda name: name != _PREFERRED_DATASETS.get(action))
    clip_groups = []
    for dataset_name in datasets:
        clips = [
            _compute_bones(clip)
            for sample in samples
            if sample.dataset == dataset_name
            for segment, clip in sample.track.iter_clips()
            if segment.label == action and is_complete_3d(clip)
        ]
        if len(clips) >= _SUBSET_SIZE:
            clip_groups.append(clips)
            yield average_clips(clips[:_MAX_CLIP_COUNT])
    if not clip_groups:
        raise SystemExit(f"No dataset contains {_SUBSET_SIZE} clips of the action {action!r}.")
    rng = np.random.default_rng(0)
    for clips in clip_groups * _SUBSET_COUNT:
        yield average_clips([clips[i] for i in rng.permutation(len(clips))[:_SUBSET_SIZE]])


def _compose_motion(
    motion: Float64Array,
    action: str,
    attributes: ActionAttributes,
    start_pose: Float64Array,
    standing_pose: Float64Array,
) -> Float64Array:
    """Add a lead-in and a lead-out to the bones `motion`, and return grounded joints."""
    if action in attributes.arms:  # It may have been recorded seated.
        motion[:, _LEGS] += standing_pose[_LEGS] - motion[0, _LEGS]
    if action in _RESTING_ARMS_ACTIONS:
        motion[:, _ARMS] = standing_pose[_ARMS]
    end_pose = motion[-1] if action in attributes.seated else standing_pose
    hold = motion[-1:].repeat(round(_HOLD_SECONDS * FPS) if action in attributes.held else 0, 0)
    lead_in = _interpolate_poses(start_pose, motion[0])
    lead_out = _interpolate_poses(motion[-1], end_pose)
    bones = np.concatenate([lead_in, motion, hold, lead_out])
    joints = _compute_grounded_joints(gaussian_filter1d(bones, _SMOOTHING_SIGMA_FRAMES, axis=0))
    return _add_flight(joints) if action in attributes.airborne else joints


def _select_recognized(
    candidates: Iterable[Float64Array], action: str, recognizer: Recognizer
) -> Float64Array:
    """Return the first motion that `recognizer` finds clearly, or else the one it finds best."""
    rated = []
    for joints in candidates:
        rating = min(
            _rate_motion(joints, FPS + offset, action, recognizer) for offset in range(_PHASE_COUNT)
        )
        if rating >= _CLEAR_SCORE:
            return joints
        rated.append((rating, joints))
    rating, joints = max(rated, key=lambda item: item[0])
    if not rating:
        print(f"No candidate for {action!r} raises its event.", file=sys.stderr)
    return joints


def _rate_motion(
    joints: Float64Array, lead_frame_count: int, action: str, recognizer: Recognizer
) -> float:
    """Return the score of the event that `joints` raise, or 0 unless it is one `action` event."""
    padded = np.pad(joints, [(lead_frame_count, FPS), (0, 0), (0, 0)], "edge")
    events = list(recognizer.events(_create_track(padded).iter_frames()))
    if [event.label for event in events] != [action]:
        return 0.0
    coverage = (events[0].end - events[0].start) * FPS / len(joints)
    return events[0].score * min(1.0, coverage / _MIN_COVERAGE)


def _create_track(joints: Float64Array) -> Track:
    confidence = np.ones(joints.shape[:2], np.float32)
    return Track(
        1, COMMON, True, np.arange(len(joints)) / FPS, joints.astype(np.float32), confidence
    )


def _add_flight(joints: Float64Array) -> Float64Array:
    """Lift the body on a ballistic arc, midway between the crouches before and after a jump."""
    hip_heights = joints[:, COMMON.parts.index("mid_hips"), 1]
    depths = hip_heights[0] - hip_heights
    crouches, properties = find_peaks(depths, prominence=0)
    middle = crouches[properties["prominences"].argsort()[-2:]].mean()
    seconds = (np.arange(len(joints)) - middle) / FPS
    heights = (_GRAVITY / 2 * ((_FLIGHT_SECONDS / 2) ** 2 - seconds**2)).clip(0)
    heights = gaussian_filter1d(heights, _SMOOTHING_SIGMA_FRAMES)
    return np.asarray(joints + heights[:, None, None] * [0, 1, 0])


def _average_side_views(samples: Sequence[Sample], action: str) -> Float64Array:
    """Average the 2D clips of a floor exercise, lifted to 3D and turned to face the same way."""
    rng = np.random.default_rng(0)
    clips = []
    for sample in samples:
        is_selected = sample.is_clip and sample.track.clip_label == action
        if is_selected and (clip := lift_side_view(sample.track, rng)):
            times = np.linspace(clip.times[0], clip.times[-1], round(_EXERCISE_SECONDS * FPS))
            joints = resample_joints(clip, times)
            if joints[0, _NECK, 0] < joints[0, _ANKLES, 0].mean():
                joints = joints @ create_yaw_rotation(np.pi)
            clips.append(normalize_lengths(_JOINTS_TO_BONES @ joints))
    motion = normalize_lengths(np.mean(clips, axis=0))
    bones = np.concatenate(
        [
            _interpolate_poses(motion[0], motion[0]),
            motion,
            _interpolate_poses(motion[-1], motion[0]),
        ]
    )
    return _align_to_floor(_compute_grounded_joints(bones) @ create_yaw_rotation(_FLOOR_YAW))


def _compute_variants(action: str, source_joints: Float64Array) -> Iterator[Float64Array]:
    """Yield computed performances of `action`, those that show best from the front first."""
    rng = np.random.default_rng(0)
    source = _create_track(source_joints)
    variants = [GENERATORS[action](source, rng).joints for _ in range(_COMPUTED_VARIANT_COUNT)]
    head = COMMON.parts.index("head")
    variants.sort(key=lambda joints: -np.ptp(joints[:, head, :2], axis=0).sum())
    return (_align_to_floor(joints.astype(np.float64)) for joints in variants)


def _align_to_floor(joints: Float64Array) -> Float64Array:
    """Center the motion horizontally, and put its lowest point at y = 0."""
    origin = (joints.min((0, 1)) + joints.max((0, 1))) / 2
    origin[1] = joints[..., 1].min()
    return np.asarray(joints - origin)


def _compute_bones(clip: Track) -> Float64Array:
    """Resample `clip` to FPS, level it by its taller end pose and rotate it to face the sensor."""
    frame_count = round(min(np.ptp(clip.times), _MAX_ACTION_SECONDS) * FPS)
    joints = resample_joints(clip, np.linspace(clip.times[0], clip.times[-1], frame_count))
    end_poses = joints[[0, -1]]
    up_vectors = end_poses[:, _NECK] - end_poses[:, _ANKLES].mean(1)
    leveling, _ = Rotation.align_vectors([[0, 1, 0]], [max(up_vectors, key=np.linalg.norm)])
    joints = (joints @ leveling.as_matrix().T).astype(np.float32)
    rotation = create_yaw_rotation(-compute_facing_angle(COMMON, joints.mean(0)))
    return normalize_lengths(_JOINTS_TO_BONES @ joints @ rotation)


def _interpolate_poses(start: Float64Array, end: Float64Array) -> Float64Array:
    weights = (1 - np.cos(np.linspace(0, np.pi, round(_TRANSITION_SECONDS * FPS)))) / 2
    return np.asarray(start + (end - start) * weights[:, None, None])


def _compute_grounded_joints(bones: Float64Array) -> Float64Array:
    """Convert `bones` to joints whose lower foot is on the floor and slides as little as it can."""
    joints = np.linalg.inv(_JOINTS_TO_BONES) @ normalize_lengths(bones)
    ankles = joints[:, _ANKLES]
    heights = ankles[..., 1:2]
    contact = np.exp((heights.min(1, keepdims=True) - heights) / _FOOT_CONTACT_SCALE_METERS)
    slip = (np.diff(ankles, axis=0, prepend=ankles[:1]) * contact).sum(1) / contact.sum(1)
    origin = ankles[0].mean(0) + slip.cumsum(0)
    # Remove the net translation, so that the feet end where they started.
    origin += np.linspace(0, 1, len(joints))[:, None] * (ankles[-1].mean(0) - origin[-1])
    origin[:, 1] = gaussian_filter1d(ankles[..., 1].min(1), _SMOOTHING_SIGMA_FRAMES)
    return np.asarray(joints - origin[:, None])


def write_performer(dataset_paths: Sequence[str]) -> None:
    """Fit the performer to the datasets and overwrite the shipped asset."""
    class_map = read_class_map(CLASS_MAP)
    datasets = [open_dataset(path) for path in dataset_paths]
    samples = list(read_samples(datasets, TrainingSettings(), class_map))
    motions = {
        action: joints.astype(np.float16)
        for action, joints in fit_performer(samples, class_map, load_model()).items()
    }
    np.savez_compressed(PERFORMER, allow_pickle=False, **motions)


if __name__ == "__main__":
    write_performer(sys.argv[1:])
