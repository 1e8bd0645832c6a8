"""Assigns one person's frames to rows of the frame cache, and selects the rows of each window."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from recognition.preprocessing.windows import WINDOW_SECONDS, sample_indices
from recognition.streaming.schedule import LONG_WINDOWS, Evaluation

ROWS_PER_PERSON = 1200
"""Size of each person's ring buffer in the frame cache; fits the longest window at 200 fps."""
MAX_BATCH_SIZE = 256
"""Maximum number of frames of one person that may be cached before their windows are read."""

_WINDOW_DURATIONS: list[float] = WINDOW_SECONDS.tolist()
_INFERENCE_TIMEOUT_SECONDS = 0.8  # Time after the last key frame at which inference stops.
_TIME_DECIMALS = 6


class FrameStep(NamedTuple):
    """One evaluated frame of one person, with its position in the frame cache."""

    time: float
    energy: float
    is_key_frame: bool
    idle_seconds: float
    """Time since the previous key frame."""
    row: int
    evaluation: Evaluation
    windows: list[tuple[int, ...]]
    """Cache rows of the distinct windows that end at this frame. Empty at rest."""
    window_indices: list[int]
    """For each of `WINDOW_SECONDS`, its index in `windows`.

    Windows that extend back into a period of rest have the same frames, and are predicted once.
    """
    skips_long_windows: bool
    """If set, the indices of `LONG_WINDOWS` are placeholders, and their last results apply."""


class KeyFrameBuffer:
    """Assigns cache rows to one person's frames, and builds windows from the recent key frames.

    Uses lists, because at this size the overhead of a NumPy call exceeds the work.

    Args:
        slot_index: Selects this person's block of `ROWS_PER_PERSON` cache rows.
        window_length: The number of frames in a window.
        long_window_interval: The shortest time in seconds between two steps with `LONG_WINDOWS`.
    """

    def __init__(self, slot_index: int, window_length: int, long_window_interval: float) -> None:
        self.slot_index = slot_index
        self._window_length = window_length
        self._long_window_interval = long_window_interval
        self._long_window_time = -math.inf
        self._frame_count = 0
        self._key_times: list[float] = []
        self._key_rows: list[int] = []

    def append_frame(
        self, time: float, energy: float, is_key_frame: bool, evaluation: Evaluation
    ) -> FrameStep:
        """Assign a cache row to the next frame, and build the windows that end at it."""
        # Without rounding, batched and single-frame times could fall on opposite sides of a limit.
        time = round(time, _TIME_DECIMALS)
        key_times = self._key_times
        key_rows = self._key_rows
        first_row = self.slot_index * ROWS_PER_PERSON
        row = first_row + self._frame_count % ROWS_PER_PERSON
        # The current batch may overwrite this row before the windows are read.
        expiring_row = first_row + (self._frame_count + MAX_BATCH_SIZE) % ROWS_PER_PERSON
        self._frame_count += 1
        min_time = time - _WINDOW_DURATIONS[-1]
        while key_times and (key_times[0] < min_time or key_rows[0] == expiring_row):
            del key_times[0], key_rows[0]

        idle_seconds = time - key_times[-1] if key_times else math.inf
        skips_long_windows = time - self._long_window_time < self._long_window_interval
        windows: list[tuple[int, ...]] = []
        window_indices: list[int] = []
        if idle_seconds <= _INFERENCE_TIMEOUT_SECONDS:
            windows, window_indices = self._select_windows(time, row, skips_long_windows)
        if is_key_frame:
            key_times.append(time)
            key_rows.append(row)
        return FrameStep(
            time,
            energy,
            is_key_frame,
            idle_seconds,
            row,
            evaluation,
            windows,
            window_indices,
            skips_long_windows,
        )

    def _select_windows(
        self, time: float, row: int, skips_long_windows: bool
    ) -> tuple[list[tuple[int, ...]], list[int]]:
        """Return `FrameStep.windows` and `FrameStep.window_indices` for the frame in `row`."""
        if skips_long_windows:
            durations = _WINDOW_DURATIONS[: LONG_WINDOWS.start]
        else:
            durations = _WINDOW_DURATIONS
            self._long_window_time = time
        available_rows = [*self._key_rows, row]
        windows = []
        window_indices = [0] * len(_WINDOW_DURATIONS)
        previous_count = -1
        for index, duration in enumerate(durations):
            key_count = len(self._key_rows) - bisect_left(self._key_times, time - duration)
            if key_count != previous_count:
                windows.append(_get_window_selector(key_count, self._window_length)(available_rows))
                previous_count = key_count
            window_indices[index] = len(windows) - 1
        return windows, window_indices


@cache
def _get_window_selector(
    key_count: int, window_length: int
) -> Callable[[list[int]], tuple[int, ...]]:
    """Return a function that samples `window_length` of a list's last `key_count` + 1 items."""
    indices = sample_indices(np.array([0]), np.array([key_count]), window_length)[0]
    return itemgetter(*(indices - key_count - 1).tolist())
