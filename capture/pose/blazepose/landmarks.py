"""BlazePose's landmark network, which estimates the pose of one person in one crop."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from capture.pose.blazepose.runtime import LiteRtNetwork, RotatedCrop, apply_sigmoid
from capture.skeleton.frame import Float32Array, ImageArray

_LANDMARK_COUNT = 35  # 33 body joints, then the 2 alignment points that define the next crop.
_INPUT_SIZE = 256
_LANDMARKS_OUTPUT = "Identity"
_PRESENCE_OUTPUT = "Identity_1"
_HEAT_MAPS_OUTPUT = "Identity_3"
_WORLD_OUTPUT = "Identity_4"
_SEGMENTATION_OUTPUT = "Identity_2"  # Unused, and over a quarter of the inference time.

_DEFAULT_MIN_SCORE = 0.5
_HEAT_MAP_SIZE = 64
_WINDOW_OFFSETS = np.arange(-3, 4)
_MIN_PEAK_HEAT = 0.5
_EPSILON = 1e-9


class Landmarks(NamedTuple):
    """The landmarks of one person.

    Attributes:
        pixels: Image positions, shape (35, 2).
        world: Meters from the hips, shape (35, 3): x to the right of the image, y down,
            z away from the camera.
        visibility: Probabilities, shape (35,).
        score: Probability that the crop contains a person.
    """

    pixels: Float32Array
    world: Float32Array
    visibility: Float32Array
    score: float

    def interpolate_to(self, other: "Landmarks", weight: float) -> "Landmarks":
        """Interpolate linearly between these landmarks, at `weight` 0, and `other`, at 1."""
        return Landmarks(
            self.pixels + (other.pixels - self.pixels) * weight,
            self.world + (other.world - self.world) * weight,
            self.visibility + (other.visibility - self.visibility) * weight,
            self.score + (other.score - self.score) * weight,
        )


class LandmarkNetwork:
    """Estimates landmarks, and refines them with the network's heat maps."""

    def __init__(self, path: Path, interpreter_count: int = 1) -> None:
        self._network = LiteRtNetwork(
            path,
            input_min=0,
            border_mode=cv2.BORDER_REPLICATE,
            unused_outputs=(_SEGMENTATION_OUTPUT,),
            interpreter_count=interpreter_count,
        )

    def estimate_landmarks(
        self, image: ImageArray, crop: RotatedCrop, min_score: float = _DEFAULT_MIN_SCORE
    ) -> Landmarks | None:
        """Return the landmarks in `crop`, or None unless the presence score exceeds `min_score`."""
        outputs = self._network.run_inference(image, crop)
        score = outputs[_PRESENCE_OUTPUT].item()
        if not score > min_score:
            return None
        # Columns: x, y, z, visibility logit, presence logit.
        raw = outputs[_LANDMARKS_OUTPUT].reshape(-1, 5)[:_LANDMARK_COUNT]
        world = outputs[_WORLD_OUTPUT].reshape(-1, 3)[:_LANDMARK_COUNT]
        world[:, :2] = world[:, :2] @ crop.rotation_matrix.T
        positions = _refine_positions(
            raw[:, :2] / np.float32(_INPUT_SIZE), outputs[_HEAT_MAPS_OUTPUT]
        )
        return Landmarks(crop.map_to_image(positions), world, apply_sigmoid(raw[:, 3]), score)


def _refine_positions(positions: Float32Array, heat_maps: Float32Array) -> Float32Array:
    """Move each position to the local centroid of its heat map, if the peak there is high enough.

    Args:
        positions: Crop coordinates in [0, 1], shape (landmarks, 2).
        heat_maps: Logits, shape (rows, columns, channels), with one channel per landmark.
    """
    cells = (positions * _HEAT_MAP_SIZE).astype(np.intp)
    columns = cells[:, 0, None, None] + _WINDOW_OFFSETS
    rows = cells[:, 1, None, None] + _WINDOW_OFFSETS[:, None]
    clipped_columns = columns.clip(0, _HEAT_MAP_SIZE - 1)
    clipped_rows = rows.clip(0, _HEAT_MAP_SIZE - 1)
    channels = np.arange(_LANDMARK_COUNT)[:, None, None]
    heat = apply_sigmoid(heat_maps[clipped_rows, clipped_columns, channels])
    heat[(clipped_columns != columns) | (clipped_rows != rows)] = 0
    moments = np.stack([(heat * columns).sum((1, 2)), (heat * rows).sum((1, 2))], -1)
    centroids = moments / (heat.sum((1, 2))[:, None] + _EPSILON) / _HEAT_MAP_SIZE
    is_inside = ((cells >= 0) & (cells < _HEAT_MAP_SIZE)).all(-1)
    is_reliable = (heat.max((1, 2)) >= _MIN_PEAK_HEAT) & is_inside
    return np.where(is_reliable[:, None], centroids, positions).astype(np.float32)
