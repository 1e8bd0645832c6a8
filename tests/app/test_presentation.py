"""Full screen, person filters, outputs and accessibility."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtWidgets import QAbstractButton, QApplication, QInputDialog, QTreeWidgetItemIterator

from app.gui.shortcut_dialog import ShortcutDialog
from app.rendering import theme
from kinegraph import KinegraphError, convert
from tests import synthetic_person
from tests.app.helpers import (
    LEFT_BUTTON,
    count_pixels,
    drop_files,
    read_csv_rows,
    read_video_frames,
)

Key = Qt.Key
CONTROL = Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier
DISPLAY_GAMMA = 2.2


@pytest.fixture
def two_person_window(window, wait_until, tmp_path):
    """The window, playing person 1 who waves twice beside person 2 who squats twice."""
    recordings = (
        synthetic_person.create_recording(*[0.6, action, 0.6] * 2) for action in ("wave", "squat")
    )
    convert(synthetic_person.merge_recordings(*recordings), tmp_path / "pair.kgs")
    drop_files(window, tmp_path / "pair.kgs")
    wait_until(
        lambda: len(window.viewport.skeletons) == 2 and window.history.focused_person_id == 1
    )
    return window


def list_library_files(window, pattern):
    return list(window.workspace.library.directory.glob(pattern))


def test_full_screen_shares_scene_and_shortcuts(paused_window, qtbot, wait_until):
    full_screen = enter_full_screen(paused_window, qtbot, wait_until)
    assert full_screen.isFullScreen()
    assert full_screen.scene is paused_window.viewport.scene
    assert paused_window.isVisible()
    assert count_pixels(full_screen, theme.EDGE, 60) > 0
    qtbot.keyClick(full_screen, Key.Key_G)
    assert count_pixels(full_screen, theme.EDGE, 60) == 0
    qtbot.keyClick(full_screen, Key.Key_Escape)
    action = paused_window.menus.actions["full_screen"]
    wait_until(lambda: not full_screen.isVisible() and not action.isChecked())


def enter_full_screen(window, qtbot, wait_until):
    full_screen = window.presentation.window
    qtbot.keyClick(window, Key.Key_F)
    wait_until(lambda: full_screen.isActiveWindow() and full_screen.skeletons)
    return full_screen


@pytest.mark.parametrize("is_covered", [True, False], ids=["one screen", "two screens"])
def test_full_screen_paints_main_viewport_only_if_uncovered(
    two_person_window, qtbot, wait_until, is_covered
):
    window = two_person_window
    full_screen = enter_full_screen(window, qtbot, wait_until)
    if not is_covered:
        window.activateWindow()
        wait_until(window.isActiveWindow)
    qtbot.waitSignals([full_screen.painted] * 3, timeout=30_000).wait()
    paints = []
    full_screen.painted.connect(lambda: paints.append("full screen"))
    window.viewport.painted.connect(lambda: paints.append("main"))
    wait_until(lambda: paints.count("full screen") > 5 and (is_covered or "main" in paints))
    assert ("main" in paints) != is_covered


def test_full_screen_records_by_key_and_escape_keeps_recording(
    two_person_window, qtbot, wait_until
):
    controller = two_person_window.workspace.recording_controller
    full_screen = enter_full_screen(two_person_window, qtbot, wait_until)
    qtbot.keyClick(full_screen, Key.Key_R, CONTROL)
    wait_until(lambda: full_screen.scene.recording_status)
    qtbot.keyClick(full_screen, Key.Key_Escape)
    assert not full_screen.isVisible()
    assert controller.is_recording


def test_mirror_flips_view_and_keeps_prediction(paused_window, qtbot, wait_until):
    viewport = paused_window.viewport
    previous_positions = viewport.skeletons[1].positions
    qtbot.keyClick(paused_window, Key.Key_M)
    wait_until(lambda: viewport.skeletons[1].positions is not previous_positions)
    expected_x = viewport.width() - previous_positions[:, 0]
    np.testing.assert_allclose(viewport.skeletons[1].positions[:, 0], expected_x, atol=1)
    assert paused_window.history.focused_reading.label == "wave"


def test_person_lock_filters_events_and_records_everyone(two_person_window, qtbot, wait_until):
    window = two_person_window
    qtbot.keyClick(window, Key.Key_N)
    qtbot.keyClick(window, Key.Key_K)
    wait_until(lambda: list(window.history.readings) == list(window.viewport.skeletons) == [2])
    wait_until(lambda: window.history.events)
    assert {event.label for event in window.history.events} == {"squat"}
    assert len(window.pipeline.recent_frames[-1].frame.people) == 2
    qtbot.keyClick(window, Key.Key_K)
    wait_until(lambda: len(window.history.readings) == 2)


def test_zone_excludes_neighbor_until_widened(two_person_window, qtbot, wait_until):
    qtbot.keyClick(two_person_window, Key.Key_Z)
    wait_until(lambda: list(two_person_window.history.readings) == [1])
    for _ in range(8):
        qtbot.keyClick(two_person_window, Key.Key_BracketRight)
    wait_until(lambda: len(two_person_window.history.readings) == 2)


def test_teach_tab_typed_name_triggers_no_shortcut(two_person_window, qtbot, wait_until):
    tab_bar = two_person_window.live_page.tool_tabs.tabBar()
    name_edit = two_person_window.workspace.teach_panel.name_edit
    qtbot.mouseClick(tab_bar, LEFT_BUTTON, pos=tab_bar.tabRect(2).center())
    wait_until(name_edit.hasFocus)
    qtbot.keyClicks(QApplication.focusWidget(), "arms out")
    assert name_edit.text() == "arms out"
    assert not two_person_window.viewport.scene.mirror


def test_repetition_counter_keys_show_and_clear_counts(two_person_window, qtbot, wait_until):
    viewport = two_person_window.viewport
    controls = two_person_window.playback_controls
    color = theme.get_person_color(2)
    controls.loop_button.setChecked(False)
    wait_until(lambda: viewport.scene.counts == {1: {"wave": 2}, 2: {"squat": 2}})
    wait_until(lambda: controls.play_button.text() == "Play")
    baseline_count = count_pixels(viewport, color)
    qtbot.keyClick(two_person_window, Key.Key_T)
    assert count_pixels(viewport, color) > baseline_count + 30
    qtbot.keyClick(two_person_window, Key.Key_C)
    assert count_pixels(viewport, color) == baseline_count


def test_snapshot_skeleton_only_omits_camera_image(paused_window, qtbot, wait_until):
    window = paused_window
    display_frame = window.pipeline.display_frame
    red_frame = replace(display_frame.frame, image=np.full((9, 16, 3), (255, 0, 0), np.uint8))
    scheduled = replace(display_frame.scheduled, frame=red_frame)
    window.pipeline.display_frame = replace(display_frame, scheduled=scheduled)
    wait_until(lambda: window.viewport.scene.display_frame.frame is red_frame)
    for file_count, key in enumerate((Key.Key_G, Key.Key_H), 1):
        qtbot.keyClick(window, key)
        qtbot.keyClick(window, Key.Key_S, CONTROL)
        wait_until(lambda count=file_count: len(list_library_files(window, "*.png")) == count)
    images = [QImage(str(path)) for path in list_library_files(window, "*.png")]
    corner_reds = sorted(image.pixelColor(5, 5).red() for image in images)
    assert corner_reds == [theme.BACKGROUND.red(), pytest.approx(0.7 * 255, abs=1)]


def test_outputs_start_disabled_and_finish_files_on_close(
    window, labeled_csv, qtbot, wait_until, osc_receiver, monkeypatch, create_window
):
    address = f"127.0.0.1:{osc_receiver.port}"
    assert window.output_controller.summary == ""
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: (str(osc_receiver.port), True))
    for key in (Key.Key_U, Key.Key_E):
        qtbot.keyClick(window, key, CONTROL)
    qtbot.keyClick(window, Key.Key_R, CONTROL | SHIFT)
    assert window.status_bar.outputs_label.text() == f"OSC to {address}  ·  CSV  ·  VIDEO"
    drop_files(window, labeled_csv)
    wait_until(lambda: window.history.events)
    window.close()
    assert osc_receiver.get_messages("/kinegraph/event")[0][:2] == [1, "wave"]
    (events_path,) = list_library_files(window, "*.events.csv")
    (summary_path,) = list_library_files(window, "*.summary.csv")
    first_event = read_csv_rows(events_path)[0]
    assert first_event["label"] == read_csv_rows(summary_path)[0]["label"] == "wave"
    assert first_event["source"] == str(labeled_csv)
    assert read_video_frames(*list_library_files(window, "*.mp4"))[-1][0] > 2
    reopened = create_window()
    assert reopened.output_controller.summary == ""
    assert reopened.state.osc_address.value == address


def test_output_error_shows_banner_and_recognition_continues(two_person_window, wait_until):
    def raise_disk_full(*_):
        raise KinegraphError("No space left.")

    controller = two_person_window.output_controller
    message_label = two_person_window.banner.message_label
    controller.set_csv_enabled(True)
    controller.csv_output.add = raise_disk_full
    wait_until(lambda: message_label.text() == "No space left." and not controller.summary)
    wait_until(lambda: two_person_window.history.events)


def test_video_stopped_is_reported_as_saved(paused_window, wait_until):
    paused_window.output_controller.set_video_enabled(True)
    paused_window.output_controller.set_video_enabled(False)
    wait_until(lambda: paused_window.status_bar.currentMessage().startswith("Saved"))
    assert read_video_frames(*list_library_files(paused_window, "*.mp4"))


def test_video_write_error_is_not_reported_as_saved(window, wait_until, monkeypatch):
    def raise_disk_full(*_, **__):
        raise KinegraphError("No space left.")

    monkeypatch.setattr("capture.video.writer.VideoWriter.write_image", raise_disk_full)
    window.output_controller.set_video_enabled(True)
    wait_until(lambda: window.banner.isVisible() and not window.output_controller.summary)
    assert "No space left." in window.banner.message_label.text()
    assert "Saved" not in window.status_bar.currentMessage()


def test_shortcut_dialog_lists_each_menu_key_once(window, qtbot):
    qtbot.keyClick(window, Key.Key_F1)
    rows = QTreeWidgetItemIterator(window.findChild(ShortcutDialog).menu_table)
    listed_keys = [row.value().text(0) for row in rows if row.value().parent()]
    shortcuts = [action.shortcut() for action in window.menus.actions.values()]
    native_format = QKeySequence.SequenceFormat.NativeText
    assert listed_keys == [key.toString(native_format) for key in shortcuts if key.count()]


def test_tab_key_reaches_every_button_and_enter_activates(paused_window, qtbot):
    paused_window.state.show_settings.set_value(True)
    focused_widgets = set()
    for _ in range(80):
        qtbot.keyClick(QApplication.focusWidget(), Key.Key_Tab)
        focused_widgets.add(QApplication.focusWidget())
    buttons = {
        button
        for button in paused_window.findChildren(QAbstractButton)
        if button.isVisible() and button.isEnabled()
    }
    # A button group is a single tab stop; the arrow keys move within it.
    layer_buttons = set(paused_window.live_page.side_panel.graph_panel.layer_buttons.buttons())
    assert buttons - layer_buttons <= focused_widgets
    assert layer_buttons & focused_widgets
    checkbox = paused_window.live_page.settings_panel.checkboxes["show_raw"]
    checkbox.setFocus()
    qtbot.keyClick(checkbox, Key.Key_Return)
    assert paused_window.viewport.scene.show_raw
    assert paused_window.pipeline.source_worker.replay.paused


def test_inspector_keeps_viewport_and_accepts_keys(paused_window, qtbot, wait_until):
    qtbot.keyClick(paused_window, Key.Key_I)
    page = paused_window.inspector
    wait_until(lambda: page.layers_view.renderer)
    assert paused_window.viewport.isVisible()
    for key in (Key.Key_Down, Key.Key_Left, Key.Key_Return):
        qtbot.keyClick(page.layers_view, key)
    qtbot.keyClick(page.layers_view, Key.Key_Return, SHIFT)
    assert (page.selected_edge, page.selected_joint) == ((2, 1, 14), 1)


def compute_min_color_distance(colors, simulation_matrix):
    """Return the smallest pairwise RGB distance (at most 441) under a color vision deficiency."""
    linear_rgb = (np.array([color.getRgb()[:3] for color in colors]) / 255) ** DISPLAY_GAMMA
    simulated = 255 * (linear_rgb @ np.array(simulation_matrix).T).clip(0, 1) ** (1 / DISPLAY_GAMMA)
    distances = np.linalg.norm(simulated[:, None] - simulated, axis=-1)
    return distances[np.triu_indices(len(colors), 1)].min()


@pytest.mark.parametrize(
    "simulation_matrix",  # Machado, Oliveira and Fernandes 2009.
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
    ids=["protanopia", "deuteranopia", "tritanopia"],
)
def test_palette_color_vision_deficiency_stays_distinguishable(simulation_matrix):
    colors = [*map(theme.get_person_color, range(1, 7)), theme.EDGE]
    assert compute_min_color_distance(colors, simulation_matrix) > 40


QUIT_DURING_SNAPSHOT_SCRIPT = """
import sys, time
import platformdirs
from pathlib import Path
from app.cli.main import main
from app.gui.live import output_controller
from app.gui.main_window import MainWindow

def render_with_delay(*arguments, render_image=output_controller.render_image):
    time.sleep(0.5)
    return render_image(*arguments)

def save_snapshot_and_close(window):
    window.output_controller.save_snapshot()
    window.close()

platformdirs.user_documents_path = platformdirs.user_config_path = lambda *_, **__: Path.cwd()
output_controller.render_image = render_with_delay
MainWindow._poll_pipeline = save_snapshot_and_close
sys.exit(main([]))
"""

QUIT_DURING_INSPECTION_SCRIPT = """
import sys, time
import platformdirs
from pathlib import Path
from app.cli.main import main
from app.gui.main_window import MainWindow

def submit_task_and_close(window):
    assert sys.getswitchinterval() < 0.001
    window.inspector.controller.tasks.submit_task(lambda: time.sleep(600), print)
    window.close()

platformdirs.user_documents_path = platformdirs.user_config_path = lambda *_, **__: Path.cwd()
MainWindow._poll_pipeline = submit_task_and_close
sys.exit(main([]))
"""


def assert_script_succeeds(script, working_directory):
    command = [sys.executable, "-c", script]
    result = subprocess.run(
        command, cwd=working_directory, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0
    assert "Traceback" not in result.stderr


def test_quit_during_snapshot_waits_for_file(tmp_path):
    assert_script_succeeds(QUIT_DURING_SNAPSHOT_SCRIPT, tmp_path)
    assert len(list(tmp_path.glob("Kinegraph/*.png"))) == 1


def test_quit_during_long_inspection_exits_and_saves_settings(tmp_path):
    assert_script_succeeds(QUIT_DURING_INSPECTION_SCRIPT, tmp_path)
    assert (tmp_path / "window.json").exists()
