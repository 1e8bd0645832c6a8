"""Random training windows, drawn from a timeline."""

import numpy as np
from numpy.typing import NDArray

from capture.skeleton.frame import Float64Array
from recognition.preprocessing.windows import WINDOW_SECONDS, IndexArray, select_window_rows
from recognition.training.timeline import BACKGROUND_INDEX, EXCLUDED_INDEX, Timeline
from recognition.training.window_targets import WindowBatch, create_window_batch

_EPSILON = 1e-6

# Sampling weights of segments.
_BACKGROUND_WEIGHT = 2.0  # The background label covers many kinds of movement.
_MAX_CLASS_WEIGHT_RATIO = 2.5  # Relative to the median action.
_OVERSAMPLING_FACTOR = 2  # Compensates for windows that overlap an excluded segment.

# Window intervals. `whole_fraction` of the windows span a whole segment, `_NEAR_FRACTION` end
# during or shortly after one, and the rest end at any key frame.
_NEAR_FRACTION = 0.47
_MAX_MARGIN_SECONDS = 0.4
_RELATIVE_MARGIN_RANGE = (-0.1, 0.03)  # In segment durations.
_INSIDE_FRACTION = 0.4  # Of the near windows, those that end during the segment.
_INSIDE_PROGRESS_RANGE = (0.1, 1)
_MEAN_DELAY_SECONDS = 0.7  # From the end of the segment to the end of the other near windows.
_FRAME_JITTER_RANGE = (-0.5, 0.5)


class WindowSampler:
    """Draws windows from `timeline`, of which `whole_fraction` span one complete segment."""

    def __init__(self, timeline: Timeline, whole_fraction: float) -> None:
        self.timeline = timeline
        self._whole_fraction = whole_fraction

    def draw_windows(
        self,
        count: int,
        length: int,
        include_validation: bool,
        rng: np.random.Generator,
        hard_rows: IndexArray | None = None,
    ) -> WindowBatch:
        """Draw random windows. Rare actions are oversampled.

        Args:
            count: Number of windows.
            length: Frames per window.
            include_validation: Whether to draw from the validation streams too.
            rng: Source of all random choices.
            hard_rows: The last rows of some of the windows, at most `count`.
        """
        weights = self._compute_segment_weights(include_validation)
        segment_indices = rng.choice(
            len(weights), _OVERSAMPLING_FACTOR * count, p=weights / weights.sum()
        )
        first_rows, last_rows = self._draw_row_ranges(segment_indices, include_validation, rng)
        if hard_rows is not None:
            indices = rng.choice(count, len(hard_rows), replace=False)
            first_rows[indices] = self._find_first_rows(
                hard_rows, self._draw_starts(hard_rows, rng)
            )
            last_rows[indices] = hard_rows
        times = self.timeline.times
        is_valid = ~self._overlaps_excluded(times[first_rows], times[last_rows])
        valid_indices = np.flatnonzero(is_valid) if is_valid.any() else np.arange(count)
        selected = np.resize(valid_indices, count)
        jitter = rng.uniform(*_FRAME_JITTER_RANGE, (count, length))
        rows = select_window_rows(
            self.timeline.key_rows, first_rows[selected], last_rows[selected], length, jitter
        )
        return create_window_batch(self.timeline, rows)

    def _compute_segment_weights(self, include_validation: bool) -> Float64Array:
        """Return the sampling weight of each segment.

        A class gets a total weight of the square root of its size, up to a limit. Within a class,
        each origin gets a share in proportion to the square root of its size.
        """
        segments = self.timeline.segments
        is_usable = segments.label != EXCLUDED_INDEX
        if not include_validation:
            is_usable &= ~segments.is_validation
        bins = segments.label - EXCLUDED_INDEX
        cells = bins * (segments.origin.max() + 1) + segments.origin
        weights = is_usable / np.sqrt(np.bincount(cells, is_usable)[cells].clip(1))
        class_weights = np.sqrt(np.bincount(bins, is_usable))
        action_weights = class_weights[-EXCLUDED_INDEX:]
        if action_weights.any():
            typical_weight = np.median(action_weights[action_weights > 0])
            action_weights[:] = action_weights.clip(max=_MAX_CLASS_WEIGHT_RATIO * typical_weight)
        class_weights[BACKGROUND_INDEX - EXCLUDED_INDEX] *= _BACKGROUND_WEIGHT
        return np.asarray(weights * (class_weights / (np.bincount(bins, weights) + _EPSILON))[bins])

    def _draw_row_ranges(
        self, segment_indices: IndexArray, include_validation: bool, rng: np.random.Generator
    ) -> tuple[IndexArray, IndexArray]:
        """Return the first and the last row of a random window for each segment."""
        count = len(segment_indices)
        type_draw = rng.random(count)
        is_whole = type_draw < self._whole_fraction
        is_uniform_sample = type_draw > self._whole_fraction + _NEAR_FRACTION
        segments = self.timeline.segments
        start = segments.start[segment_indices]
        end = segments.end[segment_indices]
        duration = end - start

        # A clip that is labeled as a whole often has a margin before and after its action.
        margins = _MAX_MARGIN_SECONDS * rng.random((2, count)) ** 2
        margins += duration * rng.uniform(*_RELATIVE_MARGIN_RANGE, (2, count))
        inside_time = start + duration * rng.uniform(*_INSIDE_PROGRESS_RANGE, count)
        is_inside = rng.random(count) < _INSIDE_FRACTION
        delayed_time = end + rng.exponential(_MEAN_DELAY_SECONDS, count)
        near_time = np.where(is_inside, inside_time, delayed_time)
        window_end = np.where(is_whole, end + margins[1], near_time).clip(
            segments.stream_start[segment_indices], segments.stream_end[segment_indices]
        )
        last_rows = self.timeline.times.searchsorted(window_end - _EPSILON)
        key_rows = self.timeline.key_rows if include_validation else self.timeline.training_key_rows
        if len(key_rows):
            last_rows = np.where(is_uniform_sample, rng.choice(key_rows, count), last_rows)

        window_start = np.where(is_whole, start - margins[0], self._draw_starts(last_rows, rng))
        return self._find_first_rows(last_rows, window_start), last_rows

    def _draw_starts(self, last_rows: IndexArray, rng: np.random.Generator) -> Float64Array:
        """Return start times for log-uniform durations within the range of inference windows."""
        duration_ratio = WINDOW_SECONDS[-1] / WINDOW_SECONDS[0]
        durations = WINDOW_SECONDS[0] * duration_ratio ** rng.random(len(last_rows))
        return np.asarray(self.timeline.times[last_rows] - durations)

    def _find_first_rows(self, last_rows: IndexArray, start_times: Float64Array) -> IndexArray:
        """Return the first row at or after each start time, within the stream of its last row."""
        timeline = self.timeline
        stream_start = timeline.stream_starts[timeline.find_stream_indices(last_rows)] - _EPSILON
        first_rows = timeline.times.searchsorted(np.maximum(start_times, stream_start))
        return np.asarray(np.minimum(first_rows, last_rows))

    def _overlaps_excluded(self, start: Float64Array, end: Float64Array) -> NDArray[np.bool_]:
        """Return whether each interval overlaps an excluded segment."""
        is_excluded = self.timeline.segments.label == EXCLUDED_INDEX
        started_count = self.timeline.segments.start[is_excluded].searchsorted(end)
        ended_count = np.sort(self.timeline.segments.end[is_excluded]).searchsorted(start)
        return np.asarray(started_count > ended_count)
