"""Combines the matchers of taught movements and poses, and gives them precedence."""

from collections.abc import Sequence

import numpy as np

from capture.skeleton.frame import Float32Array
from recognition.events import Candidate
from recognition.few_shot.dtw import get_templates
from recognition.few_shot.matcher import TemplateMatcher
from recognition.few_shot.pose_matcher import PoseMatcher
from recognition.few_shot.pose_templates import get_pose_templates
from recognition.model import Model
from recognition.preprocessing.pipeline import FrameFeatures


class TaughtDetector:
    """Detects one person's taught actions, and suppresses the trained ones that they explain."""

    def __init__(self, model: Model, has_depth: bool) -> None:
        templates = get_templates(model, has_depth)
        pose_templates = get_pose_templates(model, has_depth)
        self._movements = TemplateMatcher(templates, model.layout) if templates else None
        self._poses = PoseMatcher(pose_templates, model.layout) if pose_templates else None
        self._matchers = [matcher for matcher in (self._movements, self._poses) if matcher]
        self._deferred_trained: list[Candidate] = []

    @property
    def provisional_candidate(self) -> Candidate | None:
        """The pose that is held, or else the movement that mostly or fully matches."""
        if self._poses and self._poses.held_candidate:
            return self._poses.held_candidate
        return self._movements.provisional_candidate if self._movements else None

    @property
    def onset_candidate(self) -> Candidate | None:
        """The movement whose beginning matches. It is weaker evidence than any other candidate."""
        return self._movements.onset_candidate if self._movements else None

    def merge_scores(self, trained_scores: Float32Array) -> Float32Array:
        """Return the score of each of the model's labels, which start with the trained ones."""
        scores = np.maximum(self._matchers[0].scores, self._matchers[-1].scores)
        class_count = len(trained_scores)
        scores[:class_count] = np.maximum(scores[:class_count], trained_scores)
        return scores

    def overlaps_match(self, trained: Candidate) -> bool:
        """Return whether a taught action explains the `trained` candidate."""
        return any(matcher.overlaps_match(trained) for matcher in self._matchers)

    def append_frames(self, frames: FrameFeatures, encodings: Float32Array) -> None:
        """Prepare the next `frames` together. Call `process_frame` once for each of them."""
        if self._movements:
            self._movements.append_frames(frames, encodings)
        if self._poses:
            self._poses.append_frames(frames)

    def process_frame(self, time: float, threshold: float) -> list[Candidate]:
        """Advance by one frame, and return the new events. See `TemplateMatcher.process_frame`."""
        return [event for item in self._matchers for event in item.process_frame(time, threshold)]

    def flush_events(self) -> list[Candidate]:
        """End the actions in progress, and return them."""
        return [event for matcher in self._matchers for event in matcher.flush_events()]

    def filter_trained_events(self, trained: Sequence[Candidate]) -> list[Candidate]:
        """Return the `trained` events that no taught action explains. Call it after each frame.

        An event that may be the movement into a pose is returned later, unless the pose is held.
        """
        events = [
            event for event in (*self._deferred_trained, *trained) if not self.overlaps_match(event)
        ]
        poses = self._poses
        self._deferred_trained = [item for item in events if poses and poses.may_lead_to_hold(item)]
        return [event for event in events if event not in self._deferred_trained]
