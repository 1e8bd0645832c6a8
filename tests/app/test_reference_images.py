"""Each layout against an approved image in `reference_images`.

The scene, the demonstration and the font are fixed, so the images depend neither on the shipped
model nor on the installed fonts. After an intended change, view the image that the failure names,
and copy it over the reference.
"""

from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PySide6.QtCore import QSize
from PySide6.QtGui import QFont, QFontDatabase, QImage

from app.rendering import performer, scoreboard, sprites, text, theme
from app.rendering.challenge import Challenge
from app.rendering.history import MotionSample
from app.rendering.renderer import render_image
from app.rendering.scene import DisplaySmoother, Scene, StageLayout
from capture.skeleton.frame import Frame, Person
from capture.skeleton.layouts import COMMON
from capture.sources.replay import ScheduledFrame
from recognition.events import Event, Reading
from tests.synthetic_person import create_pose

REFERENCE_DIRECTORY = Path(__file__).with_name("reference_images")
SIZE = QSize(960, 540)
LABELS = ("salute", "squat", "kick")
# Comparing block means tolerates another rasterizer's antialiasing, but no missing element.
BLOCK_PIXELS = 6
MAX_BLOCK_DIFFERENCE = 30


def create_person(person_id, action):
    joints = np.float32(create_pose(action, 0.4) + np.array([-1.3 * person_id, 0, 0]))
    return Person(person_id, joints, np.ones(len(COMMON), np.float32))


def create_scene(stage_layout):
    """Return three people: one in a taught movement, one with a guess, and one who is still."""
    graphs = np.sin(np.arange(3 * len(COMMON) ** 2) ** 1.5).reshape(3, len(COMMON), -1)
    graphs = np.float32(graphs * np.linspace(0.5, 1, len(COMMON)))
    idle = Reading(3, "still", None, 0, np.float32([0, 0, 0]), graphs, 0, False, "standing")
    acting = replace(idle, person=1, state="acting", label="salute", progress=0.6)
    scene = Scene(
        readings={
            1: replace(acting, scores=np.float32([0.9, 0.3, 0.1])),
            2: replace(idle, person=2, state="unknown", scores=np.float32([0, 0.4, 0])),
            3: idle,
        },
        counts={1: {"salute": 3, "kick": 1}, 2: {"squat": 12}, 3: {}},
        recent_events=(Event(2, "squat", 1, 2, 1), Event(1, "kick", 2, 3, 1)),
        motion_samples=tuple(MotionSample(i / 10, i % 9, i % 9 > 2) for i in range(40)),
        focused_person_id=1,
        challenge=Challenge("salute"),
        graph_layout=COMMON,
        labels=LABELS,
        show_counts=True,
        stage_layout=stage_layout,
    )
    people = (create_person(1, "wave"), create_person(2, "squat"), create_person(3, None))
    scheduled = ScheduledFrame(Frame(4.0, people, COMMON), 0, 0, False)
    scene.set_display_frame(DisplaySmoother().smooth_frame(scheduled, 0.1))
    return scene


def clear_layout_caches():
    for function in (
        text.elide_text,
        sprites._render_sprite,
        scoreboard._fit_rows,
        performer._project_motion,
    ):
        function.cache_clear()


@pytest.fixture(autouse=True)
def fixed_assets(qapp, monkeypatch):
    """Use Matplotlib's copy of DejaVu Sans without hinting, and a generated demonstration."""
    font_directory = Path(matplotlib.get_data_path(), "fonts", "ttf")
    for name in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"):
        assert QFontDatabase.addApplicationFont(str(font_directory / name)) >= 0

    def create_font(pixel_size, bold=False):
        font = QFont("DejaVu Sans")
        font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
        font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
        font.setPixelSize(max(1, round(pixel_size)))
        font.setBold(bold)
        return font

    monkeypatch.setattr(theme, "create_font", create_font)
    monkeypatch.setattr(theme, "em_to_pixels", lambda count=1.0: round(13 * count))
    motions = {"salute": np.float32([create_pose("wave", 0.4)])}
    monkeypatch.setattr(performer, "load_motions", lambda: motions)
    clear_layout_caches()
    yield
    clear_layout_caches()


def compute_block_means(image):
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    shape = (SIZE.height() // BLOCK_PIXELS, BLOCK_PIXELS, -1, BLOCK_PIXELS, 4)
    return np.frombuffer(image.constBits(), np.uint8).reshape(shape).mean((1, 3))


def measure_difference(image, stage_layout):
    """Return the largest difference from the reference, over all blocks and channels."""
    reference = QImage(str(REFERENCE_DIRECTORY / f"{stage_layout}.png"))
    return np.abs(compute_block_means(image) - compute_block_means(reference)).max()


@pytest.mark.parametrize("stage_layout", StageLayout)
def test_layout_matches_reference_image(stage_layout, tmp_path):
    image = render_image(create_scene(stage_layout), SIZE)
    actual_path = tmp_path / f"{stage_layout}.png"
    image.save(str(actual_path))
    assert measure_difference(image, stage_layout) <= MAX_BLOCK_DIFFERENCE, f"See {actual_path}"


@pytest.mark.parametrize("change", [{"layer": 1}, {"mirror": True}, {"recent_events": ()}], ids=str)
def test_reference_comparison_detects_changed_scene(change):
    image = render_image(replace(create_scene(StageLayout.STAGE), **change), SIZE)
    assert measure_difference(image, StageLayout.STAGE) > MAX_BLOCK_DIFFERENCE
