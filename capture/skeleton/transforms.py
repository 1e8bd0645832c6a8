"""Skeleton transforms: layout conversion, yaw rotation and two-person skeletons."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capture.skeleton.frame import Float32Array, Frame, Person
from capture.skeleton.layouts import COMMON, Layout

# The substitutes for a missing part, in order of preference. "a+b" is the midpoint of a and b.
_SUBSTITUTES = {
    "mid_hips": "left_hip+right_hip pelvis",
    "pelvis": "mid_hips left_hip+right_hip",
    "mid_shoulders": "left_shoulder+right_shoulder collar neck",
    "collar": "mid_shoulders left_shoulder+right_shoulder",
    "neck": "collar mid_shoulders left_shoulder+right_shoulder",
    "spine": "mid_hips+mid_shoulders left_hip+right_shoulder",
    "head": "nose left_ear+right_ear head_top+mid_shoulders left_ear right_ear",
    "nose": "head",
    **{
        f"{side}_{part}": f"{side}_{substitute}"
        for side in ("left", "right")
        for part, substitute in (
            ("wrist", "hand"),
            ("hand", "index"),
            ("ankle", "foot"),
            ("foot", "big_toe"),
            ("big_toe", "foot"),
        )
    },
}

_MAX_PARTNER_DISTANCE = 3.5  # In body radii; about 3 m.


@cache
def _build_conversion_table(
    source: Layout, target: Layout
) -> tuple[NDArray[np.intp], NDArray[np.intp], Float32Array]:
    """List the candidates for each target joint, as midpoints of two source joints.

    Returns:
        The first and second source joint index (equal for a copy), and a mask that is 1 where
        the candidate exists. Each is (target joints, candidates), in order of preference.
    """
    candidates_by_joint = []
    for part in target.parts:
        terms = [part, *_SUBSTITUTES.get(part, "").split()]
        if target is COMMON and part.startswith("mid_"):
            # Tools disagree on their own neck and pelvis, so the midpoint of the sides comes first.
            terms[:2] = terms[1::-1]
        candidates = (term.split("+") for term in terms)
        candidates_by_joint.append(
            [parts for parts in candidates if set(parts) <= set(source.parts)]
        )
    shape = (len(target), max(1, *map(len, candidates_by_joint)))
    first = np.zeros(shape, np.intp)
    second = np.zeros(shape, np.intp)
    mask = np.zeros(shape, np.float32)
    for joint, available in enumerate(candidates_by_joint):
        for rank, parts in enumerate(available):
            first[joint, rank] = source.parts.index(parts[0])
            second[joint, rank] = source.parts.index(parts[-1])
            mask[joint, rank] = 1
    return first, second, mask


@cache
def _get_preferred_candidates(
    source: Layout, target: Layout
) -> tuple[NDArray[np.intp], NDArray[np.intp]] | None:
    """Return the first column of the conversion table, or None if a joint has no candidate."""
    first, second, mask = _build_conversion_table(source, target)
    return (first[:, 0].copy(), second[:, 0].copy()) if mask[:, 0].all() else None


def convert_joints(
    points: Float32Array, confidence: Float32Array, source: Layout, target: Layout
) -> tuple[Float32Array, Float32Array]:
    """Convert joints to another layout by anatomical part.

    Args:
        points: Positions, (..., source joints, axes).
        confidence: (..., source joints).
        source: The layout of the input.
        target: The layout of the output.

    Returns:
        The positions and confidence in `target`. Both are 0 for a joint that can be neither
        copied nor derived.
    """
    if source is target:
        return points, confidence
    if preferred := _get_preferred_candidates(source, target):
        first, second = preferred
        scores = np.minimum(confidence.take(first, -1), confidence.take(second, -1))
        if np.count_nonzero(scores) == scores.size:  # Fast path: no joint needs a substitute.
            return (points.take(first, -2) + points.take(second, -2)) / 2, scores
    first, second, mask = _build_conversion_table(source, target)
    scores = np.minimum(confidence.take(first, -1), confidence.take(second, -1)) * mask
    is_visible = scores > 0
    is_selected = is_visible & (is_visible.cumsum(-1) == 1)
    sums = points.take(first, -2) + points.take(second, -2)
    weights = is_selected[..., None, :] * np.float32(0.5)
    return (weights @ sums)[..., 0, :], (scores * is_selected).sum(-1)


@cache
def _get_torso_indices(layout: Layout) -> list[list[int]]:
    """Return the indices of the left shoulder and hip, and those of the right."""
    parts = ("shoulder", "hip")
    return [[layout.parts.index(f"{side}_{part}") for part in parts] for side in ("left", "right")]


def compute_facing_angle(
    layout: Layout, joints: Float32Array, visibility: Float32Array | None = None
) -> Float32Array:
    """Compute the yaw of poses from their shoulders and hips.

    Args:
        layout: The layout of `joints`.
        joints: Positions, (..., joints, 3).
        visibility: Optional joint weights, (..., joints).

    Returns:
        Angles in radians, (...). 0 faces the sensor.
    """
    left, right = _get_torso_indices(layout)
    lateral_vectors = joints[..., right, :] - joints[..., left, :]
    if visibility is not None:
        weights = visibility[..., left] * visibility[..., right]
        lateral_vectors = lateral_vectors * weights[..., None]
    lateral_axis = lateral_vectors.sum(-2)
    return np.asarray(np.arctan2(lateral_axis[..., 2], lateral_axis[..., 0]))


def create_yaw_rotation(angles: ArrayLike) -> Float32Array:
    """Create matrices (..., 3, 3) such that `points @ matrix` adds `angles` radians of yaw."""
    matrices = np.zeros((*np.shape(angles), 3, 3), np.float32)
    cos = np.cos(angles)
    sin = np.sin(angles)
    matrices[..., 0, 0] = cos
    matrices[..., 0, 2] = sin
    matrices[..., 1, 1] = 1
    matrices[..., 2, 0] = -sin
    matrices[..., 2, 2] = cos
    return matrices


def attach_partners(frame: Frame, pair_layout: Layout) -> tuple[Frame, dict[int, int]]:
    """Concatenate each person's joints with those of the nearest other person.

    Returns:
        The frame in `pair_layout`, and a map from person ID to partner ID. If no other person is
        within `_MAX_PARTNER_DISTANCE`, the partner joints are missing and the map has no entry.
    """
    skeletons = [
        convert_joints(person.joints, person.confidence, frame.layout, pair_layout.person_layout)
        for person in frame.people
    ]
    spheres = [_compute_bounding_sphere(*skeleton) for skeleton in skeletons]
    centers = np.array([center for center, _ in spheres])
    people = []
    partner_ids = {}
    for index, (person, (center, radius)) in enumerate(zip(frame.people, spheres, strict=True)):
        distances = np.linalg.norm(centers - center, axis=1)
        distances[index] = np.inf
        nearest = int(np.nan_to_num(distances, nan=np.inf).argmin())
        has_partner = distances[nearest] < _MAX_PARTNER_DISTANCE * radius
        if has_partner:
            partner_ids[person.id] = frame.people[nearest].id
        joints, confidence = (
            np.concatenate([values, partner_values if has_partner else np.zeros_like(values)])
            for values, partner_values in zip(skeletons[index], skeletons[nearest], strict=True)
        )
        people.append(Person(person.id, joints, confidence))
    return replace(frame, people=tuple(people), layout=pair_layout), partner_ids


def _compute_bounding_sphere(
    joints: Float32Array, confidence: Float32Array
) -> tuple[Float32Array, float]:
    """Return the centroid of the visible joints (NaN if none) and their maximum distance to it."""
    visible_joints = joints[confidence > 0]
    if not len(visible_joints):
        return np.full(3, np.nan, np.float32), 0.0
    centroid = visible_joints.mean(0)
    return centroid, float(np.linalg.norm(visible_joints - centroid, axis=1).max())
