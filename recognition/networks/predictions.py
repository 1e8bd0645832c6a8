"""The network's output for a batch of windows. This module does not import torch."""

from dataclasses import dataclass
from operator import mul
from typing import Self

import numpy as np

from capture.skeleton.frame import Float32Array

SUMMARY_COLUMN_COUNT = 4
"""Number of columns after the class scores in a packed row."""

CLASS_SCORE_COLUMNS = slice(None, -SUMMARY_COLUMN_COUNT)
ACTION_COLUMN = -4
FINISHED_COLUMN = -3
START_INDEX_COLUMN = -2
END_INDEX_COLUMN = -1


@dataclass(frozen=True, slots=True, eq=False)
class WindowPredictions:
    """Named views of the array that `pack_predictions` produces.

    The values stay in one array, so that an update needs one transfer from the device.

    Attributes:
        packed: Shape (windows, classes + SUMMARY_COLUMN_COUNT).
    """

    packed: Float32Array

    @classmethod
    def create_empty(cls, class_count: int) -> Self:
        """Create the predictions for zero windows."""
        return cls(np.empty((0, class_count + SUMMARY_COLUMN_COUNT), np.float32))

    def __len__(self) -> int:
        return len(self.packed)

    @property
    def class_scores(self) -> Float32Array:
        """Probability of each class, given that there is an action. Shape (windows, classes)."""
        return self.packed[:, CLASS_SCORE_COLUMNS]

    @property
    def action(self) -> Float32Array:
        """Probability that the window contains an action. Shape (windows,)."""
        return self.packed[:, ACTION_COLUMN]

    @property
    def finished(self) -> Float32Array:
        """Probability that the action has ended. Shape (windows,)."""
        return self.packed[:, FINISHED_COLUMN]

    @property
    def start_index(self) -> Float32Array:
        """Index in the window of the action's first frame, as a float. Shape (windows,)."""
        return self.packed[:, START_INDEX_COLUMN]

    @property
    def end_index(self) -> Float32Array:
        """Index in the window of the action's last frame, as a float. Shape (windows,)."""
        return self.packed[:, END_INDEX_COLUMN]

    def compute_best_score(self, class_index: int) -> float:
        """Return the highest probability, over the windows, of the action at `class_index`."""
        scores = self.packed[:, class_index].tolist()
        return float(max(map(mul, scores, self.action.tolist())))

    def list_summaries(self) -> list[list[float]]:
        """Return [action, finished, start_index, end_index] per window, in one numpy call."""
        summaries: list[list[float]] = self.packed[:, -SUMMARY_COLUMN_COUNT:].tolist()
        return summaries
