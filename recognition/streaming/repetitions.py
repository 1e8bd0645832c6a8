"""Splits exercises into repetitions.

The network says which exercise is in progress. The rise and return of that exercise's signal
says when one repetition ends, even if the next follows without a pause.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from recognition.events import Candidate
from recognition.networks.predictions import WindowPredictions

# Signal levels, in meters for a body of average size.
_MIN_AMPLITUDE = 0.11
_BASELINE_TOLERANCE = 0.03
_MIN_RELATIVE_AMPLITUDE = 0.4  # Of the previous repetition in the same set.
_MIN_RETURN_FRACTION = 0.55
_FULL_RETURN_FRACTION = 0.9

_MAX_HOLD_SECONDS = 6.0  # A peak that is held longer is a change of posture.
_MIN_CYCLE_SECONDS = 0.35
_ONSET_FRACTION = 0.3  # The movement begins this fraction of a cycle before its signal rises.
_RETURN_TIMEOUT_SECONDS = 0.15  # Without a new minimum, the return is complete.
_MAX_SIGNAL_GAP_SECONDS = 0.7
_SCORE_TIMEOUT_SECONDS = 0.6  # The network may recognize a repetition only after it has ended.
_MAX_SET_GAP_SECONDS = 4.0
_SET_THRESHOLD_FACTOR = 0.5  # Within a set, the next repetition needs less evidence.
_MAX_DURATION_RATIO = 2.0  # A cycle this much longer than the previous one gets no such discount.


@dataclass(slots=True)
class _Cycle:
    """One rise of a signal, and as much of the return as has been seen."""

    start: float
    baseline: float
    peak: float
    peak_time: float
    score: float = 0.0
    """The highest class score since the peak."""
    end: float = math.inf


class RepetitionCounter:
    """Detects the repetitions of one exercise by one person."""

    def __init__(self, label_index: int) -> None:
        self.label_index = label_index
        self.last_end = -math.inf
        """The end of the latest accepted repetition."""
        self._last_amplitude = 0.0
        self._last_duration = 0.0
        self._signal_time = -math.inf
        self._minimum = math.inf
        self._minimum_time = -math.inf
        self._departure_time = -math.inf
        self._rising: _Cycle | None = None
        self._returned: _Cycle | None = None

    @property
    def is_active(self) -> bool:
        """Whether a cycle is in progress or awaits its score."""
        return self._rising is not None or self._returned is not None

    @property
    def score(self) -> float:
        """The class score of the latest cycle so far, or 0 without one."""
        cycle = self._returned or self._rising
        return cycle.score if cycle else 0.0

    def is_in_set(self, time: float) -> bool:
        """Return whether a repetition that starts at `time` continues the previous one's set."""
        return time - self.last_end < _MAX_SET_GAP_SECONDS

    def process_step(
        self, time: float, signal: float, score: float, threshold: float
    ) -> Candidate | None:
        """Advance by one frame, and return a repetition that has just been confirmed.

        Args:
            time: Frame time in seconds.
            signal: The exercise's signal, or NaN if its joints are missing.
            score: The exercise's smoothed class score. It is read only while `is_active`.
            threshold: The score that the first repetition of a set needs.
        """
        if signal == signal:  # Faster than math.isnan.
            self._track_signal(time, signal)
        elif time - self._signal_time > _MAX_SIGNAL_GAP_SECONDS:
            self._rising = None
            self._minimum = math.inf
        if self._rising:
            self._rising.score = max(self._rising.score, score)
        if (cycle := self._returned) is None:
            return None
        cycle.score = max(cycle.score, score)
        if cycle.end > time:
            is_complete = cycle.peak - self._minimum >= _FULL_RETURN_FRACTION * (
                cycle.peak - cycle.baseline
            )
            if not (
                is_complete or self._rising or time - self._minimum_time > _RETURN_TIMEOUT_SECONDS
            ):
                return None
            cycle.end = self._minimum_time
        repetition = self._confirm_cycle(cycle, threshold)
        if repetition or time - cycle.end > _SCORE_TIMEOUT_SECONDS:
            self._returned = None
        return repetition

    def flush_repetition(self, threshold: float) -> Candidate | None:
        """End the stream, and return a repetition whose return was still in progress."""
        cycle = self._returned
        self._rising = None
        self._returned = None
        if cycle is None:
            return None
        cycle.end = min(cycle.end, self._minimum_time)
        return self._confirm_cycle(cycle, threshold)

    def _track_signal(self, time: float, signal: float) -> None:
        self._signal_time = time
        cycle = self._rising
        if cycle is None:
            if signal < self._minimum:
                self._minimum = signal
                self._minimum_time = time
            if signal < self._minimum + _BASELINE_TOLERANCE:
                self._departure_time = time
            elif signal - self._minimum > self._compute_min_amplitude(time):
                start = max(self._departure_time, time - _MAX_HOLD_SECONDS / 2)
                self._rising = _Cycle(start, self._minimum, signal, time)
        elif signal > cycle.peak:
            cycle.peak = signal
            cycle.peak_time = time
            cycle.score = 0.0
        else:
            min_return = max(_MIN_AMPLITUDE, _MIN_RETURN_FRACTION * (cycle.peak - cycle.baseline))
            has_returned = cycle.peak - signal >= min_return
            if has_returned or time - cycle.peak_time > _MAX_HOLD_SECONDS:
                self._returned = cycle if has_returned else None
                self._rising = None
                self._minimum = signal
                self._minimum_time = time
                self._departure_time = time

    def _compute_min_amplitude(self, time: float) -> float:
        if not self.is_in_set(time):
            return _MIN_AMPLITUDE
        return max(_MIN_AMPLITUDE, _MIN_RELATIVE_AMPLITUDE * self._last_amplitude)

    def _confirm_cycle(self, cycle: _Cycle, threshold: float) -> Candidate | None:
        duration = cycle.end - cycle.start
        has_same_tempo = duration < _MAX_DURATION_RATIO * self._last_duration
        is_in_set = has_same_tempo and self.is_in_set(cycle.start)
        min_score = threshold * _SET_THRESHOLD_FACTOR if is_in_set else threshold
        if cycle.score < min_score or duration < _MIN_CYCLE_SECONDS:
            return None
        start = max(cycle.start - _ONSET_FRACTION * duration, self.last_end)
        self.last_end = cycle.end
        self._last_duration = duration
        self._last_amplitude = cycle.peak - cycle.baseline
        return Candidate(self.label_index, start, cycle.end, cycle.end, max(cycle.score, threshold))


class ExerciseCounters:
    """The repetition counters of one person, with a smoothed class score for each.

    Unlike the detector's scores, these are not reset by earlier events.
    """

    def __init__(self, label_indices: Sequence[int]) -> None:
        self._counters = {index: RepetitionCounter(index) for index in label_indices}
        self._scores = dict.fromkeys(label_indices, 0.0)

    def process_step(
        self,
        time: float,
        predictions: WindowPredictions | None,
        signals: Sequence[float],
        decay: float,
        threshold: float,
    ) -> list[Candidate]:
        """Advance by one frame, and return the repetitions that have just been confirmed.

        Args:
            time: Frame time in seconds.
            predictions: Predictions for the windows that end at this frame, if there are any.
            signals: The signal of each exercise.
            decay: The weight of the previous scores in their moving average.
            threshold: The score that the first repetition of a set needs.
        """
        if not self._counters:
            return []
        scores = self._scores
        repetitions = []
        for (index, counter), signal in zip(self._counters.items(), signals, strict=True):
            score = scores[index] * decay
            if predictions is not None and counter.is_active:
                score += (1 - decay) * predictions.compute_best_score(index)
            scores[index] = score
            if repetition := counter.process_step(time, signal, score, threshold):
                repetitions.append(repetition)
        return repetitions

    def flush_repetitions(self, threshold: float) -> list[Candidate]:
        """End the stream, and return the repetitions whose return was still in progress."""
        repetitions = (counter.flush_repetition(threshold) for counter in self._counters.values())
        return list(filter(None, repetitions))

    def is_counted(self, candidate: Candidate) -> bool:
        """Return whether a counter has reported `candidate`, or is about to."""
        counter = self._counters.get(candidate.label_index)
        return counter is not None and (counter.is_active or counter.is_in_set(candidate.start))

    def has_pending_cycle(self, start: float, min_score: float) -> bool:
        """Return whether an unconfirmed cycle has `min_score`, or continues a set at `start`."""
        return any(
            counter.is_active and (counter.is_in_set(start) or counter.score >= min_score)
            for counter in self._counters.values()
        )
