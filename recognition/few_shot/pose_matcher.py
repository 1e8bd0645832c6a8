"""Detects taught held poses in a stream."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from capture.skeleton.frame import Float32Array
from capture.skeleton.layouts import Layout
from capture.skeleton.segment import compute_overlap
from recognition.events import Candidate
from recognition.few_shot.pose_distance import compute_pose_distances
from recognition.few_shot.pose_templates import PoseTemplates
from recognition.preprocessing.bone_directions import POSE_SHAPE, compute_poses
from recognition.preprocessing.pipeline import FrameFeatures

_CONFIRMATION_SECONDS = 0.4  # Time for which a matching pose must stay still to count as held.
_STILL_RADIUS = 0.45  # Pose distance within which the person is still.
_RELEASE_SECONDS = 0.3  # Time without a match after which a held pose has ended.
_RELEASE_THRESHOLD_FRACTION = (
    0.5  # Hysteresis: a held pose continues at this part of the threshold.
)
_SWITCH_SCORE_MARGIN = 0.1  # Lead over the held pose that another pose needs to replace it.
_TRANSITION_SECONDS = 1.0  # Time of the movement into a pose, and of the movement out of it.
_MIN_OVERLAP_FRACTION = 0.5


class PoseMatcher:
    """Matches one person's pose against a model's held poses. Each hold is one event.

    Attributes:
        scores: The latest score of each of the model's labels.
        held_candidate: The pose that is being held.
    """

    def __init__(self, templates: PoseTemplates, layout: Layout) -> None:
        self.scores: Float32Array = np.zeros(0, np.float32)
        self.held_candidate: Candidate | None = None
        self._templates = templates
        self._layout = layout
        self._scored_poses: deque[tuple[Float32Array, Float32Array]] = deque()
        self._pending: Candidate | None = None
        self._pending_pose: Float32Array = np.zeros(POSE_SHAPE, np.float32)
        self._last_event: Candidate | None = None
        self._time = -math.inf

    def overlaps_match(self, candidate: Candidate) -> bool:
        """Return whether `candidate` lies mostly within a hold and its transitions."""
        interval = (candidate.start, candidate.end)
        return any(
            compute_overlap(
                (hold.start - _TRANSITION_SECONDS, hold.end + _TRANSITION_SECONDS), interval
            )
            > _MIN_OVERLAP_FRACTION * (candidate.end - candidate.start)
            for hold in (self._last_event, self.held_candidate)
            if hold
        )

    def may_lead_to_hold(self, candidate: Candidate) -> bool:
        """Return whether `candidate` may be the movement into a pose that is not confirmed yet."""
        return self._pending is not None and self._time - candidate.end < _TRANSITION_SECONDS

    def append_frames(self, frames: FrameFeatures) -> None:
        """Compute the poses of the next `frames`, and their scores."""
        poses = compute_poses(frames.features, self._layout, self._templates.use_depth)
        scores = self._templates.compute_label_scores(poses)
        self._scored_poses.extend(zip(poses, scores, strict=True))

    def process_frame(self, time: float, threshold: float) -> list[Candidate]:
        """Advance to the next of the appended frames, at `time`, and return the ended holds.

        `threshold` is the minimum score at which a hold starts.
        """
        self._time = time
        pose, self.scores = self._scored_poses.popleft()
        label_index = int(self.scores.argmax())
        score = self.scores.item(label_index)

        events = []
        if held := self.held_candidate:
            held_score = self.scores.item(held.label_index)
            if held_score >= max(
                _RELEASE_THRESHOLD_FRACTION * threshold, score - _SWITCH_SCORE_MARGIN
            ):
                held.end = time
                held.score = max(held.score, held_score)
                self._pending = None
                return []
            if time - held.end > _RELEASE_SECONDS:
                events = self._end_hold()

        pending = self._pending
        if score < threshold:
            self._pending = None
        elif (
            pending is None
            or pending.label_index != label_index
            or compute_pose_distances(pose, self._pending_pose) > _STILL_RADIUS
        ):
            self._pending = Candidate(label_index, time, time, time)
            self._pending_pose = pose
        elif time - pending.start >= _CONFIRMATION_SECONDS:
            events += self._end_hold()
            self.held_candidate = replace(pending, end=time, score=score)
            self._pending = None
        return events

    def flush_events(self) -> list[Candidate]:
        """End the hold in progress, if any, and return it."""
        self._pending = None
        return self._end_hold()

    def _end_hold(self) -> list[Candidate]:
        if self.held_candidate is None:
            return []
        self._last_event = self.held_candidate
        self.held_candidate = None
        return [self._last_event]
