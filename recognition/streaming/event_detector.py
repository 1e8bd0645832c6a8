"""Converts predictions for overlapping windows to one event per action."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from capture.skeleton.frame import Float32Array, Float64Array
from recognition.events import MIN_EVENT_SECONDS, Candidate
from recognition.networks.predictions import WindowPredictions
from recognition.streaming.repetitions import ExerciseCounters

_MAX_SMOOTHING_STEP_SECONDS = 0.1
_PROVISIONAL_HOLD_FACTOR = 2.5  # A provisional label outlasts its candidate by this many debounces.
_MIN_UNCLAIMED_FRACTION = 0.35
_VOTE_EXPONENT = 3  # The highest-scoring windows dominate the estimate of an interval.
_MIN_VOTE = 1e-30  # At a threshold of 0, every score can be 0.
_MAX_SLOPE_SECONDS = 3.0  # Duration beyond which the finish threshold stops rising.

_Interval = tuple[float, float, float]  # Start, end, and the probability of being finished.


@dataclass(frozen=True)
class DetectorParameters:
    """Parameters of `EventDetector`. The defaults were selected on validation subjects."""

    smoothing_seconds: float = 0.15
    """Time constant of the exponential moving average of the class scores."""
    finish_threshold: float = 0.48
    """Predicted `finished` probability above which an action counts as finished."""
    finish_threshold_slope: float = 0.1
    """Increase of `finish_threshold` per second of action, because long actions contain pauses."""
    stale_fraction: float = 0.4
    """A brief action also finishes when the short windows score below this fraction of the best."""
    short_window_count: int = 3
    """Number of windows, from the shortest, that count as short."""
    stale_delay_seconds: float = 0.15
    """Typical time from an action's end until it becomes stale."""
    unfinished_weight: float = 0.6
    """Factor applied to the score of an unfinished action."""
    full_weight_seconds: float = 1.0
    """Candidate age at which that discount ends, as a continuous action may never look finished."""
    debounce_seconds: float = 0.16
    """Delay after a candidate's end, during which a better candidate can replace it."""
    competitor_fraction: float = 0.8
    """An ongoing, overlapping candidate defers an event if it has this fraction of its score."""
    min_new_fraction: float = 0.7
    """Fraction of a window's predicted interval that must lie after the previous event."""
    max_repeat_overlap: float = 0.5
    """An interval that overlaps more of the previous event cannot repeat that event's label."""
    start_lock_seconds: float = 2.0
    """Candidate age after which its start is no longer updated."""
    finish_lock_seconds: float = 0.6
    """Time after which a finished brief action cannot resume, even if its event is delayed."""
    min_event_seconds: float = MIN_EVENT_SECONDS
    ongoing_debounce_seconds: float = 0.6
    """The debounce delay of an ongoing action, so that a short pause does not split it."""
    ongoing_min_seconds: float = 1.5
    """The duration from which an ongoing action gets that delay."""
    ongoing_evidence_fraction: float = 0.7
    """An ongoing action has ended once its short windows score below this part of the threshold."""
    ongoing_lag_seconds: float = 0.6
    """Typical time from an ongoing action's end until that happens."""
    exercise_wait_seconds: float = 2.0
    """The longest delay of an event that may turn out to be part of a repetition."""
    exercise_competitor_fraction: float = 0.3
    """The fraction of the threshold from which an unfinished repetition delays other events."""


class EventDetector:
    """Detects the events of one person from window predictions.

    Each label whose score reaches the threshold becomes a candidate, whose end advances while the
    network predicts that the action is in progress. After a debounce delay, the best of the
    overlapping candidates becomes an event and suppresses the others in its interval.
    """

    def __init__(
        self,
        class_count: int,
        threshold: float,
        parameters: DetectorParameters | None = None,
        brief_indices: Collection[int] = (),
        exercise_indices: Sequence[int] = (),
    ) -> None:
        """Create a detector.

        Args:
            class_count: The number of labels.
            threshold: The minimum score of an event.
            parameters: Timing and scoring parameters.
            brief_indices: Labels of actions that cannot continue indefinitely. If there are any,
                the other labels are known to be ongoing.
            exercise_indices: Labels that are split into repetitions, in the order of the signals.
        """
        self._ongoing_indices = (
            set(range(class_count)) - set(brief_indices) if brief_indices else set()
        )
        self._exercises = ExerciseCounters(exercise_indices)
        self.scores: Float32Array = np.zeros(class_count, np.float32)
        self.threshold = threshold
        self._parameters = parameters or DetectorParameters()
        self._brief_indices = brief_indices
        self._candidates: dict[int, Candidate] = {}
        self._evidence_times: dict[int, float] = {}
        self._time = -math.inf
        self._last_event_end = -math.inf
        self._last_event: Candidate | None = None

    @property
    def provisional_candidate(self) -> Candidate | None:
        """The best recent candidate, if it reaches the threshold."""
        min_end = self._time - _PROVISIONAL_HOLD_FACTOR * self._parameters.debounce_seconds
        best_candidate = None
        best_score = self.threshold
        for candidate in self._candidates.values():
            score = max(candidate.score, candidate.ongoing_score)
            if candidate.end >= min_end and score >= best_score:
                best_candidate = candidate
                best_score = score
        return best_candidate

    def process_step(
        self,
        time: float,
        predictions: WindowPredictions | None,
        window_times: Float64Array | None,
        signals: Sequence[float] = (),
        skipped_seconds: float = 0.0,
    ) -> list[Candidate]:
        """Advance to the next frame.

        Args:
            time: Frame time in seconds.
            predictions: Predictions for the windows that end at this frame, shortest first, or
                None if the person is at rest.
            window_times: Frame times of those windows, shape (windows, window length).
            signals: The signal of each exercise.
            skipped_seconds: How far the frames that were skipped since the previous step reach.
                The debounce delay is this much shorter, so that skipping does not delay events.

        Returns:
            The candidates that became events, ordered by start.
        """
        elapsed = min(time - self._time, _MAX_SMOOTHING_STEP_SECONDS)
        decay = math.exp(-elapsed / self._parameters.smoothing_seconds)
        self._time = time
        self.scores = self.scores * decay
        if predictions is not None and window_times is not None:
            self._accumulate_predictions(predictions, window_times, 1 - decay)
        repetitions = self._exercises.process_step(
            time, predictions, signals, decay, self.threshold
        )
        events = self._accept_repetitions(repetitions) if repetitions else []
        if self._candidates:
            cutoff_time = time + skipped_seconds - self._parameters.debounce_seconds
            events += self._finalize_candidates(cutoff_time)
        return events

    def flush_events(self) -> list[Candidate]:
        """Finalize all candidates at the end of the stream, including those in progress."""
        for candidate in self._candidates.values():
            if candidate.end >= self._time:
                candidate.score = max(candidate.score, candidate.ongoing_score)
        repetitions = self._exercises.flush_repetitions(self.threshold)
        return self._accept_repetitions(repetitions) + self._finalize_candidates(math.inf)

    def _accept_repetitions(self, repetitions: Iterable[Candidate]) -> list[Candidate]:
        """Keep the repetitions, best first, that earlier events do not mostly cover."""
        events = []
        for repetition in sorted(repetitions, key=lambda item: -item.score):
            start = max(repetition.start, self._last_event_end)
            if repetition.end - start >= _MIN_UNCLAIMED_FRACTION * (
                repetition.end - repetition.start
            ):
                repetition.start = start
                events.append(repetition)
                self._suppress_overlaps(repetition)
        return events

    def _may_become_repetition(self, candidate: Candidate, cutoff_time: float) -> bool:
        """Return whether `candidate` may be half of an exercise, as sitting down is of a squat."""
        parameters = self._parameters
        min_score = parameters.exercise_competitor_fraction * self.threshold
        is_recent = candidate.end > cutoff_time - parameters.exercise_wait_seconds
        return is_recent and self._exercises.has_pending_cycle(candidate.start, min_score)

    def _is_in_short_pause(self, candidate: Candidate, cutoff_time: float) -> bool:
        """Return whether `candidate` is an ongoing action that may still resume."""
        parameters = self._parameters
        extra_seconds = parameters.ongoing_debounce_seconds - parameters.debounce_seconds
        return (
            candidate.label_index in self._ongoing_indices
            and candidate.end - candidate.start >= parameters.ongoing_min_seconds
            and candidate.end > cutoff_time - extra_seconds
        )

    def _score_windows(
        self, predictions: WindowPredictions, window_times: Float64Array
    ) -> tuple[Float32Array, list[_Interval]]:
        """Return each window's scores, which are 0 for what has been reported, and its interval."""
        parameters = self._parameters
        intervals = []
        window_weights = []
        repeated_windows = []
        last_event = self._last_event
        repeat_limit = -math.inf
        if last_event:
            duration = last_event.end - last_event.start
            repeat_limit = last_event.end - parameters.max_repeat_overlap * duration
        last_end = self._last_event_end
        for window, summary in enumerate(predictions.list_summaries()):
            action, finished, start_index, end_index = summary
            start = window_times.item(window, int(start_index))
            end = window_times.item(window, int(end_index))
            effective_end = end if finished > parameters.finish_threshold else self._time
            new_seconds = effective_end - last_end
            min_new_seconds = parameters.min_new_fraction * (effective_end - start)
            is_new = new_seconds > 0 and new_seconds > min_new_seconds
            intervals.append((start if start > last_end else last_end, end, finished))
            window_weights.append(action if is_new else 0.0)
            if is_new and start < repeat_limit:
                repeated_windows.append(window)
        window_scores = predictions.class_scores * np.array(window_weights, np.float32)[:, None]
        if last_event:
            for window in repeated_windows:
                window_scores[window, last_event.label_index] = 0
        return window_scores, intervals

    def _accumulate_predictions(
        self, predictions: WindowPredictions, window_times: Float64Array, weight: float
    ) -> None:
        """Add `predictions` to the moving average with `weight`, and update the candidates."""
        parameters = self._parameters
        window_scores, intervals = self._score_windows(predictions, window_times)
        best_scores = np.maximum.reduce(window_scores)
        self.scores += weight * best_scores

        for label_index in (best_scores >= self.threshold).nonzero()[0].tolist():
            if self.scores.item(label_index) < self.threshold:
                continue
            label_scores = window_scores[:, label_index].tolist()
            start, end, finished = _average_intervals(intervals, label_scores)
            # Long windows still contain an action after other movement has replaced it.
            short_score = max(label_scores[: parameters.short_window_count])
            if label_index in self._ongoing_indices:
                if short_score >= parameters.ongoing_evidence_fraction * self.threshold:
                    self._evidence_times[label_index] = self._time
            elif (
                label_index in self._brief_indices
                and label_index in self._candidates
                and short_score < parameters.stale_fraction * max(label_scores)
            ):
                end = min(end, self._time - parameters.stale_delay_seconds)
                finished = 1.0
            self._update_candidate(label_index, start, end, finished)

    def _update_candidate(
        self, label_index: int, start: float, end: float, finished: float
    ) -> None:
        """Create or update a candidate from its estimated interval and `finished` probability."""
        parameters = self._parameters
        smoothed_score = self.scores.item(label_index)
        candidate = self._candidates.setdefault(
            label_index, Candidate(label_index, start, end, self._time)
        )
        is_locked = self._time - candidate.finish_time > parameters.finish_lock_seconds
        if is_locked and label_index in self._brief_indices:
            return
        age = self._time - candidate.detection_time
        completion = 1.0 if age > parameters.full_weight_seconds else finished
        score = smoothed_score * (
            parameters.unfinished_weight + (1 - parameters.unfinished_weight) * completion
        )
        if label_index in self._ongoing_indices:
            # Short windows lie inside an ongoing action, so later estimates are too late.
            candidate.start = min(candidate.start, start)
        elif score >= candidate.score and age < parameters.start_lock_seconds:
            candidate.start = start
        duration = min(_MAX_SLOPE_SECONDS, candidate.end - candidate.start)
        if finished <= parameters.finish_threshold + parameters.finish_threshold_slope * duration:
            candidate.end = self._time
            candidate.ongoing_score = smoothed_score
            candidate.finish_time = math.inf
        elif candidate.finish_time > self._time or score >= candidate.score:
            candidate.finish_time = min(candidate.finish_time, self._time)
            candidate.end = min(end, candidate.finish_time)
        candidate.score = max(candidate.score, score)

    def _finalize_candidates(self, cutoff_time: float) -> list[Candidate]:
        """Accept or discard the candidates that ended by `cutoff_time`, highest score first."""
        events = []
        for candidate in sorted(self._candidates.values(), key=lambda item: -item.score):
            if candidate.end > cutoff_time or candidate.label_index not in self._candidates:
                continue
            if self._may_become_repetition(candidate, cutoff_time):
                continue
            if self._is_in_short_pause(candidate, cutoff_time) or self._has_ongoing_competitor(
                candidate, cutoff_time
            ):
                continue
            del self._candidates[candidate.label_index]
            if self._exercises.is_counted(candidate) or self._lacks_short_evidence(candidate):
                continue
            is_long_enough = candidate.end - candidate.start >= self._parameters.min_event_seconds
            if is_long_enough and candidate.score >= self.threshold:
                self._trim_ongoing_event(candidate)
                events.append(candidate)
                self._suppress_overlaps(candidate)
        return sorted(events, key=lambda event: event.start)

    def _lacks_short_evidence(self, candidate: Candidate) -> bool:
        """Return whether `candidate` is an ongoing action that only the long windows scored."""
        evidence_time = self._evidence_times.get(candidate.label_index, -math.inf)
        return candidate.label_index in self._ongoing_indices and evidence_time < candidate.start

    def _trim_ongoing_event(self, event: Candidate) -> None:
        """Remove the end of `event` that only the long windows scored."""
        parameters = self._parameters
        evidence_time = self._evidence_times.pop(event.label_index, -math.inf)
        end = evidence_time - parameters.ongoing_lag_seconds
        if evidence_time < self._time and end - event.start >= parameters.ongoing_min_seconds:
            event.end = min(event.end, end)

    def _has_ongoing_competitor(self, candidate: Candidate, cutoff_time: float) -> bool:
        min_score = self._parameters.competitor_fraction * candidate.score
        return any(
            other.end > cutoff_time
            and candidate.is_covered_by(other.start, other.end)
            and max(other.score, other.ongoing_score) >= min_score
            for other in self._candidates.values()
        )

    def _suppress_overlaps(self, event: Candidate) -> None:
        """Drop the candidates that `event` covers, and trim the others to exclude its interval."""
        self._last_event_end = max(self._last_event_end, event.end)
        self._last_event = event
        for label_index, other in list(self._candidates.items()):
            if other.is_covered_by(event.start, event.end):
                del self._candidates[label_index]
            elif other.start + other.end > event.start + event.end:
                other.start = max(other.start, event.end)
            else:
                other.end = min(other.end, event.start)


def _average_intervals(intervals: Sequence[_Interval], scores: Sequence[float]) -> _Interval:
    """Return the mean of the windows' `intervals`, weighted by their `scores`."""
    total = start_sum = end_sum = finished_sum = 0.0
    for (start, end, finished), score in zip(intervals, scores, strict=True):
        vote = score**_VOTE_EXPONENT + _MIN_VOTE
        total += vote
        start_sum += vote * start
        end_sum += vote * end
        finished_sum += vote * finished
    return start_sum / total, end_sum / total, finished_sum / total
