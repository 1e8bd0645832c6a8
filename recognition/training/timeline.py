"""The preprocessed frames and the segments of all training streams, on one timeline."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capture.files import DiskBackedArray
from capture.skeleton.frame import Float32Array, Float64Array
from capture.skeleton.segment import Segment
from recognition.preprocessing.settings import Preprocessing
from recognition.preprocessing.windows import WINDOW_SECONDS, IndexArray
from recognition.training.class_map import BACKGROUND, EXCLUDED, ActionAttributes
from recognition.training.samples import Sample

BACKGROUND_INDEX = -1
EXCLUDED_INDEX = -2

_STREAM_GAP_SECONDS = 100.0  # Long enough that no window spans two streams.
_MAX_FRAME_INTERVAL_SECONDS = 0.3
_STILL_FRAME_WEIGHT = 0.15  # A frame that is not a key frame adds this fraction of active time.
_ONGOING_SUFFICIENT_SECONDS = 1.5  # This much of an ongoing action identifies it.
_MAX_RUN_GAP_SECONDS = 0.1


class Timeline:
    """Streams in sequence, preprocessed as in online inference. A row is the index of a frame.

    Attributes:
        features: Shape (frames, joints, channels). Memory-mapped if large.
        times: Seconds, shape (frames,).
        key_rows: The rows of all key frames.
        training_key_rows: The rows of the key frames outside the validation streams.
        stream_starts: The time of each stream's first frame.
        has_unlabeled_walking: One flag per stream.
        segments: The segments of all streams.
    """

    def __init__(
        self,
        samples: Iterable[tuple[Sample, bool]],
        labels: Sequence[str],
        preprocessing: Preprocessing,
        attributes: ActionAttributes,
    ) -> None:
        """Preprocess `samples`, which are (sample, is_validation) pairs."""
        label_indices = {BACKGROUND: BACKGROUND_INDEX, EXCLUDED: EXCLUDED_INDEX}
        label_indices |= {label: index for index, label in enumerate(labels)}
        features = DiskBackedArray(np.float32)
        times = DiskBackedArray(np.float64)
        active_times = DiskBackedArray(np.float64)
        key_rows = DiskBackedArray(np.intp)
        training_key_rows = DiskBackedArray(np.intp)
        segment_table = DiskBackedArray(np.float64)
        stream_table = DiskBackedArray(np.float64)
        next_start_time = _STREAM_GAP_SECONDS
        total_active_time = 0.0
        origin_indices: dict[str | None, int] = {}
        for sample, is_validation in samples:
            frames = sample.track.compute_features(preprocessing)
            time_offset = next_start_time - frames.times[0]
            stream_times = frames.times + time_offset
            times.append_rows(stream_times)
            stream_table.append_rows([[stream_times[0], sample.has_unlabeled_walking]])
            origin = None if sample.is_clip else sample.dataset
            origin_index = origin_indices.setdefault(origin, len(origin_indices))
            runs = _find_runs(sample.track.labels, attributes)
            for segment, (run_start, run_end) in zip(sample.track.labels, runs, strict=True):
                is_ongoing = segment.label in attributes.ongoing
                row = [
                    segment.start + time_offset,
                    segment.end + time_offset,
                    run_start + time_offset,
                    run_end + time_offset,
                    _ONGOING_SUFFICIENT_SECONDS if is_ongoing else WINDOW_SECONDS[-1],
                    stream_times[0],
                    stream_times[-1],
                    origin_index,
                    label_indices[segment.label],
                    is_validation,
                ]
                segment_table.append_rows([row])
            first_row = features.append_rows(frames.features).start
            stream_key_rows = np.flatnonzero(frames.is_key_frame) + first_row
            key_rows.append_rows(stream_key_rows)
            if not is_validation:
                training_key_rows.append_rows(stream_key_rows)
            active_intervals = _compute_active_intervals(stream_times, frames.is_key_frame)
            active_times.append_rows(total_active_time + active_intervals.cumsum())
            total_active_time += active_intervals.sum()
            next_start_time = stream_times[-1] + _STREAM_GAP_SECONDS

        self.features: Float32Array = features.get_array()
        self.times = times.get_array()
        self._active_times = active_times.get_array()
        self.key_rows = key_rows.get_array()
        self.training_key_rows = training_key_rows.get_array()
        self.stream_starts, self.has_unlabeled_walking = stream_table.get_array().T.copy()
        self.segments = SegmentTable.from_rows(segment_table.get_array())

    def find_stream_indices(self, rows: IndexArray) -> IndexArray:
        """Return the index of the stream that contains each of `rows`."""
        return np.asarray(self.stream_starts.searchsorted(self.times[rows], "right") - 1)

    def measure_active_time(self, start: Float64Array, end: Float64Array) -> Float64Array:
        """Return the active seconds in each interval, or 0 where `end` precedes `start`."""
        active_at_start = np.interp(start, self.times, self._active_times)
        active_at_end = np.interp(end, self.times, self._active_times)
        return np.asarray(active_at_end - active_at_start).clip(0)


class SegmentTable(NamedTuple):
    """One array per attribute of all segments, sorted by start time on the shared timeline."""

    start: Float64Array
    end: Float64Array
    run_start: Float64Array
    """The start of the set of back-to-back repetitions to which the segment belongs."""
    run_end: Float64Array
    sufficient_seconds: Float64Array
    """The duration of the segment that a window must contain."""
    stream_start: Float64Array
    stream_end: Float64Array
    origin: IndexArray
    """One index per dataset of continuous recordings, and one for all synthesized streams."""
    label: IndexArray
    is_validation: NDArray[np.bool_]

    @classmethod
    def from_rows(cls, rows: Float64Array) -> "SegmentTable":
        """Convert an array with one row per segment and one column per field."""
        columns = rows[rows[:, 0].argsort(kind="stable")].T.copy()
        table = cls(*columns)
        return table._replace(
            origin=table.origin.astype(np.intp),
            label=table.label.astype(np.intp),
            is_validation=table.is_validation > 0,
        )


def _find_runs(segments: Sequence[Segment], attributes: ActionAttributes) -> list[list[float]]:
    """Return [start, end] of each segment, extended over adjoining repetitions of an exercise."""
    runs: list[list[float]] = []
    for index, segment in enumerate(segments):
        previous = segments[index - 1]
        if (
            index > 0
            and segment.label == previous.label
            and segment.label in attributes.repetitions
            and abs(segment.start - previous.end) < _MAX_RUN_GAP_SECONDS
        ):
            runs[-1][1] = segment.end
            runs.append(runs[-1])  # The members of a run share one list.
        else:
            runs.append([segment.start, segment.end])
    return runs


def _compute_active_intervals(times: Float64Array, is_key_frame: NDArray[np.bool_]) -> Float64Array:
    """Return the active seconds of each frame: its interval, discounted if it is not a key frame.

    Overlap is measured in active time because windows consist mostly of key frames.
    """
    intervals = np.diff(times, prepend=0).clip(0, _MAX_FRAME_INTERVAL_SECONDS)
    return np.asarray(intervals * np.where(is_key_frame, 1, _STILL_FRAME_WEIGHT))
