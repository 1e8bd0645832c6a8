"""Per-person BlazePose state: smoothed landmarks, the next crop and the metric scale."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from capture.pose.blazepose.change_map import Box
from capture.pose.blazepose.landmarks import Landmarks
from capture.pose.blazepose.runtime import RotatedCrop
from capture.skeleton.frame import Float32Array, Person, clean_joints

ALIGNMENT_POINTS = slice(33, 35)
"""The two landmarks that define the next crop."""
MAIN_JOINTS = [0, *range(11, 17), *range(23, 29)]
"""The nose and the joints of the limbs, without the other points of the face, hands and feet."""
MIN_CERTAIN_SCORE = 0.99
"""The presence score from which a track is taken to fit its body."""

_BODY_JOINTS = slice(0, 33)
_SCALE_JOINTS = [0, 11, 12, 23, 24, 25, 26]  # Nose, shoulders, hips and knees.
_MIN_VISIBILITY = 0.3
_VISIBILITY_DECAY = 0.9  # Per frame at the reference frame rate.
_REFERENCE_FPS = 30
_IMAGE_MARGIN = 0.05  # Joints further outside the image, as a fraction of its size, are missing.
_FOCAL_LENGTH = 0.9  # Relative to the longer image side; typical of a webcam.
_SCALE_SMOOTHING_SECONDS = 0.7  # The apparent size is noisy, so the scale follows it slowly.
_DUPLICATE_DISTANCE = 0.05  # Median joint distance, as a fraction of the crop size.
_HULL_MARGIN = 0.05  # Fraction of the crop size; a body is wider than its joints' convex hull.
_BOX_MARGIN = 0.1  # Fraction of the crop size; it includes the head and the hands.
_MIN_OVERLAP_FRACTION = 0.5
_SCORE_SMOOTHING_SECONDS = 0.2
_MIN_ELAPSED_SECONDS = 1e-3
_EPSILON = 1e-6


def is_inside_image(
    pixels: Float32Array, width: int, height: int, margin: float = 0.0
) -> NDArray[np.bool_]:
    """Test which `pixels` (..., 2) lie in the image, extended by the fraction `margin`."""
    return np.asarray(np.abs(pixels / np.array([width, height]) - 0.5).max(-1) <= 0.5 + margin)


class OneEuroFilter:
    """The One Euro filter (Casiez et al. 2012): a low-pass filter whose cutoff rises with speed."""

    def __init__(self, min_cutoff: float, beta: float) -> None:
        self._min_cutoff = min_cutoff
        self._beta = beta
        self._state: tuple[Float32Array, Float32Array, Float32Array] | None = None

    def __call__(self, values: Float32Array, elapsed: float, scale: float = 1.0) -> Float32Array:
        """Filter one sample.

        Args:
            values: The raw sample.
            elapsed: Seconds since the previous sample.
            scale: Length by which the velocity is normalized, in the units of `values`.
        """
        previous, smoothed, velocity = self._state or (values, values, np.zeros_like(values))
        angular_step = 2 * math.pi * elapsed
        raw_velocity = (values - previous) / (elapsed * scale)
        velocity = velocity + (raw_velocity - velocity) * (angular_step / (angular_step + 1))
        rate = angular_step * (self._min_cutoff + self._beta * np.abs(velocity))
        smoothed = smoothed + (values - smoothed) * (rate / (rate + 1))
        self._state = (values, smoothed, velocity)
        return smoothed


class BodyTrack:
    """One person whom BlazePose tracks from crop to crop.

    Attributes:
        start_time: Time of the first landmarks, in seconds.
        is_confirmed: Whether the track is reported. The estimator sets it.
        score: Smoothed probability that the crop contains a person.
        last_seen_time: Time of the last landmarks, in seconds.
        landmarks: The last landmarks, unsmoothed.
        pixels: Smoothed image positions of the joints, shape (33, 2).
        crop: The crop for the next image.
    """

    def __init__(self, time: float, landmarks: Landmarks) -> None:
        # These are MediaPipe's filter parameters, so that the landmarks agree with its output.
        self._pixel_filter = OneEuroFilter(min_cutoff=0.05, beta=80)
        self._crop_filter = OneEuroFilter(min_cutoff=0.01, beta=10)
        self._world_filter = OneEuroFilter(min_cutoff=0.1, beta=40)
        self.start_time = time
        self.is_confirmed = False
        self.score = landmarks.score
        self.last_seen_time = time - 1
        self._visibility = landmarks.visibility[_BODY_JOINTS]
        self._meters_per_pixel = 0.0
        self.add_landmarks(time, landmarks)

    def add_landmarks(self, time: float, landmarks: Landmarks) -> None:
        """Update the track with the landmarks of the image taken at `time` seconds."""
        elapsed = max(time - self.last_seen_time, _MIN_ELAPSED_SECONDS)
        self.last_seen_time = time
        self.landmarks = landmarks
        alignment_points = landmarks.pixels[ALIGNMENT_POINTS]
        body_size = 2 * math.dist(*alignment_points) + _EPSILON
        self.pixels = self._pixel_filter(landmarks.pixels[_BODY_JOINTS], elapsed, body_size)
        self.crop = RotatedCrop.from_alignment_points(
            *self._crop_filter(alignment_points, elapsed, body_size)
        )
        self._world = self._world_filter(landmarks.world[_BODY_JOINTS], elapsed)
        weight = 1 - _VISIBILITY_DECAY ** (_REFERENCE_FPS * elapsed)
        visibility = landmarks.visibility[_BODY_JOINTS]
        self._visibility = self._visibility + (visibility - self._visibility) * weight
        score_weight = 1 - math.exp(-elapsed / _SCORE_SMOOTHING_SECONDS)
        self.score += (landmarks.score - self.score) * score_weight
        self._update_scale(elapsed)

    def compute_box(self) -> Box:
        """Return the region of the image that contains the body."""
        margin = _BOX_MARGIN * self.crop.size
        left, top = self.pixels.min(0).tolist()
        right, bottom = self.pixels.max(0).tolist()
        return Box(left - margin, top - margin, right + margin, bottom + margin)

    def is_duplicate_of(self, other: "BodyTrack") -> bool:
        """Return whether both tracks have converged on the same person."""
        distances = np.linalg.norm(self.pixels - other.pixels, axis=-1)
        crop_size = max(self.crop.size, other.crop.size)
        return bool(np.median(distances) < _DUPLICATE_DISTANCE * crop_size)

    def is_overlapping(self, other: "BodyTrack") -> bool:
        """Return whether most joints of either track lie on the body of the other."""
        fraction = max(self._compute_covered_fraction(other), other._compute_covered_fraction(self))
        return fraction > _MIN_OVERLAP_FRACTION

    def create_person(self, width: int, height: int) -> Person:
        """Convert the track to a person in meters, for an image of `width` by `height` pixels.

        Only scale and depth come from the world landmarks. x and y come from the image positions,
        which are more accurate.
        """
        offsets = (self.pixels - np.array([width, height]) / 2) * self._meters_per_pixel
        depths = self._world[:, 2] + _FOCAL_LENGTH * max(width, height) * self._meters_per_pixel
        is_inside = is_inside_image(self.pixels, width, height, _IMAGE_MARGIN)
        is_visible = (self._visibility >= _MIN_VISIBILITY) & is_inside
        confidence = np.where(is_visible, self._visibility, 0)
        return Person(
            0, *clean_joints(np.column_stack([-offsets, depths]), confidence), self.pixels
        )

    def _compute_covered_fraction(self, other: "BodyTrack") -> float:
        """Return the fraction of the joints of `other` in the convex hull of this track."""
        hull = cv2.convexHull(self.pixels.astype(np.float32))
        points = other.pixels[MAIN_JOINTS].tolist()
        distances = [cv2.pointPolygonTest(hull, point, measureDist=True) for point in points]
        return float(np.mean(np.array(distances) > -_HULL_MARGIN * self.crop.size))

    def _update_scale(self, elapsed: float) -> None:
        world_variance = self._world[_SCALE_JOINTS, :2].var(0).sum()
        pixel_variance = self.pixels[_SCALE_JOINTS, :2].var(0).sum()
        scale = math.sqrt(world_variance / (pixel_variance + _EPSILON))
        weight = 1 - math.exp(-elapsed / _SCALE_SMOOTHING_SECONDS) if self._meters_per_pixel else 1
        self._meters_per_pixel += (scale - self._meters_per_pixel) * weight
