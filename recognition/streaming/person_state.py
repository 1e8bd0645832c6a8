"""Per-person state of the streaming recognizer."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.skeleton.frame import Float32Array, Float64Array
from recognition.calibration import DEFAULT_CALIBRATION
from recognition.events import Candidate, Event, Reading
from recognition.few_shot.detector import TaughtDetector
from recognition.model import Model
from recognition.networks.predictions import WindowPredictions
from recognition.posture.classifier import PostureEvidence
from recognition.posture.tracker import PostureTracker
from recognition.preprocessing.pipeline import FrameFeatures, PreprocessorState
from recognition.streaming.key_frame_buffer import FrameStep, KeyFrameBuffer
from recognition.streaming.schedule import LONG_WINDOWS
from recognition.streaming.traces import DetectorInput, DetectorTrace, create_detector

_STILL_TIMEOUT_SECONDS = 0.4  # Time after the last key frame at which the state becomes "still".
_DONE_STATE_SECONDS = 1.5  # Time after an event's end for which the state remains "done".


class EncodedBatch(NamedTuple):
    """Network inputs and outputs for a batch of steps. Every field is indexed by step."""

    steps: list[FrameStep]
    features: FrameFeatures
    encodings: Float32Array
    """Shape (steps, width)."""
    graphs: Float32Array
    """Shape (steps, layers, joints, joints)."""
    window_results: list[tuple[WindowPredictions, Float64Array] | tuple[None, None]]
    """Predictions and frame times of the step's windows, or (None, None) if it has no windows."""
    signals: Sequence[Sequence[float]]
    """The signal of each of the model's exercises."""
    posture_evidence: list[PostureEvidence]


class DetectionCriteria(NamedTuple):
    """`Spotting` settings, resolved for one model."""

    trained_threshold: float
    taught_threshold: float
    active_mask: NDArray[np.bool_]
    """True for each of the model's labels that is reported."""


class PersonState:
    """Combines one person's detections of trained and taught actions.

    If both kinds match the same movement, the taught action takes precedence.
    """

    reading: Reading
    """The result of the latest `process_step`."""

    def __init__(
        self, person_id: int, model: Model, key_frames: KeyFrameBuffer, has_depth: bool
    ) -> None:
        self.preprocessor = PreprocessorState()
        self.key_frames = key_frames
        self.last_frame_time = -math.inf
        self.detector = create_detector(model, model.threshold)
        self.trace: DetectorTrace | None = None
        """If set, the detector's inputs are appended to it."""
        self._calibration = model.calibration
        self._taught = TaughtDetector(model, has_depth) if model.examples else None
        self._posture_tracker = PostureTracker()
        self._person_id = person_id
        self._labels = model.labels
        self._last_event: Event | None = None
        self._last_event_progress: float | None = None
        self._long_window_results: tuple[Float32Array, Float64Array]

    def prepare_steps(self, batch: EncodedBatch, step_indices: Collection[int]) -> None:
        """Do the work that is faster on all of this person's steps at once, before the first."""
        if self._taught and step_indices:
            rows = slice(min(step_indices), max(step_indices) + 1)
            features = FrameFeatures._make(array[rows] for array in batch.features)
            self._taught.append_frames(features, batch.encodings[rows])

    def process_step(
        self, batch: EncodedBatch, step_index: int, criteria: DetectionCriteria
    ) -> list[Event]:
        """Update `reading` with an evaluated step of `batch`, and return the finalized events."""
        events = self._detect_events(batch, step_index, criteria)
        self.reading = self._create_reading(batch, step_index, criteria.active_mask)
        return events

    def flush_events(self, active_mask: NDArray[np.bool_]) -> list[Event]:
        """Finalize the actions in progress, when the person leaves or the stream ends."""
        trained = self.detector.flush_events()
        taught = []
        if self._taught:
            taught = self._taught.flush_events()
            trained = self._taught.filter_trained_events(trained)
        return self._create_events(trained, taught, active_mask)

    def _detect_events(
        self, batch: EncodedBatch, step_index: int, criteria: DetectionCriteria
    ) -> list[Event]:
        step = batch.steps[step_index]
        taught = []
        if self._taught:
            taught = self._taught.process_frame(step.time, criteria.taught_threshold)
        self.detector.threshold = criteria.trained_threshold
        predictions, window_times = batch.window_results[step_index]
        if predictions is not None and window_times is not None:
            self._share_long_windows(step, predictions.packed, window_times)
        inputs = DetectorInput(
            step.time,
            predictions,
            window_times,
            batch.signals[step_index],
            step.evaluation.skipped_seconds,
        )
        trained = self.detector.process_step(*inputs)
        if self.trace:
            self.trace.inputs.append(inputs)
        if self._taught:
            trained = self._taught.filter_trained_events(trained)
        if not trained and not taught:
            return []
        return self._create_events(trained, taught, criteria.active_mask)

    def _share_long_windows(
        self, step: FrameStep, packed: Float32Array, window_times: Float64Array
    ) -> None:
        """Store the results of the long windows, or restore them if `step` skipped those."""
        if step.skips_long_windows:
            packed[LONG_WINDOWS], window_times[LONG_WINDOWS] = self._long_window_results
        else:
            self._long_window_results = (packed[LONG_WINDOWS], window_times[LONG_WINDOWS])

    def _create_reading(
        self, batch: EncodedBatch, step_index: int, active_mask: NDArray[np.bool_]
    ) -> Reading:
        """Update the posture and return the reading for a step that `_detect_events` processed."""
        step = batch.steps[step_index]
        graphs = batch.graphs[step_index]
        evidence = batch.posture_evidence[step_index]
        posture = self._posture_tracker.update_posture(step.time, evidence)
        scores = self.detector.scores
        candidate = self.detector.provisional_candidate
        calibration = self._calibration
        event = self._last_event
        if event and step.time - event.end >= _DONE_STATE_SECONDS:
            event = None
        if self._taught:
            scores = self._taught.merge_scores(scores)
            if candidate and self._taught.overlaps_match(candidate):
                candidate = None
            taught_candidate = self._taught.provisional_candidate
            onset = None if candidate else self._taught.onset_candidate
            # The return to rest after an event often resembles the onset of another movement.
            if onset and (event is None or event.label == self._labels[onset.label_index]):
                taught_candidate = taught_candidate or onset
            if taught_candidate:
                candidate = taught_candidate
                calibration = DEFAULT_CALIBRATION

        common_fields = (scores * active_mask, graphs, step.energy, step.is_key_frame, posture)
        if candidate is not None and active_mask[candidate.label_index]:
            label = self._labels[candidate.label_index]
            score = calibration.compute_probability(max(candidate.score, candidate.ongoing_score))
            progress = candidate.progress
            return Reading(self._person_id, "acting", label, score, *common_fields, progress)
        if event:
            progress = self._last_event_progress
            return Reading(
                self._person_id, "done", event.label, event.score, *common_fields, progress
            )
        if step.idle_seconds > _STILL_TIMEOUT_SECONDS:
            return Reading(self._person_id, "still", None, 0.0, *common_fields)
        return Reading(self._person_id, "unknown", None, 0.0, *common_fields)

    def _create_events(
        self,
        trained: Sequence[Candidate],
        taught: Sequence[Candidate],
        active_mask: NDArray[np.bool_],
    ) -> list[Event]:
        # Inactive labels are filtered only after detection. Otherwise their movements would be
        # misclassified as active labels.
        events = []
        for candidates, calibration in (
            (trained, self._calibration),
            (taught, DEFAULT_CALIBRATION),
        ):
            for candidate in candidates:
                if active_mask[candidate.label_index]:
                    label = self._labels[candidate.label_index]
                    score = calibration.compute_probability(candidate.score)
                    event = Event(self._person_id, label, candidate.start, candidate.end, score)
                    events.append(event)
                    self._last_event = event
                    self._last_event_progress = candidate.progress
        return events
