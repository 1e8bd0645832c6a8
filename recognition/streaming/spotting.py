"""The user's settings for event detection."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capture.errors import KinegraphError
from capture.skeleton.segment import get_label_key

TAUGHT_THRESHOLD = 0.6
"""Default score threshold for few-shot actions, independent of the model's threshold."""

_THRESHOLD_AT_MIN_SENSITIVITY = 0.85
_THRESHOLD_AT_MAX_SENSITIVITY = 0.2
_DEFAULT_SENSITIVITY = 0.5


@dataclass(frozen=True)
class Spotting:
    """User settings for event detection: the sensitivity and the labels to report."""

    sensitivity: float = _DEFAULT_SENSITIVITY
    """In [0, 1]. At 0.5, the model's threshold applies unchanged."""
    actions: Collection[str] | None = None
    """Labels to report, matched case-insensitively. None selects all labels."""

    def __post_init__(self) -> None:
        if not 0 <= self.sensitivity <= 1:
            raise KinegraphError(f"sensitivity must be between 0 and 1, got {self.sensitivity}.")

    def compute_threshold(self, default_threshold: float) -> float:
        """Return the score threshold, which equals `default_threshold` at sensitivity 0.5."""
        thresholds = [
            max(default_threshold, _THRESHOLD_AT_MIN_SENSITIVITY),
            default_threshold,
            min(default_threshold, _THRESHOLD_AT_MAX_SENSITIVITY),
        ]
        return float(np.interp(self.sensitivity, [0, _DEFAULT_SENSITIVITY, 1], thresholds))

    def compute_active_mask(self, labels: Sequence[str]) -> NDArray[np.bool_]:
        """Return a mask over `labels` that is true for the labels to report.

        Raises:
            KinegraphError: If an entry of `actions` matches none of `labels`.
        """
        mask = np.full(len(labels), self.actions is None)
        names = [self.actions] if isinstance(self.actions, str) else self.actions or ()
        for name in names:
            matches = [label == name for label in labels]
            if not any(matches):
                matches = [get_label_key(label) == get_label_key(name.strip()) for label in labels]
            if not any(matches):
                raise KinegraphError(
                    f"The model has no {name!r} action; choose from {', '.join(labels)}."
                )
            mask |= matches
        return mask
