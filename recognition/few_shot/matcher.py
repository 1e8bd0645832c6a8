"""Detects taught movements in a stream by subsequence dynamic time warping."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from capture.skeleton.frame import Float32Array, Float64Array
from capture.skeleton.layouts import Layout
from capture.skeleton.segment import compute_overlap
from recognition.events import MIN_EVENT_SECONDS, Candidate
from recognition.few_shot.dtw import UNREACHABLE_COST, DtwTemplates, convert_distances_to_scores
from recognition.preprocessing.motion_samples import MotionResampler
from recognition.preprocessing.pipeline import FrameFeatures

_DEBOUNCE_SECONDS = 0.25  # Time without a better match after which a match is reported.
_PARTIAL_TIMEOUT_SECONDS = 0.5  # Time without a sample after which partial matches are ignored.
_RESET_TIMEOUT_SECONDS = 2.5  # Time without a sample after which all alignments are discarded.
_START_PADDING_SECONDS = 0.15  # An action starts this long before its first sample.
_START_PADDING_SECONDS_PER_TOLERANCE = 0.13  # A loose match tends to miss the wind-up.
_END_PADDING_SECONDS = 0.2  # An action ends this long after its last sample.
_SCORE_DECAY_SECONDS = 0.5
_MAX_DECAY_STEP_SECONDS = 1

_ONSET_FRACTION = 0.15  # Fraction of a template that must match before its label can be shown.
_PROVISIONAL_FRACTION = 0.6  # Fraction from which a partial match overrides a trained action.
_LONGER_MATCH_SCORE_FRACTION = 0.8  # A longer match competes at this fraction of the best score.
_LONGER_MATCH_RATIO = 1.6  # Length ratio above which a complete match counts as longer.
_MIN_OVERLAP_FRACTION = 0.5
_REUSABLE_FRACTION = 0.3  # Final fraction of an event in which the next alignment may start.
_HISTORY_LENGTH_RATIO = 3  # Recent samples kept, per sample of the longest template.


class TemplateMatcher:
    """Matches one person's motion against a model's examples.

    A match may start at any motion sample. Of overlapping matches, the best one is reported.
    """

    def __init__(self, templates: DtwTemplates, layout: Layout) -> None:
        self.scores: Float32Array = np.zeros(len(templates.taught_mask), np.float32)
        self._templates = templates
        self._resampler = MotionResampler(layout, templates.use_depth)
        self._costs, self._start_times = self._templates.create_state()
        self._best_match: Candidate | None = None
        self._best_match_length = 0
        self._pending_samples: deque[tuple[float, Float32Array]] = deque()
        self._recent_samples: deque[tuple[float, Float32Array]] = deque(
            maxlen=_HISTORY_LENGTH_RATIO * int(self._templates.lengths.max())
        )
        self._partial_match: Candidate | None = None
        self._onset_match: Candidate | None = None
        self._has_longer_partial_match = False
        self._label_progress: Float64Array = np.zeros(len(self.scores))
        self._time = -math.inf
        self._last_sample_time = -math.inf
        self._last_event_start = -math.inf
        self._last_event_end = -math.inf

    @property
    def provisional_candidate(self) -> Candidate | None:
        """The best unreported match or, while the person moves, the best partial match."""
        partial_match = self._partial_match if self._is_moving else None
        return self._attach_progress(self._best_match or partial_match)

    @property
    def onset_candidate(self) -> Candidate | None:
        """The best partial match of any length, while the person moves."""
        return self._attach_progress(self._onset_match) if self._is_moving else None

    @property
    def _is_moving(self) -> bool:
        return self._time - self._last_sample_time < _PARTIAL_TIMEOUT_SECONDS

    def overlaps_match(self, candidate: Candidate) -> bool:
        """Return whether `candidate` mostly overlaps the last event or the provisional match."""
        intervals = [(self._last_event_start, self._last_event_end)]
        if provisional := self.provisional_candidate:
            intervals.append((provisional.start, provisional.end))
        return any(
            compute_overlap((start, end), (candidate.start, candidate.end))
            > _MIN_OVERLAP_FRACTION * min(end - start, candidate.end - candidate.start)
            for start, end in intervals
        )

    def append_frames(self, frames: FrameFeatures, encodings: Float32Array) -> None:
        """Resample the next `frames`, whose `encodings` have the shape (frames, width)."""
        sample_times, samples = self._resampler.resample_frames(frames, encodings)
        self._pending_samples.extend(zip(sample_times.tolist(), samples, strict=True))

    def process_frame(self, time: float, threshold: float) -> list[Candidate]:
        """Advance to the next of the appended frames.

        Args:
            time: The time of that frame, in seconds.
            threshold: Minimum score of a match.

        Returns:
            The matches that became events.
        """
        elapsed = min(time - self._time, _MAX_DECAY_STEP_SECONDS)
        self.scores = self.scores * math.exp(-elapsed / _SCORE_DECAY_SECONDS)
        self._time = time
        events = []
        while self._pending_samples and self._pending_samples[0][0] <= time:
            sample_time, sample = self._pending_samples.popleft()
            if sample_time - self._last_sample_time > _RESET_TIMEOUT_SECONDS:
                self._costs, self._start_times = self._templates.create_state()
                self._label_progress.fill(0)
            self._last_sample_time = sample_time
            self._recent_samples.append((sample_time, sample))
            self._costs, self._start_times = self._templates.advance_state(
                self._costs, self._start_times, sample, sample_time
            )
            cell_distances = self._templates.compute_cell_distances(self._costs)
            events += self._update_best_match(cell_distances, threshold)
            self._update_partial_match(cell_distances, threshold)
            self._update_progress(cell_distances, threshold)

        is_deferred = self._has_longer_partial_match and self._is_moving
        best = self._best_match
        if best and time - best.end > _DEBOUNCE_SECONDS - _END_PADDING_SECONDS and not is_deferred:
            events += self.flush_events()
        return events

    def flush_events(self) -> list[Candidate]:
        """Report the best match, if any, and discard the alignments that share its samples."""
        event = self._best_match
        if event is None:
            return []
        self._best_match = None
        self._partial_match = None
        self._onset_match = None
        self._label_progress.fill(0)
        event.end = min(event.end, self._time)
        previous_end = self._last_event_end
        if event.start < previous_end and event.end - MIN_EVENT_SECONDS < previous_end:
            return []  # The previous event covers nearly all of this match.
        extra_padding = _START_PADDING_SECONDS_PER_TOLERANCE * self._templates.tolerance
        event.start = max(event.start - extra_padding, previous_end)
        self._last_event_start = event.start
        self._last_event_end = event.end
        is_consumed = self._start_times < event.end - _REUSABLE_FRACTION * (event.end - event.start)
        self._costs = np.where(is_consumed, UNREACHABLE_COST, self._costs)
        return [event]

    def _update_best_match(self, cell_distances: Float64Array, threshold: float) -> list[Candidate]:
        """Update the best complete match. Returns the previous one if a new match follows it."""
        templates = self._templates
        label_distances = templates.compute_label_distances(cell_distances[templates.end_cells])
        scores = convert_distances_to_scores(label_distances)
        self.scores = np.maximum(self.scores, scores, dtype=np.float32)
        top_score = float(scores.max())
        if not top_score >= threshold:
            return []

        end_cells = templates.end_cells[templates.label_indices == scores.argmax()]
        cell = int(end_cells[cell_distances[end_cells].argmin()])
        match = self._create_candidate(cell, top_score)
        match_length = int(templates.prefix_lengths[cell])
        unpadded_start = match.start + _START_PADDING_SECONDS
        events = []
        best = self._best_match
        if (
            best
            and not best.is_covered_by(unpadded_start, match.end)
            and unpadded_start > (best.start + best.end) / 2
        ):
            events = self.flush_events()
            best = None
        is_longer = match_length > _LONGER_MATCH_RATIO * self._best_match_length
        score_fraction = _LONGER_MATCH_SCORE_FRACTION if is_longer else 1
        if best is None or match.score > best.score * score_fraction:
            samples = [sample for time, sample in self._recent_samples if time >= match.start]
            penalties = templates.compute_label_penalties(np.array(samples))
            match.label_index = int((label_distances + penalties).argmin())
            self._best_match = match
            self._best_match_length = match_length
        return events

    def _update_partial_match(self, cell_distances: Float64Array, threshold: float) -> None:
        """Update the best incomplete alignment, and whether one may replace the best match."""
        prefix_lengths = self._templates.prefix_lengths
        progress = self._templates.cell_progress
        scores = np.where(progress < 1, convert_distances_to_scores(cell_distances), 0)
        self._partial_match = self._find_partial_match(scores, _PROVISIONAL_FRACTION, threshold)
        self._onset_match = self._find_partial_match(scores, _ONSET_FRACTION, threshold)
        if best := self._best_match:
            starts_early = self._start_times < (best.start + best.end) / 2
            covers_best = starts_early & (prefix_lengths >= self._best_match_length)
            min_score = max(threshold, _LONGER_MATCH_SCORE_FRACTION * best.score)
            self._has_longer_partial_match = bool(
                np.where(covers_best, scores, 0).max() >= min_score
            )

    def _find_partial_match(
        self, cell_scores: Float64Array, min_progress: float, threshold: float
    ) -> Candidate | None:
        """Return the best alignment that has reached `min_progress`, if it scores `threshold`."""
        scores = np.where(self._templates.cell_progress >= min_progress, cell_scores, 0)
        cell = int(scores.argmax())
        score = scores.item(cell)
        return self._create_candidate(cell, score) if score >= threshold else None

    def _update_progress(self, cell_distances: Float64Array, threshold: float) -> None:
        """Advance each label's progress to its best alignment, or reset it if that is no match."""
        cells = self._templates.find_best_cells(cell_distances)
        is_matching = convert_distances_to_scores(cell_distances[cells]) >= threshold
        if self._best_match:
            is_matching[self._best_match.label_index] = True
        progress = np.maximum(self._label_progress, self._templates.cell_progress[cells])
        self._label_progress = progress * is_matching

    def _attach_progress(self, match: Candidate | None) -> Candidate | None:
        return match and replace(match, progress=self._label_progress.item(match.label_index))

    def _create_candidate(self, cell: int, score: float) -> Candidate:
        """Create a candidate from the alignment that ends in `cell` at the latest sample."""
        templates = self._templates
        return Candidate(
            label_index=int(templates.label_indices[templates.template_indices[cell]]),
            start=self._start_times.item(cell) - _START_PADDING_SECONDS,
            end=self._last_sample_time + _END_PADDING_SECONDS,
            detection_time=self._last_sample_time,
            score=score,
            progress=1.0,
        )
