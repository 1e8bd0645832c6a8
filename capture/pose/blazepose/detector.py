"""BlazePose's person detector, and the tiling that lets it detect distant people."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from capture.pose.blazepose.runtime import LiteRtNetwork, RotatedCrop, apply_sigmoid
from capture.skeleton.frame import Float32Array, ImageArray

_INPUT_SIZE = 224
_BOXES_OUTPUT = "Identity"
_SCORES_OUTPUT = "Identity_1"
_MIN_ANCHOR_SCORE = 0.5
_MERGE_IOU = 0.3  # Face boxes with a larger intersection over union are merged.
_EPSILON = 1e-9
_ANCHORS = np.array(
    [
        ((column + 0.5) / grid_size, (row + 0.5) / grid_size)
        for grid_size, anchors_per_cell in ((28, 2), (14, 2), (7, 6))
        for row in range(grid_size)
        for column in range(grid_size)
        for _ in range(anchors_per_cell)
    ],
    np.float32,
)

# Tile size as a fraction of the longer image side, and the minimum tile size in pixels.
_TILE_LEVELS = ((0.52, 0.7 * _INPUT_SIZE), (0.27, _INPUT_SIZE))
_TILE_STRIDE = 0.75  # Fraction of the tile size.
_TILE_STRIDE_TOLERANCE = 0.1  # A remainder below this fraction of a stride adds no tile.


class Detection(NamedTuple):
    """A detected person, in image pixels."""

    face_center: Float32Array
    face_size: float
    body_crop: RotatedCrop


class Detector:
    """Detects faces, and predicts the body crop for each."""

    def __init__(self, path: Path, interpreter_count: int = 1) -> None:
        self._network = LiteRtNetwork(
            path, input_min=-1, border_mode=cv2.BORDER_CONSTANT, interpreter_count=interpreter_count
        )

    def detect_people(
        self, image: ImageArray, crop: RotatedCrop, min_score: float
    ) -> list[Detection]:
        """Return the detections in `crop` that reach `min_score`, by descending score."""
        outputs = self._network.run_inference(image, crop)
        scores = apply_sigmoid(outputs[_SCORES_OUTPUT][:, 0])
        indices = np.flatnonzero(scores >= _MIN_ANCHOR_SCORE)
        indices = indices[np.argsort(-scores[indices])]
        scores = scores[indices]
        # Four (x, y) pairs per box: face center, face size, mid-hips and top of the body.
        boxes = outputs[_BOXES_OUTPUT][indices].reshape(-1, 6, 2)[:, :4]
        boxes = boxes / np.float32(_INPUT_SIZE)
        boxes[:, [0, 2, 3]] += _ANCHORS[indices, None]

        detections = []
        while len(boxes) and scores[0] >= min_score:  # Weighted non-maximum suppression.
            is_same_face = _compute_iou_with_first(boxes[:, 0], boxes[:, 1]) > _MERGE_IOU
            is_same_face[0] = True
            merged_box = np.average(boxes[is_same_face], 0, scores[is_same_face])
            face_center, _, hips, top = crop.map_to_image(merged_box)
            face_size = merged_box.item(1, 0) * crop.size
            body_crop = RotatedCrop.from_alignment_points(hips, top)
            detections.append(Detection(face_center, face_size, body_crop))
            boxes = boxes[~is_same_face]
            scores = scores[~is_same_face]
        return detections


def compute_search_crops(width: int, height: int) -> list[RotatedCrop]:
    """Return a crop of the full image, then overlapping tiles of about 1/2 and 1/4 of its size.

    The detector's input has 224 pixels per side, so it misses distant faces in the full image.
    """
    crops = [RotatedCrop(width / 2, height / 2, max(width, height))]
    for fraction, min_size in _TILE_LEVELS:
        tile_size = fraction * max(width, height)
        if tile_size >= min_size:
            crops += [
                RotatedCrop(center_x, center_y, tile_size)
                for center_y in _compute_tile_centers(height, tile_size)
                for center_x in _compute_tile_centers(width, tile_size)
            ]
    return crops


def _compute_tile_centers(length: int, tile_size: float) -> list[float]:
    stride_count = (length - tile_size) / (_TILE_STRIDE * tile_size)
    tile_count = math.ceil(stride_count - _TILE_STRIDE_TOLERANCE) + 1
    if tile_count <= 1:
        return [length / 2]
    centers: list[float] = np.linspace(tile_size / 2, length - tile_size / 2, tile_count).tolist()
    return centers


def _compute_iou_with_first(centers: Float32Array, sizes: Float32Array) -> Float32Array:
    """Return the intersection over union of each box with the first. Inputs are (boxes, 2)."""
    lower = centers - sizes / 2
    upper = centers + sizes / 2
    intersection = (np.minimum(upper, upper[0]) - np.maximum(lower, lower[0])).clip(0).prod(-1)
    iou: Float32Array = intersection / (sizes.prod(-1) + sizes[0].prod() - intersection + _EPSILON)
    return iou
