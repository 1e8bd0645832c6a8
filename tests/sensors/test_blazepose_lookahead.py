"""Tests of BlazePose's fast paths against the every-frame path, with stub and real networks."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capture.pose.blazepose import image_window
from capture.pose.blazepose.change_map import Box, ChangeMap, Thumbnail
from capture.pose.blazepose.detector import compute_search_crops
from capture.pose.blazepose.image_window import ImageWindow
from capture.pose.blazepose.landmarks import Landmarks
from capture.pose.blazepose.lookahead import LOOKAHEAD_SECONDS, LandmarkLookahead
from capture.pose.blazepose.search import PersonSearch
from capture.pose.blazepose.track import MAIN_JOINTS, BodyTrack
from capture.threads import THREAD_COUNT_VARIABLE
from kinegraph import KinegraphError, Recognizer, SourceOptions, open_source

WRIST = 16
IMAGE_SHAPE = (240, 320, 3)
CROP_SIZE = 100


def create_landmarks(center_x=60.0, wrist_offset=0.0, score=1.0):
    """Return an upright body whose crop has `CROP_SIZE` pixels."""
    pixels = np.column_stack([np.resize([-10, 10], 35), np.linspace(-35, 35, 35)])
    pixels[33:] = [(0, 0), (0, -0.4 * CROP_SIZE)]
    pixels[WRIST, 0] += wrist_offset
    world = np.pad(pixels / 50, ((0, 0), (0, 1))).astype(np.float32)
    pixels = (pixels + np.array([center_x, 120])).astype(np.float32)
    return Landmarks(pixels, world, np.ones(35, np.float32), score)


class StubNetwork:
    """Returns the scripted landmarks that are nearest to the crop, and records each image."""

    def __init__(self, people_by_image):
        self.people_by_image = people_by_image
        self.image_indices = []

    def estimate_landmarks(self, image, crop):
        index = int(image[0, 0, 0])
        self.image_indices.append(index)
        people = self.people_by_image[index]
        return min(people, key=lambda body: abs(body.pixels[33, 0] - crop.center_x), default=None)


def run_lookahead(people_by_image, fps, flicker_size=0):
    """Return the first person's landmarks from the second image on, and the inferred images.

    A square of `flicker_size` pixels, which starts on the person, changes in every image.
    """
    images = np.zeros((len(people_by_image), *IMAGE_SHAPE), np.uint8)
    images[1::2, 100 : 100 + flicker_size, 50 : 50 + flicker_size] = 255
    images[:, 0, 0, 0] = np.arange(len(images))
    network = StubNetwork(people_by_image)
    tracks = [BodyTrack(0.0, landmarks) for landmarks in people_by_image[0]]
    window = ImageWindow(LOOKAHEAD_SECONDS)
    results = []
    with ThreadPoolExecutor(2) as executor:
        lookahead = LandmarkLookahead(network, window, executor)
        timed_images = ((index / fps, image) for index, image in enumerate(images))
        for time, _ in islice(window.iter_images(timed_images), 1, None):
            lookahead.start_image(tracks)
            for track in tracks:
                track.is_confirmed = True
                results.append(lookahead.get_landmarks(track))
                if results[-1]:
                    track.add_landmarks(time, results[-1])
                    lookahead.add_requests(track)
    return results[:: len(tracks)], set(network.image_indices)


@settings(max_examples=15, deadline=None)
@given(
    fps=st.sampled_from([5, 15, 24, 30, 60]),
    speed=st.floats(-60, 60),
    flicker_size=st.integers(0, 140),
)
def test_lookahead_constant_velocity_matches_every_frame(fps, speed, flicker_size):
    script = [[create_landmarks(160 + speed * index / fps)] for index in range(20)]
    results, _ = run_lookahead(script, fps, flicker_size)
    for actual, (expected,) in zip(results, script[1:], strict=True):
        np.testing.assert_allclose(actual.pixels, expected.pixels, atol=1e-3)


@pytest.mark.parametrize(
    ("fps", "flicker_size", "expected_stride"),
    [(30, 0, 8), (15, 0, 4), (2, 0, 1), (30, 7, 4), (15, 7, 2), (30, 40, 2), (15, 40, 1)],
)
def test_lookahead_stride_depends_on_changed_pixels(fps, flicker_size, expected_stride):
    _, inferred = run_lookahead([[create_landmarks()]] * 26, fps, flicker_size)
    assert inferred == set(range(1, 26, expected_stride))


@pytest.mark.parametrize("jump_index", range(2, 12, 3))
def test_lookahead_jump_without_pixel_change_is_not_interpolated(jump_index):
    offsets = [0.3 * CROP_SIZE * (index >= jump_index) for index in range(20)]
    results, _ = run_lookahead([[create_landmarks(wrist_offset=x)] for x in offsets], 30)
    assert [result.pixels[WRIST, 0] - 50 for result in results] == pytest.approx(offsets[1:])


@pytest.mark.parametrize("last_index", range(2, 12, 3))
def test_lookahead_person_who_leaves_is_reported_until_last_image(last_index):
    script = [[create_landmarks()] if index <= last_index else [] for index in range(20)]
    results, _ = run_lookahead(script, 30)
    assert [bool(result) for result in results] == [bool(people) for people in script[1:]]


@pytest.mark.parametrize(
    "people",
    [[create_landmarks(score=0.8)], [create_landmarks(60), create_landmarks(90)]],
    ids=["uncertain", "touching"],
)
def test_lookahead_unstable_track_is_inferred_in_every_image(people):
    assert run_lookahead([people] * 12, 30)[1] == set(range(1, 12))


@settings(max_examples=20, deadline=None)
@given(intervals=st.lists(st.floats(0.01, 1), max_size=20), fails=st.booleans())
def test_image_window_yields_every_image_before_error(intervals, fails):
    times = np.cumsum(intervals).tolist()

    def iter_timed_images():
        for index, time in enumerate(times):
            yield time, np.zeros((1 + index % 2, 600, 3), np.uint8)
        if fails:
            raise KinegraphError("it is truncated")

    window = ImageWindow(0.5)
    timed_images = window.iter_images(iter_timed_images())
    for expected_time in times:
        assert next(timed_images)[0] == window.entries[0].time == expected_time
    with pytest.raises(KinegraphError if fails else StopIteration):
        next(timed_images)


def test_image_window_large_images_shorten_window(monkeypatch):
    image = np.zeros(IMAGE_SHAPE, np.uint8)
    monkeypatch.setattr(image_window, "_MAX_WINDOW_BYTES", 2 * image.nbytes)
    window = ImageWindow(10)
    timed_images = window.iter_images((index / 30, image) for index in range(9))
    assert max(len(window.entries) for _ in timed_images) == 3


@pytest.mark.parametrize("brightness", [12, 255])
def test_change_map_finds_moved_object_in_dim_and_bright_images(brightness):
    images = np.zeros((2, 480, 960, 3), np.uint8)
    images[0, 100:200, 100:200] = brightness
    images[1, 100:200, 120:220] = brightness
    changes = ChangeMap(*map(Thumbnail, images))
    assert changes.compute_area(Box(-50, -50, 2000, 2000)) == 2 * 20 * 100
    assert changes.compute_area(Box(-90, -90, -10, -10)) == 0


class StubDetector:
    """Detects nobody, and records the crops."""

    def __init__(self):
        self.crops = []

    def detect_people(self, _image, crop, _min_score):
        self.crops.append(crop)
        return []


def list_searched_crops(skips_unchanged, flicker_region, score=1.0, step_count=24):
    """Search beside one tracked person, and return the crops of each search after the first."""
    track = BodyTrack(0.0, create_landmarks(score=score))
    track.is_confirmed = True
    detector = StubDetector()
    search = PersonSearch(detector, skips_unchanged)
    crops_by_step = []
    for step in range(step_count):
        image = np.zeros(IMAGE_SHAPE, np.uint8)
        image[flicker_region] = 255 * (step % 2)
        detector.crops = []
        assert not list(search.detect_people(0.31 * step, image, [track]))
        crops_by_step.append(detector.crops)
    return crops_by_step[1:]


def test_search_changed_region_is_searched_on_every_frame_schedule():
    region = np.s_[20:30, 290:300]
    expected, actual = (list_searched_crops(skips, region) for skips in (False, True))
    for expected_crops, actual_crops in zip(expected, actual, strict=True):
        (crop,) = expected_crops
        if max(abs(crop.center_x - 295), abs(crop.center_y - 25)) < crop.size / 2:
            assert actual_crops == expected_crops
    assert actual != expected


def test_search_change_on_tracked_person_searches_each_crop_less_often():
    searches = list_searched_crops(True, np.s_[100:140, 50:70], step_count=37)
    crops = [crop for crops in searches for crop in crops]
    assert len(crops) == len(searches) / 4
    assert set(crops) == set(compute_search_crops(320, 240))


def test_search_uncertain_track_skips_nothing():
    region = np.s_[100:140, 50:70]
    assert list_searched_crops(True, region, score=0.9) == list_searched_crops(False, region)


def read_frames(path, **options):
    with open_source(path, SourceOptions(mirrored=True, **options)) as source:
        return list(source)


def test_video_source_default_matches_every_frame_path(public_data_root, monkeypatch):
    path = public_data_root / "utd-mhad-video" / "a1_s1_t1_color.mp4"
    recordings = [read_frames(path, every_frame=True)]
    for thread_count in ("1", "3"):
        monkeypatch.setenv(THREAD_COUNT_VARIABLE, thread_count)
        recordings.append(read_frames(path))
    expected, actual, threaded = (
        np.array([frame.people[0].pixels[MAIN_JOINTS] for frame in frames]) for frames in recordings
    )
    assert (actual == threaded).all()
    distances = np.linalg.norm(actual - expected, axis=-1)  # A pixel is 0.5 cm.
    assert 0 < np.median(distances) < 1
    assert distances.max() < 15
    recognizer = Recognizer()
    for frames in recordings[:2]:
        assert [event.label for event in recognizer.events(frames)] == ["swipe left"]
