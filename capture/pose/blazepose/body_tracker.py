"""The creation, confirmation and removal of BlazePose's tracks in one sequence of images."""

import math

import numpy as np

from capture.pose.blazepose.detector import Detection
from capture.pose.blazepose.landmarks import LandmarkNetwork, Landmarks
from capture.pose.blazepose.lookahead import LandmarkLookahead
from capture.pose.blazepose.search import PersonSearch
from capture.pose.blazepose.track import MIN_CERTAIN_SCORE, BodyTrack, is_inside_image
from capture.pose.blazepose.verification import MotionDetector, is_pose_reproducible
from capture.skeleton.frame import ImageArray, Person

_MAX_TRACK_COUNT = 6
_LOST_TRACK_TIMEOUT_SECONDS = 3.0  # How long the last crop of a lost person is retried.
_CONFIRMATION_SECONDS = 0.4  # Before an additional or motionless person is reported.
_MIN_BODY_SIZE = 0.08  # Fraction of the image height. Smaller bodies are background patterns.
_MIN_FACE_DISTANCE = 0.6  # From every tracked nose, in face sizes, for a detection to be new.
_NOSE = 0

# False positives are more frequent in tiles, and in the crops of lost tracks.
_STRICT_MIN_BODY_SCORE = 0.9
# Tiles are for distant people, who fit in the image. A truncated body there is a false positive.
_MIN_INSIDE_FRACTION = 0.9


class BodyTracker:
    """Runs the landmark network on one crop per person, and the detector only periodically."""

    def __init__(
        self,
        search: PersonSearch,
        landmark_network: LandmarkNetwork,
        lookahead: LandmarkLookahead | None = None,
    ) -> None:
        """Start without tracks.

        Args:
            search: Detects new people.
            landmark_network: Estimates the landmarks in a crop.
            lookahead: Supplies the landmarks of existing tracks, if the next images are known.
        """
        self._search = search
        self._landmark_network = landmark_network
        self._lookahead = lookahead
        self._tracks: list[BodyTrack] = []
        self._motion_detector = MotionDetector()
        self._start_time = math.inf
        self._time = -math.inf

    def estimate_poses(self, time: float, image: ImageArray) -> list[Person]:
        """Return the people in an RGB image taken at `time` seconds, with `pixels` but no IDs."""
        height, width = image.shape[:2]
        is_first_image = self._time == -math.inf
        self._motion_detector.add_image(time, image)
        self._update_tracks(time, image)
        self._start_time = min(self._start_time, time)
        self._time = time
        for detection, is_tile in self._search.detect_people(
            time, image, self._get_visible_tracks()
        ):
            self._add_detection(image, detection, is_tile, is_first_image)
        self._confirm_tracks(image)
        tracks = [track for track in self._get_visible_tracks() if track.is_confirmed]
        return [track.create_person(width, height) for track in tracks]

    def _update_tracks(self, time: float, image: ImageArray) -> None:
        # The most recently seen track comes first, so it wins if two converge on one person.
        previous_tracks = sorted(
            self._tracks, key=lambda track: (-track.last_seen_time, not track.is_confirmed)
        )
        self._tracks = []
        if self._lookahead:
            self._lookahead.start_image(previous_tracks)
        for track in previous_tracks:
            landmarks = self._estimate_track_landmarks(image, track)
            was_visible = track.last_seen_time == self._time
            if landmarks and _is_plausible_body(landmarks, len(image), is_strict=not was_visible):
                track.add_landmarks(time, landmarks)
                self._add_track(track, is_new=not (was_visible and track.is_confirmed))
                if self._lookahead:
                    self._lookahead.add_requests(track)
            elif track.is_confirmed and time - track.last_seen_time < _LOST_TRACK_TIMEOUT_SECONDS:
                self._tracks.append(track)

    def _estimate_track_landmarks(self, image: ImageArray, track: BodyTrack) -> Landmarks | None:
        if self._lookahead:
            return self._lookahead.get_landmarks(track)
        return self._landmark_network.estimate_landmarks(image, track.crop)

    def _confirm_tracks(self, image: ImageArray) -> None:
        """Verify each unconfirmed track again after its delay, and confirm or remove it."""
        for track in self._get_visible_tracks():
            if track.is_confirmed or self._time - track.start_time < _CONFIRMATION_SECONDS:
                continue
            has_motion = self._motion_detector.has_motion(image, track.pixels)
            track.is_confirmed = has_motion or (
                track.score >= MIN_CERTAIN_SCORE
                and is_pose_reproducible(self._landmark_network, image, track.landmarks)
            )
            if not track.is_confirmed:
                self._tracks.remove(track)

    def _add_detection(
        self, image: ImageArray, detection: Detection, is_tile: bool, is_first_image: bool
    ) -> None:
        """Start a track if `detection` is a new person."""
        if not self._should_start_track(detection):
            return
        height, width = image.shape[:2]
        landmarks = self._landmark_network.estimate_landmarks(image, detection.body_crop)
        if landmarks and _is_plausible_body(landmarks, height, is_strict=is_tile):
            inside_fraction = is_inside_image(landmarks.pixels, width, height).mean()
            if not is_tile or inside_fraction > _MIN_INSIDE_FRACTION:
                self._start_track(image, landmarks, is_first_image)

    def _start_track(self, image: ImageArray, landmarks: Landmarks, is_first_image: bool) -> None:
        """Start a track, unless `landmarks` may be a pattern in the background.

        It is confirmed immediately in the first image. A track that is alone is too, unless it is
        motionless where earlier searches found nobody.
        """
        track = BodyTrack(self._time, landmarks)
        is_alone = not any(other.is_confirmed for other in self._get_visible_tracks())
        if self._resumes_lost_track(track) or self._motion_detector.has_motion(image, track.pixels):
            track.is_confirmed = is_alone
        elif is_pose_reproducible(self._landmark_network, image, landmarks):
            is_early = self._time - self._start_time < _CONFIRMATION_SECONDS
            track.is_confirmed = is_first_image or (is_alone and is_early)
        else:
            return
        self._add_track(track, is_new=True)

    def _resumes_lost_track(self, track: BodyTrack) -> bool:
        return any(
            other.last_seen_time < self._time and track.is_overlapping(other)
            for other in self._tracks
        )

    def _get_visible_tracks(self) -> list[BodyTrack]:
        return [track for track in self._tracks if track.last_seen_time >= self._time]

    def _add_track(self, track: BodyTrack, is_new: bool) -> None:
        """Add `track` in place of the other tracks on the same body, unless one is better.

        Args:
            track: A track that is visible in the current image.
            is_new: Whether it is unconfirmed or was lost. Other tracks may overlap in a crossing.
        """
        duplicates = [other for other in self._tracks if _is_same_body(track, other, is_new)]
        if all(_should_replace(other, track) for other in duplicates):
            track.is_confirmed |= any(
                other.is_confirmed and other.last_seen_time == track.last_seen_time
                for other in duplicates
            )
            self._tracks = [other for other in self._tracks if other not in duplicates] + [track]

    def _should_start_track(self, detection: Detection) -> bool:
        noses = [track.pixels[_NOSE] for track in self._get_visible_tracks()]
        min_distance = _MIN_FACE_DISTANCE * detection.face_size
        return len(noses) < _MAX_TRACK_COUNT and all(
            math.dist(nose, detection.face_center) > min_distance for nose in noses
        )


def _is_plausible_body(landmarks: Landmarks, image_height: int, is_strict: bool) -> bool:
    if is_strict and landmarks.score <= _STRICT_MIN_BODY_SCORE:
        return False
    return bool(np.ptp(landmarks.pixels, 0).max() > _MIN_BODY_SIZE * image_height)


def _is_same_body(track: BodyTrack, other: BodyTrack, is_new: bool) -> bool:
    if track.is_duplicate_of(other):
        return True
    is_uncertain = min(track.score, other.score) < MIN_CERTAIN_SCORE
    return is_new and is_uncertain and track.is_overlapping(other)


def _should_replace(old_track: BodyTrack, new_track: BodyTrack) -> bool:
    """Return whether `old_track` is lost, or fits the body poorly while `new_track` fits well."""
    if old_track.last_seen_time < new_track.last_seen_time:
        return True
    is_better = old_track.score < MIN_CERTAIN_SCORE <= new_track.score
    return is_better and not new_track.is_duplicate_of(old_track)
