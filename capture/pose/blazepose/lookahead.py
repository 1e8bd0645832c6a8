"""Landmark inference ahead of the current image of a recording, and interpolation up to it."""

import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from capture.pose.blazepose.image_window import ImageWindow, WindowEntry
from capture.pose.blazepose.landmarks import LandmarkNetwork, Landmarks
from capture.pose.blazepose.runtime import RotatedCrop
from capture.pose.blazepose.track import ALIGNMENT_POINTS, MAIN_JOINTS, BodyTrack
from capture.skeleton.frame import Float32Array


class _GapLimit(NamedTuple):
    """The conditions for interpolating a gap between two inferences.

    Attributes:
        seconds: Maximum length of the gap. It lies between the frame times of the usual rates.
        changed_fraction: Maximum sum of the areas that change in it, relative to the crop's area.
        distance: Maximum displacement of a joint, relative to the crop size, about 2.1 m.
    """

    seconds: float
    changed_fraction: float
    distance: float


# A fast limb can reverse within a long gap, so only a nearly motionless person has one.
_GAP_LIMITS = (
    _GapLimit(0.085, math.inf, 0.15),
    _GapLimit(0.145, 0.024, 0.15),
    _GapLimit(0.285, 0.008, 0.03),
)
_MAX_REQUEST_COUNT = 2
_MIN_STABLE_SCORE = 0.9
_MAX_CROP_ERROR = 0.08  # Fraction of the crop size.

LOOKAHEAD_SECONDS = _MAX_REQUEST_COUNT * _GAP_LIMITS[-1].seconds
"""The length of the window that `LandmarkLookahead` can use."""


class _Request(NamedTuple):
    """An inference on `crop` of the image at `time` seconds."""

    time: float
    crop: RotatedCrop
    landmarks: Future[Landmarks | None]


class LandmarkLookahead:
    """Runs the landmark network on selected images of `window`, before they become current.

    The less a person's pixels change, the longer the gap between two inferences. A gap is bisected
    while the result at its end is unreliable or a joint moves too far in it. A track that is new,
    lost, uncertain or touching another has no gaps.
    """

    def __init__(self, network: LandmarkNetwork, window: ImageWindow, executor: Executor) -> None:
        self._network = network
        self._window = window
        self._executor = executor
        self._requests: dict[BodyTrack, deque[_Request]] = {}

    def start_image(self, tracks: Sequence[BodyTrack]) -> None:
        """Discard the requests of removed tracks, and give each of `tracks` at least one."""
        current = self._window.entries[0]
        self._requests = {
            track: self._requests.get(track) or deque([self._submit_request(track, current)])
            for track in tracks
        }

    def get_landmarks(self, track: BodyTrack) -> Landmarks | None:
        """Wait for the landmarks of `track` in the current image. Call it once per image."""
        current = self._window.entries[0]
        requests = self._requests[track]
        while requests[0].time > current.time:
            end_time = requests[0].time
            gap_seconds = end_time - track.last_seen_time
            landmarks = _get_reliable_landmarks(requests[0])
            if landmarks and _can_interpolate(track, landmarks, gap_seconds):
                weight = (current.time - track.last_seen_time) / gap_seconds
                return track.landmarks.interpolate_to(landmarks, weight)
            gap = [entry for entry in self._window.entries if entry.time < end_time]
            requests.appendleft(self._submit_request(track, gap[(len(gap) - 1) // 2]))
        request = requests.popleft()
        if landmarks := _get_reliable_landmarks(request):
            return landmarks
        requests.clear()
        if request.crop != track.crop:
            request = self._submit_request(track, current)
        return request.landmarks.result()

    def add_requests(self, track: BodyTrack) -> None:
        """Start the next inferences for `track`, which has the current image's landmarks."""
        requests = self._requests[track]
        if not self._is_stable(track):
            requests.clear()
            if len(self._window.entries) > 1:
                requests.append(self._submit_request(track, self._window.entries[1]))
            return
        # The second request has an older crop, so it is used only to occupy an idle thread.
        request_count = _MAX_REQUEST_COUNT if len(self._requests) == 1 else 1
        while len(requests) < request_count:
            last_time = requests[-1].time if requests else track.last_seen_time
            entry = self._select_next_entry(track, last_time)
            if entry is None:
                return
            requests.append(self._submit_request(track, entry))

    def _is_stable(self, track: BodyTrack) -> bool:
        box = track.compute_box()
        others = (other for other in self._requests if other is not track)
        return (
            track.is_confirmed
            and track.landmarks.score >= _MIN_STABLE_SCORE
            and not any(box.overlaps_box(other.compute_box()) for other in others)
        )

    def _submit_request(self, track: BodyTrack, entry: WindowEntry) -> _Request:
        future = self._executor.submit(self._network.estimate_landmarks, entry.image, track.crop)
        return _Request(entry.time, track.crop, future)

    def _select_next_entry(self, track: BodyTrack, last_time: float) -> WindowEntry | None:
        """Return the image for the inference after that at `last_time`, if the window has one."""
        box = track.compute_box()
        changed_fraction = 0.0
        selected = None
        for entry in self._window.entries:
            if entry.time <= last_time:
                continue
            changed_fraction += entry.changes.compute_area(box) / track.crop.size**2
            if selected and not any(
                entry.time - last_time < limit.seconds and changed_fraction < limit.changed_fraction
                for limit in _GAP_LIMITS
            ):
                break
            selected = entry
        return selected


def _get_reliable_landmarks(request: _Request) -> Landmarks | None:
    """Return the result of `request`, unless it is uncertain or the body is off its crop."""
    landmarks = request.landmarks.result()
    if landmarks is None or landmarks.score < _MIN_STABLE_SCORE:
        return None
    crop = request.crop
    error = _compute_max_distance(landmarks.pixels[ALIGNMENT_POINTS], crop.alignment_points)
    return landmarks if error < _MAX_CROP_ERROR * crop.size else None


def _can_interpolate(track: BodyTrack, landmarks: Landmarks, gap_seconds: float) -> bool:
    start_pixels = track.landmarks.pixels
    distance = _compute_max_distance(landmarks.pixels[MAIN_JOINTS], start_pixels[MAIN_JOINTS])
    return any(
        gap_seconds < limit.seconds and distance < limit.distance * track.crop.size
        for limit in _GAP_LIMITS
    )


def _compute_max_distance(first: Float32Array, second: Float32Array) -> float:
    return float(np.hypot(*(first - second).T).max())
