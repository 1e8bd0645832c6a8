"""Tests of the first launch: the demo source, the sensor bar and the action gallery."""

import subprocess
import sys
from itertools import combinations

import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter

from app.rendering.captions import CaptionRenderer
from app.rendering.skeletons import ProjectedSkeleton
from capture.skeleton.layouts import COMMON
from kinegraph import Recognizer
from tests import synthetic_person
from tests.app.helpers import LEFT_BUTTON, create_change_detector, drop_files

# Its argument is a directory for the settings.
WINDOW_SCRIPT = """
import os, sys, threading
from pathlib import Path
from app.runtime.torch_import import preload_torch_runtime
preload_torch_runtime()
from PySide6.QtWidgets import QApplication
from app.benchmarks.gui_driver import wait_until
from app.gui.main_window import MainWindow
from app.gui.state import Page
from capture.source import SourceOptions

threads = []
def record_import(event, arguments):
    if event == "import" and arguments[0] == "torch":
        threads.append(threading.current_thread())
sys.addaudithook(record_import)

application = QApplication([])
window = MainWindow(Path(sys.argv[1], "window.json"), "", SourceOptions(device="cpu"))
window.show()
window.open_source("demo")
wait_until(window, lambda: window.history.readings)
assert "torch" not in sys.modules
window.state.page_index.set_value(Page.INSPECT)
wait_until(window, lambda: window.inspector.controller.inspections)
assert threads and threading.main_thread() not in threads
assert len(window.inspector.controller.inspections[0].effects) == window.state.layer_count
os._exit(0)
"""


@pytest.fixture
def demo_window(create_window, stub_pose_options, wait_until):
    window = create_window(model=None, options=stub_pose_options)
    window.open_source("demo")
    wait_until(window.live_page.sensor_bar.isVisible)
    return window


def test_window_command_without_source_opens_demo(run_cli, monkeypatch):
    opened_sources = []

    def record_source(source, *_):
        opened_sources.append(source)
        return 0

    monkeypatch.setattr("app.gui.application.run_window", record_source)
    assert run_cli()[0] == 0
    assert run_cli("demo")[0] == 0
    assert opened_sources == ["demo", "demo"]


def test_window_imports_torch_only_for_inspector_and_off_gui_thread(tmp_path):
    Recognizer(device="cpu")  # Fills the cache of exported networks.
    command = [sys.executable, "-c", WINDOW_SCRIPT, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_demo_source_is_labeled_synthetic_and_marks_detected_actions(
    demo_window, qtbot, wait_until
):
    gallery = demo_window.live_page.gallery
    assert "synthetic" in demo_window.live_page.sensor_bar.message_label.text()
    assert "Synthetic" in demo_window.status_bar.source_label.text()
    assert demo_window.toolbar.source_picker.currentText() == "Demo performer"
    assert not demo_window.state.recent_sources.value

    wait_until(create_change_detector(gallery.tiles["squat"]))
    wait_until(lambda: gallery.tiles["wave"].is_detected)
    demo_window.playback_controls.play_button.click()
    detected_labels = {label for label, tile in gallery.tiles.items() if tile.is_detected}
    assert detected_labels == {event.label for event in demo_window.history.events}
    label_count = len(demo_window.loaded_model.model.labels)
    assert gallery.count_label.text() == f"{len(detected_labels)} of {label_count}"
    qtbot.mouseClick(gallery.clear_button, LEFT_BUTTON)
    assert gallery.count_label.text() == f"0 of {label_count}"


def test_sensor_bar_opens_camera_only_when_clicked(demo_window, fake_cameras, qtbot, wait_until):
    buttons = demo_window.live_page.sensor_bar.buttons
    assert [button.text() for button in buttons] == ["Use Front camera", "Use USB <b>webcam</b>"]
    assert fake_cameras.open_count == fake_cameras.delivered_count == 0
    qtbot.mouseClick(buttons[1], LEFT_BUTTON)
    wait_until(lambda: not demo_window.live_page.sensor_bar.isVisible())
    assert fake_cameras.open_count == 1
    assert demo_window.toolbar.source_picker.currentText() == "USB <b>webcam</b>"


def test_sensor_bar_with_kinect_lists_it_first(kinect_sdk, demo_window):
    assert demo_window.live_page.sensor_bar.buttons[0].text() == "Use Kinect v2"


def test_gallery_settings_filter_events_and_persist(
    window, labeled_csv, qtbot, wait_until, create_window
):
    qtbot.mouseClick(window.live_page.gallery.tiles["wave"], LEFT_BUTTON)
    qtbot.keyClick(window.live_page.settings_panel.sensitivity_slider.slider, Qt.Key.Key_PageUp)
    drop_files(window, labeled_csv)
    wait_until(lambda: window.history.events)
    assert window.history.events[0].label == "squat"
    assert window.live_page.gallery.count_label.text() == "1 of 2"
    assert window.pipeline.recognition_worker.recognizer.spotting.sensitivity == 0.55
    qtbot.keyClick(window, Qt.Key.Key_P)
    wait_until(lambda: not window.live_page.gallery.isVisible())
    window.close()

    reopened_window = create_window(model=None)
    assert reopened_window.state.detection_settings == window.state.detection_settings
    assert not reopened_window.live_page.gallery.isVisible()
    reopened_window.load_model("")
    wait_until(
        lambda: (
            tuple(reopened_window.live_page.gallery.tiles) != tuple(window.live_page.gallery.tiles)
        )
    )
    assert reopened_window.state.detection_settings.actions is None


def test_caption_renderer_coincident_skeletons_get_disjoint_captions(qapp):
    joints = synthetic_person.create_pose()
    positions = joints[:, :2] * -100 + 200
    skeleton = ProjectedSkeleton.from_positions(COMMON, positions, joints[:, 2], 100)
    image = QImage(400, 400, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        renderer = CaptionRenderer(painter, 20, QRectF(image.rect()))
        for _ in range(4):
            renderer.draw_warning(skeleton, "too small")
    rect_pairs = combinations(renderer.caption_rects, 2)
    assert not any(first.intersects(second) for first, second in rect_pairs)
