"""A small multilayer perceptron that scores the posture of single frames."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from assets import POSTURE_WEIGHTS
from capture.skeleton.frame import Float32Array
from capture.skeleton.layouts import COMMON, Layout
from recognition.events import Posture
from recognition.preprocessing.normalization import CHANNEL_COUNT, DEPTH, VELOCITY, VISIBILITY

POSTURES: tuple[Posture, ...] = ("standing", "sitting", "lying")
"""The classes of the first three logits. The fourth logit is that of an upright torso."""
INPUT_PARTS = tuple(part for part in COMMON.parts if not part.startswith("mid_"))
INPUT_CHANNELS = (0, 1, 2, VISIBILITY, DEPTH)

_HEAD_PARTS = ("head", "nose", "head_top")
_VERTICAL_VELOCITY = VELOCITY.start + 1


class PostureEvidence(NamedTuple):
    """What one frame shows of a posture. The first three fields are logits."""

    standing: float
    sitting: float
    lying: float
    upright: float
    """Positive if the torso is close to vertical."""
    shoulder_velocity_sum: float
    """Sum of the visible shoulders' upward velocities, in meters per second."""
    shoulder_count: float
    """Number of visible shoulders."""
    knee_count: float
    """Number of visible knees."""


class PostureClassifier:
    """Computes `PostureEvidence` from preprocessed features in any layout.

    Args:
        layout: Joint layout of the features.
        weights: The state dictionary of three linear layers. Defaults to the shipped weights.
    """

    def __init__(self, layout: Layout, weights: Mapping[str, Float32Array] | None = None) -> None:
        weights = weights or _load_shipped_weights()
        head = next(part for part in _HEAD_PARTS if part in layout.parts)
        joints = [layout.parts.index(head if part == "head" else part) for part in INPUT_PARTS]
        # Zero rows for unused joints and channels are faster than indexing the features.
        first = np.zeros((len(layout), CHANNEL_COUNT, len(weights["0.bias"])), np.float32)
        first[np.ix_(joints, INPUT_CHANNELS)] = weights["0.weight"].T.reshape(
            len(joints), len(INPUT_CHANNELS), -1
        )
        self._layers = [
            (first.reshape(len(layout) * CHANNEL_COUNT, -1), weights["0.bias"]),
            (weights["2.weight"].T.copy(), weights["2.bias"]),
            (weights["4.weight"].T.copy(), weights["4.bias"]),
        ]
        sums = np.zeros((len(layout), CHANNEL_COUNT, 3), np.float32)
        for side in ("left", "right"):
            shoulder = layout.parts.index(f"{side}_shoulder")
            sums[shoulder, _VERTICAL_VELOCITY, 0] = 1
            sums[shoulder, VISIBILITY, 1] = 1
            sums[layout.parts.index(f"{side}_knee"), VISIBILITY, 2] = 1
        self._sum_matrix = sums.reshape(-1, 3)

    def compute_evidence(self, features: Float32Array) -> list[PostureEvidence]:
        """Return the evidence of each frame of `features` (frames, joints, CHANNEL_COUNT)."""
        # One product per frame. Larger ones make OpenBLAS start threads, whose busy-waiting takes
        # cores from the network.
        rows = features.reshape(len(features), 1, len(self._sum_matrix))
        values = rows
        *hidden_layers, (output_matrix, output_bias) = self._layers
        for matrix, bias in hidden_layers:
            values = np.maximum(values @ matrix + bias, 0)
        logits = (values @ output_matrix + output_bias).tolist()
        sums = (rows @ self._sum_matrix).tolist()
        return [PostureEvidence._make(a + b) for [a], [b] in zip(logits, sums, strict=True)]


@cache
def _load_shipped_weights() -> dict[str, Float32Array]:
    return load_file(POSTURE_WEIGHTS)
