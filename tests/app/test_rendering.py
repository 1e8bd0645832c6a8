"""The stage's captions, counts and layouts, rendered from fixed readings."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QFont, QImage, QPainter

from app.outputs.video import VideoOutput
from app.rendering import theme
from app.rendering.bodies import HEAD_INDEX
from app.rendering.captions import Caption, CaptionRenderer, select_caption
from app.rendering.challenge import RESULT_SECONDS, TIMEOUT_SECONDS
from app.rendering.challenge_panel import compute_meter_level
from app.rendering.history import ResultHistory
from app.rendering.performer import project_performer
from app.rendering.renderer import SceneRenderer
from app.rendering.scene import DisplaySmoother, Scene, StageLayout
from app.rendering.scoreboard import draw_person_rows, list_count_rows, list_feed_rows
from app.rendering.skeletons import ProjectedSkeleton
from app.rendering.sprites import draw_sprite
from app.rendering.text import CENTER
from capture.errors import KinegraphError
from capture.skeleton.layouts import COMMON
from capture.sources.demo import FPS, load_motions, open_demo
from capture.sources.replay import ScheduledFrame
from recognition.events import Event, Reading, Update
from recognition.preprocessing.settings import Preprocessing
from tests import synthetic_person
from tests.app.helpers import read_video_frames

pytestmark = pytest.mark.usefixtures("qapp")

LABELS = ("wave", "squat", "walk")
SIZE = QSize(1366, 768)
GRAPHS = np.random.default_rng(0).normal(size=(3, len(COMMON), len(COMMON))).astype(np.float32)


def create_reading(state="still", label=None, scores=(0, 0, 0), posture="standing", person_id=1):
    return Reading(person_id, state, label, 0.9, np.float32(scores), GRAPHS, 1.0, False, posture)


def show_frame(scene, frame):
    scene.set_display_frame(DisplaySmoother().smooth_frame(ScheduledFrame(frame, 0, 0, False), 0.1))


def create_scene(person_count=1, **options):
    """Return a scene of people who stand in a row."""
    frame = synthetic_person.create_standing_frame(0, 1)
    (person,) = frame.people
    people = tuple(
        replace(person, id=index + 1, joints=person.joints + np.float32([index, 0, 0]))
        for index in range(person_count)
    )
    history = ResultHistory()
    history.add_update(Update(0, tuple(create_reading(person_id=item.id) for item in people), ()))
    scene = Scene(graph_layout=COMMON, labels=LABELS, **options)
    scene.set_results(history)
    show_frame(scene, replace(frame, people=people))
    return scene


def render_scene(scene, size=SIZE):
    """Return the renderer and the RGB pixels."""
    image = QImage(size, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        renderer = SceneRenderer(painter, scene, size)
        renderer.draw_scene()
    pixels = np.frombuffer(image.constBits(), np.uint8).reshape(size.height(), size.width(), 4)
    return renderer, pixels[..., 2::-1].copy()


def count_color(pixels, color):
    return int((pixels == color.getRgb()[:3]).all(-1).sum())


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        (create_reading("acting", "wave", (0.9, 0, 0)), Caption("wave", "action")),
        (create_reading("unknown", None, (0, 0.5, 0)), Caption("standing", "posture", "squat?")),
        (create_reading("unknown", None, (0, 0.5, 0), "unknown"), Caption("squat?", "guess")),
        (create_reading("unknown", None, (0, 0.1, 0)), Caption("standing", "posture", "moving")),
        (create_reading("still", None, (0, 0.5, 0), "lying"), Caption("lying", "posture")),
        (create_reading("done", "walk", (0, 0, 0.94), "sitting"), Caption("sitting", "posture")),
        (create_reading("done", "walk", (0, 0.5, 0.2)), Caption("standing", "posture", "squat?")),
        (create_reading("unknown", posture="unknown"), Caption("moving", "motion")),
        (create_reading("still", posture="unknown"), Caption("still", "motion")),
    ],
)
def test_select_caption_describes_present_and_never_finished_action(reading, expected):
    assert select_caption(reading, LABELS) == expected


def test_select_caption_labels_of_another_model_give_no_guess():
    assert select_caption(create_reading("unknown", None, (0, 0, 1)), ["wave"]).kind == "posture"


@pytest.mark.parametrize("pixel_ratio", [1, 2])
def test_draw_sprite_matches_direct_drawing_and_draws_once(pixel_ratio):
    texts = []

    def draw_label(painter, rect, text):
        texts.append(text)
        painter.fillRect(rect, theme.PANEL)
        painter.setPen(theme.TEXT)
        font = theme.create_font(20)
        font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
        painter.setFont(font)
        painter.drawText(rect, CENTER, text)

    def render_label(text, is_cached):
        image = QImage(300, 120, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(pixel_ratio)
        image.fill(theme.BACKGROUND)
        rect = QRectF(11, 7, 120, 40)
        with QPainter(image) as painter:
            if is_cached:
                draw_sprite(painter, rect, draw_label, text)
            else:
                draw_label(painter, rect, text)
        return np.array(image.constBits()).astype(int)

    sprites = [render_label(text, is_cached=True) for text in ("wave", "squat", "wave")]
    assert texts == ["wave", "squat"]
    for text, sprite in zip(("wave", "squat", "wave"), sprites, strict=True):
        assert np.abs(sprite - render_label(text, is_cached=False)).max() <= 2


def test_captions_six_people_stay_above_their_owners():
    scene = create_scene(6)
    renderer, _ = render_scene(scene)
    image = QImage(SIZE, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        captions = CaptionRenderer(painter, 28, QRectF(image.rect()))
        for person_id, skeleton in renderer.skeletons.items():
            captions.draw_reading(skeleton, create_reading("acting", "swipe right", person_id=1))
            rect = captions.caption_rects[-1]
            assert rect.left() < skeleton.bounding_box.center().x() < rect.right(), person_id
            assert rect.bottom() < skeleton.bounding_box.top()
    assert not any(a.intersects(b) for a, b in combinations(captions.caption_rects, 2))


def draw_captions(skeletons, readings, occupied_rects=()):
    """Return the rectangle of each caption."""
    image = QImage(SIZE, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        captions = CaptionRenderer(painter, 28, QRectF(image.rect()), LABELS)
        captions.caption_rects += occupied_rects
        for skeleton, reading in zip(skeletons, readings, strict=True):
            captions.draw_reading(skeleton, reading)
    return captions.caption_rects[len(occupied_rects) :]


def create_skeleton(head_x, head_y):
    positions = np.float32(synthetic_person.create_pose()[:, :2] * -200)
    positions += np.float32([head_x, head_y]) - positions[HEAD_INDEX]
    return ProjectedSkeleton(COMMON, positions, np.ones(len(COMMON), np.float32), 200)


@settings(max_examples=30, deadline=None, derandomize=True)
@example(300, 150, "acting")
@given(st.integers(0, 1366), st.integers(0, 700), st.sampled_from(["still", "unknown", "acting"]))
def test_caption_stays_in_scene_and_never_covers_its_head(head_x, head_y, state):
    counts_rect = QRectF(0, 0, 500, 100)
    skeleton = create_skeleton(head_x, head_y)
    (rect,) = draw_captions([skeleton], [create_reading(state, "wave")], [counts_rect])
    assert not rect.intersects(counts_rect)
    assert QRectF(0, 0, 1366, 768).contains(rect)
    assert not rect.intersects(QRectF(head_x - 15, head_y - 15, 30, 30))


def test_captions_of_close_neighbors_shift_within_one_row():
    (single,) = draw_captions([create_skeleton(600, 300)], [create_reading()])
    head_xs = [600 + 0.8 * single.width() * side for side in (0, -1, 1)]
    rects = draw_captions([create_skeleton(x, 300) for x in head_xs], [create_reading()] * 3)
    assert {rect.bottom() for rect in rects} == {single.bottom()}
    assert all(rect.left() < x < rect.right() for rect, x in zip(rects, head_xs, strict=True))
    assert not any(first.intersects(second) for first, second in combinations(rects, 2))


def test_progress_of_taught_movement_fills_caption_bar_and_challenge_meter():
    scene = create_scene(stage_layout=StageLayout.CHALLENGE)
    reading = create_reading("acting", scene.challenge.label, (0.9, 0.9, 0.9))
    pixel_counts = []
    for progress in (0.0, 0.25, 1.0):
        scene.readings = {1: replace(reading, progress=progress)}
        assert compute_meter_level(scene) == (progress, 1)
        pixel_counts.append(count_color(render_scene(scene)[1][:, :900], theme.TEXT))
    empty, quarter, full = pixel_counts
    assert (quarter - empty) / (full - empty) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(("person_count", "expected_ids"), [(3, [1, 2, 3]), (4, [2])])
def test_arcs_in_large_group_are_on_focused_person_only(person_count, expected_ids):
    scene = create_scene(person_count)
    scene.focused_person_id = 2
    renderer, pixels = render_scene(scene)
    is_arc = np.abs(pixels.astype(int) - theme.EDGE.getRgb()[:3]).max(-1) < 40
    boxes = {key: skeleton.bounding_box.toRect() for key, skeleton in renderer.skeletons.items()}
    assert expected_ids == [
        person_id
        for person_id, box in boxes.items()
        if is_arc[box.top() : box.bottom(), box.left() : box.right()].sum() > 50
    ]


def test_feed_lists_recent_events_newest_first():
    events = [Event(1, "wave", 0, 1, 1), Event(2, "walk", 14, 15, 1), Event(1, "squat", 17, 19, 1)]
    assert list_feed_rows(events, 20) == [(1, "squat"), (2, "walk")]
    assert list_feed_rows(events, 2) == [(1, "wave")]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=6))
def test_counts_any_number_of_labels_are_all_listed_and_fit(label_counts):
    counts = {
        person_id: {f"action{index}": index + 1 for index in range(label_count)}
        for person_id, label_count in enumerate(label_counts, 1)
    }
    rows = list_count_rows(counts)
    assert [text.count("action") for _, text in rows] == label_counts
    area = QRectF(0, 0, 800, 200)
    image = QImage(area.size().toSize(), QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        assert area.contains(draw_person_rows(painter, area, "Counts", rows, 28))


def test_body_right_limbs_are_hollow_and_left_limbs_solid():
    renderer, pixels = render_scene(create_scene(show_graph=False))
    body = renderer.skeletons[1].common_skeleton
    for side, expected in (("left", theme.get_person_color(1)), ("right", theme.BACKGROUND)):
        joints = [COMMON.parts.index(f"{side}_{part}") for part in ("knee", "ankle")]
        x, y = body.positions[joints].mean(0).astype(int)
        assert tuple(pixels[y, x]) == expected.getRgb()[:3]


def test_arcs_of_negative_weights_have_no_person_color():
    scene = create_scene(2)
    scene.readings = {2: replace(scene.readings[2], graphs=-np.abs(GRAPHS))}
    renderer, pixels = render_scene(scene)
    box = renderer.skeletons[2].bounding_box.toRect()
    region = pixels[box.top() : box.bottom(), box.left() : box.right()].astype(int)
    assert (np.abs(region - theme.EDGE.getRgb()[:3]).max(-1) < 40).any()
    assert not (np.abs(region - theme.get_person_color(1).getRgb()[:3]).max(-1) < 40).any()


def test_person_colors_keep_contrast_on_washed_out_projector():
    def compute_luminance(color):
        linear_rgb = np.array(color.getRgbF()[:3]) ** 2.2
        return linear_rgb @ (0.2126, 0.7152, 0.0722) + 0.1  # Ambient light of 10% of white.

    for color in (*map(theme.get_person_color, range(1, 7)), theme.EDGE):
        assert compute_luminance(color) > 3 * compute_luminance(theme.BACKGROUND)


@pytest.mark.parametrize(("level", "expected"), [(10, "too dark: add light"), (120, "")])
def test_framing_problem_dark_image_asks_for_light(level, expected):
    scene = create_scene()
    image = np.full((90, 160, 3), level, np.uint8)
    show_frame(scene, replace(scene.display_frame.frame, image=image))
    assert render_scene(scene)[0].framing_problems == {1: expected}


@pytest.mark.parametrize("stage_layout", StageLayout)
def test_layout_shows_six_people_within_scene(stage_layout):
    renderer, pixels = render_scene(create_scene(6, stage_layout=stage_layout))
    for person_id in range(1, 7):
        assert QRectF(0, 0, 1366, 768).contains(renderer.skeletons[person_id].bounding_box)
        assert count_color(pixels, theme.get_person_color(person_id)) > 50
    has_panel = count_color(pixels, theme.PANEL) > 0.2 * pixels[..., 0].size
    assert has_panel == (stage_layout is not StageLayout.STAGE)


@pytest.mark.parametrize("stage_layout", StageLayout)
@pytest.mark.parametrize("size", [QSize(1, 1), QSize(900, 20), QSize(500, 900)], ids=str)
def test_layout_extreme_size_or_missing_data_keeps_people(stage_layout, size):
    scene = create_scene(stage_layout=stage_layout, show_counts=True)
    for variant in (scene, replace(scene, readings={}), replace(scene, labels=("other",))):
        assert list(render_scene(variant, size)[0].skeletons) == [1]
    assert not render_scene(Scene(stage_layout=stage_layout), size)[0].skeletons


def test_challenge_advances_on_event_timeout_and_skip():
    scene = Scene(labels=LABELS, disabled_labels={"walk"}, stage_layout=StageLayout.CHALLENGE)
    first, second = scene.challenge_labels
    history = ResultHistory()
    history.add_update(Update(0, (), ()))

    def play(seconds, *events, scores=(0, 0, 0)):
        for index in range(round(seconds * 2)):
            readings = (create_reading(scores=scores, person_id=2),)
            history.add_update(Update(history.time + 0.5, readings, () if index else events))
            scene.set_results(history)

    play(1, scores=[0.5 * (label == first) for label in LABELS])
    assert (scene.challenge.label, compute_meter_level(scene)) == (first, (0.5, 2))
    play(0.5, Event(2, second, 0, 1, 1))
    assert scene.challenge.winner_id is None
    play(0.5, Event(2, first, 0, 1, 1))
    assert compute_meter_level(scene) == (1.0, 2)
    play(RESULT_SECONDS)
    assert (scene.challenge.label, scene.challenge.winner_id) == (second, None)
    play(TIMEOUT_SECONDS)
    assert scene.challenge.label == first
    scene.skip_challenge()
    assert scene.challenge.label == second
    scene.disabled_labels = set(LABELS)
    play(0.5)
    assert scene.challenge.label == ""


def test_challenge_never_asks_for_fall():
    assert "fall" in load_motions()
    assert Scene(labels=("fall", "wave")).challenge_labels == ["wave"]


def test_history_pending_event_spans_current_label_until_done_or_seek():
    history = ResultHistory()
    spans = []
    steps = [("acting", "wave", 0)] * 2 + [("acting", "walk", 0), ("acting", "walk", 1)]
    for time, (state, label, run_id) in enumerate([*steps, ("done", "walk", 1)]):
        history.add_update(Update(time, (create_reading(state, label),), ()), run_id)
        spans += [
            (event.label, event.start, event.end) for event in history.pending_events.values()
        ]
    assert spans == [("wave", 0, 0), ("wave", 0, 1), ("walk", 2, 2), ("walk", 3, 3)]


def test_project_performer_every_motion_fits_area():
    area = QRectF(10, 10, 70, 60)
    for label, motion in load_motions().items():
        for seconds in np.arange(0, len(motion), 5) / FPS:
            assert area.contains(project_performer(label, seconds, area).bounding_box), label
    assert project_performer("no such action", 0, area) is None


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (500, 500)])
def test_camera_keeps_demo_performer_in_view(width, height):
    camera = Scene().camera
    for frame in list(open_demo())[::3]:
        camera.follow_people(frame)
        for person in frame.people:
            positions, _ = camera.project_points(person.joints, width, height)
            assert ((positions > 0) & (positions < (width, height))).all(), frame.time


def test_video_output_records_selected_layout(tmp_path):
    model = SimpleNamespace(layout=COMMON, labels=LABELS, preprocessing=Preprocessing())
    frame = synthetic_person.create_standing_frame(0, 1)
    for stage_layout in ("stage", "how_it_works"):
        path = tmp_path / f"{stage_layout}.mp4"
        with VideoOutput(path, model, stage_layout=stage_layout) as output:
            output.add(frame, Update(0, (create_reading(),), ()))
    ((_, stage),), ((_, pipeline),) = map(read_video_frames, sorted(tmp_path.glob("*.mp4"))[::-1])
    assert pipeline.mean() > stage.mean() + 3
    with pytest.raises(KinegraphError, match="stage_layout must be one of stage, challenge"):
        VideoOutput(tmp_path / "other.mp4", model, stage_layout="other")
