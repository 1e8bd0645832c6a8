"""Fits a model's threshold and score calibration on validation streams."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recognition.calibration import ScoreCalibration, fit_calibration
from recognition.evaluation.events import match_events
from recognition.evaluation.matching import EventCounts, GroundTruth
from recognition.evaluation.streams import replay_events
from recognition.evaluation.track_source import TrackSource
from recognition.model import Model
from recognition.streaming.recognizer import Recognizer
from recognition.training.class_map import EXCLUDED, ActionAttributes
from recognition.training.config import Augmentation, TrainingSettings
from recognition.training.samples import Sample
from recognition.training.synthesis import synthesize_streams
from recognition.training.validation import DataSplit

_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_MIN_F1_TOLERANCE = 0.01
_MAX_SAMPLE_COUNT = 400
_MAX_FRAME_COUNT = 30_000
_MAX_UNCACHED_FRAME_COUNT = 1500  # A network that encodes whole windows is 20 times slower.


class OperatingPointFit(NamedTuple):
    """A threshold and a calibration, and the result on the streams that chose them."""

    threshold: float
    slope: float
    midpoint: float
    event_recall: float
    false_per_minute: float

    def apply_to_model(self, model: Model) -> Model:
        """Return `model` with this threshold and calibration."""
        calibration = ScoreCalibration(self.slope, self.midpoint)
        return replace(model, threshold=self.threshold, calibration=calibration)


def fit_operating_point(
    model: Model, split: DataSplit, settings: TrainingSettings
) -> OperatingPointFit | None:
    """Stream the validation samples through `model`, and choose the threshold with the best F1.

    Args:
        model: A one-person model.
        split: The samples. Validation clips are joined into streams.
        settings: If they have a `threshold`, only the calibration is fitted.

    Returns:
        None if the validation samples contain no action.
    """
    recognizer = Recognizer(model.copy_to_device("cpu"), device="cpu")
    caches_frames = model.network.shape.spec.caches_frames
    max_frame_count = _MAX_FRAME_COUNT if caches_frames else _MAX_UNCACHED_FRAME_COUNT
    thresholds = _THRESHOLDS if settings.threshold is None else (settings.threshold,)
    counts = {threshold: EventCounts() for threshold in thresholds}
    outcomes: dict[float, list[tuple[float, bool]]] = {threshold: [] for threshold in thresholds}
    for stream in _iter_streams(split, max_frame_count):
        truth = _create_ground_truth(stream, model.trained_labels)
        _, traces = recognizer.trace_events(TrackSource(stream.track))
        for threshold, totals in counts.items():
            events = list(replay_events(traces, model, threshold))
            totals.add_recording(events, truth)
            matches = match_events(events, truth.actions)
            outcomes[threshold] += [(event.score, i in matches) for i, event in enumerate(events)]

    threshold = select_threshold(counts, settings.preferred_threshold)
    best = counts[threshold]
    if best.recall is None:
        return None
    calibration = fit_calibration(
        [score for score, _ in outcomes[threshold]],
        [is_correct for _, is_correct in outcomes[threshold]],
    )
    return OperatingPointFit(
        threshold, calibration.slope, calibration.midpoint, best.recall, best.false_per_minute
    )


def select_threshold(counts: Mapping[float, EventCounts], preferred: float) -> float:
    """Return the threshold nearest `preferred` whose F1 is within a standard error of the best.

    With few validation actions, the best F1 is mostly chance, and often at an extreme threshold.
    """
    best = max(counts.values(), key=lambda totals: totals.f1)
    # Agresti and Coull's adjustment keeps the error of a small, perfect sample above 0.
    count = best.expected.total() + 4
    adjusted_f1 = (best.f1 * best.expected.total() + 2) / count
    standard_error = math.sqrt(adjusted_f1 * (1 - adjusted_f1) / count)
    min_f1 = best.f1 - max(_MIN_F1_TOLERANCE, standard_error)
    return min(
        (threshold for threshold, totals in counts.items() if totals.f1 >= min_f1),
        key=lambda threshold: abs(threshold - preferred),
    )


def _iter_streams(split: DataSplit, max_frame_count: int) -> Iterator[Sample]:
    """Yield validation streams in a fixed random order, up to `max_frame_count` frames."""
    rng = np.random.default_rng(0)
    indices = rng.permutation(np.flatnonzero(split.validation_mask))[:_MAX_SAMPLE_COUNT]
    selected = [split.samples[index] for index in indices]
    clips = [sample for sample in selected if sample.is_clip]
    streams = [sample for sample in selected if not sample.is_clip]
    streams += synthesize_streams(clips, Augmentation(speed=1), ActionAttributes(), rng)
    frame_count = 0
    for index in rng.permutation(len(streams)):
        track = streams[index].track.select_frames(slice(max_frame_count))
        labels = tuple(segment for segment in track.labels if segment.start < track.times[-1])
        yield replace(streams[index], track=replace(track, labels=labels))
        frame_count += len(track.times)
        if frame_count >= max_frame_count:
            return


def _create_ground_truth(stream: Sample, labels: Sequence[str]) -> GroundTruth:
    segments = [replace(segment, person=None) for segment in stream.track.labels]
    actions = [segment for segment in segments if segment.label in labels]
    return GroundTruth(
        seconds=float(np.ptp(stream.track.times)),
        actions=actions,
        targets=actions,
        undecided=[segment for segment in segments if segment.label == EXCLUDED],
        unlabeled_action="walk" if stream.has_unlabeled_walking else None,
    )
