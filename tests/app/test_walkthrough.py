"""The manual's walk-through, from two videos to an export, in the main window.

If KINEGRAPH_SCREENSHOTS names a directory, a screenshot of each step is saved there.
"""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QLabel

from app.gui.library.export_dialog import ExportDialog
from app.gui.main_window import MainWindow
from app.gui.state import Page
from app.rendering.theme import apply_theme
from capture.skeleton.frame import Person, convert_pixels_to_joints
from capture.skeleton.layouts import COMMON
from capture.skeleton.segment import compute_iou
from capture.video.writer import VideoWriter
from kinegraph import Labelling, Library, SourceOptions
from tests import synthetic_person
from tests.app.helpers import drop_files, read_csv_rows
from tests.app.test_library_page import trigger_track_item
from tests.app.test_workspace import drag_mouse, enter_name, press_keys

FPS = 15
IMAGE_SHAPE = (270, 480, 3)
OBLIQUE_PROJECTION = np.array([[0.8, 0], [0, 1], [0.6, 0]])
SCRIPTS = {
    "Ann": (0.5, "wave", 0.8, "squat", 0.8, "wave", 5.0, "squat", 0.8, "wave", 0.8, "squat", 0.5),
    "Bo": (1.0, "squat", 1.0, "wave", 1.0),
}
HIDDEN_INTERVAL = (7.6, 11.2)  # Ann is out of view for so long that she returns with a new ID.
WALL_BRIGHTNESS = {"Ann": 150, "Bo": 190}
EPOCHS = 3
TIMEOUT_MS = 900_000  # Training has a low priority, so a busy machine delays it greatly.


class ScriptedEstimator:
    """Draws videos of scripted people, and returns their joints instead of estimating them."""

    title = "scripted poses"
    layout = COMMON
    depth = False

    def __init__(self):
        self.recordings = {
            name: synthetic_person.create_recording(*script, fps=FPS, seed=seed, layout=COMMON)
            for seed, (name, script) in enumerate(SCRIPTS.items())
        }

    def get_pixels(self, name, time):
        if HIDDEN_INTERVAL[0] < time < HIDDEN_INTERVAL[1]:
            return None
        (person,) = next(self.recordings[name].frames(time - 0.5 / FPS)).people
        joints = person.joints - person.joints[COMMON.parts.index("mid_hips")] * [0, 0, 1]
        return (np.array([240, 130]) - 115 * joints @ OBLIQUE_PROJECTION).astype(np.float32)

    def write_video(self, name, path):
        writer = VideoWriter(path)
        for frame in self.recordings[name]:
            image = np.full(IMAGE_SHAPE, WALL_BRIGHTNESS[name], np.uint8)
            image[215:] = (120, 95, 70)
            if (pixels := self.get_pixels(name, frame.time)) is not None:
                points = pixels.round().astype(int).tolist()
                for point, parent in zip(points, COMMON.parents, strict=True):
                    cv2.line(image, point, points[parent], (60, 60, 90), 20, cv2.LINE_AA)
            writer.write_image(frame.time, image)
        writer.close()
        return path

    def estimate_poses(self, time, image):
        name = min(SCRIPTS, key=lambda name: abs(WALL_BRIGHTNESS[name] - int(image[0, 0, 0])))
        if (pixels := self.get_pixels(name, time)) is None:
            return []
        confidence = np.ones(len(COMMON), np.float32)
        return [Person(0, convert_pixels_to_joints(pixels), confidence, pixels)]

    def reset_state(self):
        pass


@pytest.fixture
def shipped_window(qtbot, qapp, tmp_path):
    """A 1366x768 main window with the shipped model."""
    if not qapp.styleSheet():
        apply_theme(qapp)
    window = MainWindow(tmp_path / "window.json", None, SourceOptions(device="cpu"))
    qtbot.addWidget(window)
    with qtbot.waitActive(window):
        window.show()
        window.activateWindow()
    window.resize(1366, 768)
    return window


@pytest.fixture
def save_screenshot(qtbot, tmp_path):
    """A function that saves an image of a widget, without the temporary directories' names."""

    def save_image(widget, name):
        if directory := os.environ.get("KINEGRAPH_SCREENSHOTS"):
            for label in widget.findChildren(QLabel):
                for path in (tmp_path, Library().directory.parent):
                    label.setText(label.text().replace(f"{path}{os.sep}", ""))
            qtbot.wait(300)
            widget.grab().save(str(Path(directory, f"{name}.png")))

    return save_image


def is_match(actual, expected):
    iou = compute_iou((actual.start, actual.end), (expected.start, expected.end))
    return actual.label == expected.label and iou > 0.3


def test_walkthrough_from_videos_to_live_model_and_export(
    shipped_window, save_screenshot, qtbot, tmp_path, monkeypatch
):
    def wait_until(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    window = shipped_window
    page = window.workspace.library_page
    editor = page.editor
    estimator = ScriptedEstimator()
    monkeypatch.setattr("capture.sources.video.create_estimator", lambda *_, **__: estimator)
    videos = {name: estimator.write_video(name, tmp_path / f"{name}.mp4") for name in SCRIPTS}
    sessions = {name: Library().directory / f"{name}.kgs" for name in SCRIPTS}

    # Import.
    window.state.page_index.set_value(Page.LIBRARY)
    save_screenshot(window, "empty")
    drop_files(window, *videos.values())
    wait_until(lambda: len(page.session_list.visible_entries) == 2 and page.import_panel.isHidden())
    page.session_list.select_session(sessions["Ann"])
    wait_until(lambda: editor.timeline.person_ids == [1, 2])
    editor.viewer.seek_to(1.3)
    assert editor.viewer.scene.display_frame.frame.image.shape == IMAGE_SHAPE
    save_screenshot(window, "import")

    # Merge Ann's two tracks, and name the subjects.
    trigger_track_item(editor, "Person 2", "Merge into Person 1")
    for name in ("Bo", "Ann"):
        page.session_list.select_session(sessions[name])
        wait_until(lambda: editor.timeline.person_ids == [1])
        monkeypatch.setattr(QInputDialog, "getText", lambda *_, name=name, **__: (name, True))
        trigger_track_item(editor, "Person 1", "Name…")
    save_screenshot(window, "tracks")

    # Label one repetition of each action, and accept the proposals for the others.
    for label in estimator.recordings["Ann"].info.labels[:2]:
        page.session_list.select_session(sessions["Ann"])
        drag_mouse(qtbot, editor.timeline, (label.start, 1), (label.end, 1))
        enter_name(qtbot, editor, label.label)
        press_keys(qtbot, editor, Qt.Key.Key_F)
        wait_until(lambda: editor.timeline.proposals)
        editor.viewer.seek_to(editor.viewer.time + 0.7)
        save_screenshot(window, f"proposals-{label.label}")
        editor.proposal_bar.accept_all_button.click()
        editor.proposal_bar.next_button.click()
        editor.proposal_bar.accept_all_button.click()
    for name, path in sessions.items():
        pairs = zip(Labelling(path).labels, estimator.recordings[name].info.labels, strict=True)
        assert all(is_match(*pair) for pair in pairs)

    # Measure.
    page.session_list.select_session(sessions["Ann"])
    editor.measurement.toggle_button.click()
    editor.viewer.seek_to(3.7)
    wait_until(lambda: not window.workspace.tasks.pending_count)
    assert editor.measurement.plot.isVisible()
    save_screenshot(window, "angles")

    # Train without Bo.
    window.state.page_index.set_value(Page.TRAIN)
    train_page = window.workspace.train_page
    train_page.name_edit.setText("gym")
    train_page.subject_list.item(1).setCheckState(Qt.CheckState.Checked)
    train_page.epochs_spin_box.setValue(EPOCHS)
    train_page.start_button.click()
    wait_until(lambda: train_page.start_button.text() == "Train")
    save_screenshot(window, "train")
    assert train_page.status_label.text().endswith("on held-out subjects: Bo.")
    assert train_page.results.event_scores_label.text().startswith("Event recall: 100%")

    # Play the held-out video with the new model.
    train_page.load_button.click()
    wait_until(
        lambda: window.loaded_model and window.loaded_model.model.labels == ("squat", "wave")
    )
    drop_files(window, videos["Bo"])
    for label in estimator.recordings["Bo"].info.labels:  # It loops, in case frames are dropped.
        wait_until(lambda label=label: any(is_match(item, label) for item in window.history.events))
    save_screenshot(window, "live")

    # Export.
    window.state.page_index.set_value(Page.LIBRARY)
    page.session_list.table.selectAll()
    page.controller.prompt_for_export()
    dialog = page.findChild(ExportDialog)
    dialog.subject_list.item(1).setCheckState(Qt.CheckState.Checked)
    dialog.codes_checkbox.click()
    save_screenshot(dialog, "export")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    dialog.accept()
    wait_until(lambda: not window.workspace.tasks.pending_count)
    rows = read_csv_rows(tmp_path / "export" / "index.csv")
    assert sorted(row["subject"] for row in rows) == ["S001", "S002"]
    label_counts = {
        row["split"]: len(read_csv_rows(tmp_path / "export" / f"{row['session']}.labels.csv"))
        for row in rows
    }
    assert label_counts == {"train": 6, "test": 2}
