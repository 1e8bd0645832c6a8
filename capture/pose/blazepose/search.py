"""The schedule on which BlazePose's detector searches the image and its tiles for new people."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor

from capture.pose.blazepose.change_map import Box, ChangeMap, Thumbnail
from capture.pose.blazepose.detector import Detection, Detector, compute_search_crops
from capture.pose.blazepose.runtime import RotatedCrop
from capture.pose.blazepose.track import MIN_CERTAIN_SCORE, BodyTrack
from capture.skeleton.frame import ImageArray

_SEARCH_INTERVAL_SECONDS = 0.3  # Between detector runs, while at least one person is tracked.
_FULL_SEARCH_PERIOD = 3  # One search in this many covers the full image instead of a tile.
_MIN_FACE_SCORE = 0.5
_MIN_TILE_FACE_SCORE = 0.6  # False positives are more frequent in tiles.

_MIN_CHANGED_FRACTION = 2e-4  # Of a crop's area. That is 10 pixels of the detector's input.
_MAX_SKIP_COUNT = 3  # The detector can miss a motionless person, so no crop is skipped forever.


class PersonSearch:
    """Runs the detector on the crops that are due in each image of one sequence."""

    def __init__(
        self, detector: Detector, skips_unchanged: bool, executor: Executor | None = None
    ) -> None:
        """Start the schedule.

        Args:
            detector: The detector to run.
            skips_unchanged: Whether to skip a crop that has changed only on the tracked people.
            executor: Runs the crops of one image concurrently. None runs them on this thread.
        """
        self._detector = detector
        self._skips_unchanged = skips_unchanged
        self._executor = executor
        self._last_search_time = -math.inf
        self._search_count = 0
        self._thumbnail: Thumbnail | None = None
        self._boxes: list[Box] = []
        # For the crops that have not changed since their last search.
        self._skip_counts: dict[RotatedCrop, int] = {}

    def detect_people(
        self, time: float, image: ImageArray, tracks: Sequence[BodyTrack]
    ) -> Iterator[tuple[Detection, bool]]:
        """Yield each detection in `image`, and whether it is from a tile.

        Args:
            time: Time of the image, in seconds.
            image: An RGB image.
            tracks: The tracks that are visible in `image`.
        """
        has_people = any(track.is_confirmed for track in tracks)
        if has_people and time - self._last_search_time < _SEARCH_INTERVAL_SECONDS:
            return
        self._last_search_time = time
        self._search_count += 1
        full_crop, *tiles = compute_search_crops(image.shape[1], len(image))
        crops = self._select_due_crops(full_crop, tiles, has_people)
        if self._skips_unchanged:
            self._find_changed_crops(image, tracks)
            is_certain = has_people and all(track.score >= MIN_CERTAIN_SCORE for track in tracks)
            crops = self._remove_unchanged_crops(crops, _MAX_SKIP_COUNT if is_certain else 0)

        def search_crop(crop: RotatedCrop) -> list[tuple[Detection, bool]]:
            is_tile = crop is not full_crop
            min_score = _MIN_TILE_FACE_SCORE if is_tile else _MIN_FACE_SCORE
            detections = self._detector.detect_people(image, crop, min_score)
            return [(detection, is_tile) for detection in detections]

        for results in (self._executor.map if self._executor else map)(search_crop, crops):
            yield from results

    def _select_due_crops(
        self, full_crop: RotatedCrop, tiles: list[RotatedCrop], has_people: bool
    ) -> list[RotatedCrop]:
        """Return the crops of the current search.

        The first image is searched exhaustively. Later searches cycle through the tiles and the
        full image. While nobody is tracked, every search includes the full image.
        """
        if self._search_count == 1:
            return [full_crop, *tiles]
        if not tiles or self._search_count % _FULL_SEARCH_PERIOD == 0:
            return [full_crop]
        tile_search_count = self._search_count * (_FULL_SEARCH_PERIOD - 1) // _FULL_SEARCH_PERIOD
        tile = tiles[tile_search_count % len(tiles)]
        return [tile] if has_people else [full_crop, tile]

    def _find_changed_crops(self, image: ImageArray, tracks: Sequence[BodyTrack]) -> None:
        """Discard the skip count of each crop that has changed outside the tracked people."""
        thumbnail = Thumbnail(image)
        changes = ChangeMap(self._thumbnail, thumbnail)
        boxes = [track.compute_box() for track in tracks]
        for box in (*self._boxes, *boxes):
            changes.clear_box(box)
        self._thumbnail = thumbnail
        self._boxes = boxes
        self._skip_counts = {
            crop: skip_count
            for crop, skip_count in self._skip_counts.items()
            if changes.compute_area(_compute_box(crop)) < _MIN_CHANGED_FRACTION * crop.size**2
        }

    def _remove_unchanged_crops(
        self, crops: list[RotatedCrop], max_skip_count: int
    ) -> list[RotatedCrop]:
        for crop in crops:
            can_skip = self._skip_counts.get(crop, max_skip_count) < max_skip_count
            self._skip_counts[crop] = self._skip_counts[crop] + 1 if can_skip else 0
        return [crop for crop in crops if not self._skip_counts[crop]]


def _compute_box(crop: RotatedCrop) -> Box:
    radius = crop.size / 2
    return Box(
        crop.center_x - radius,
        crop.center_y - radius,
        crop.center_x + radius,
        crop.center_y + radius,
    )
