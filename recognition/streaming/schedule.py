"""Selects the frames on which the network and the detector run.

Scores are smoothed over 0.15 s, so at 30 fps it suffices to evaluate every second frame. The frames
between still enter the mean filter. A long window changes slowly, and is predicted less often.
"""

import math
from typing import NamedTuple

MIN_INTERVAL_SECONDS = 0.038
"""The shortest time between two evaluations. Up to 26 fps, every frame is evaluated."""
LONG_WINDOWS = slice(2, None)
"""The part of `WINDOW_SECONDS` that is predicted at most every `LONG_WINDOW_INTERVAL_SECONDS`."""
LONG_WINDOW_INTERVAL_SECONDS = 0.09


class Evaluation(NamedTuple):
    """Marks a frame that is evaluated."""

    skipped_seconds: float = 0.0
    """The time from the previous evaluation to the last frame that was skipped since."""


class EvaluationSchedule:
    """The schedule of one stream. It depends only on the frame times, not on who is in view.

    Args:
        min_interval: The shortest time between two evaluations in seconds. 0 skips nothing.
    """

    def __init__(self, min_interval: float) -> None:
        self._min_interval = min_interval
        self._evaluation_time = -math.inf
        self._skipped_seconds = 0.0

    def is_due(self, time: float) -> bool:
        """Return whether the next frame is evaluated if it comes at `time` seconds."""
        return time - self._evaluation_time >= self._min_interval

    def advance_to(self, time: float) -> Evaluation | None:
        """Register the next frame, and return its evaluation, or None if it is skipped."""
        if not self.is_due(time):
            self._skipped_seconds = time - self._evaluation_time
            return None
        evaluation = Evaluation(self._skipped_seconds)
        self._evaluation_time = time
        self._skipped_seconds = 0.0
        return evaluation
