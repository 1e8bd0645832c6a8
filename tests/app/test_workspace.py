"""Tests of recording, labelling, teaching and training through the main window."""

import itertools

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox

from app.gui.library.export_dialog import ExportDialog
from app.gui.record.record_panel import LabelMode
from app.gui.state import Page
from capture.formats.session import get_video_path
from kinegraph import Library, convert, open_source
from tests import synthetic_person
from tests.app.helpers import LEFT_BUTTON, drop_files, get_frame_time

Key = Qt.Key
CONTROL = Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier
TRAINING_TIMEOUT_MS = 120_000


def list_sessions(window):
    return window.workspace.library.entries()


def get_recorded_seconds(window):
    return window.pipeline.recording_worker.elapsed_seconds


def start_recording(window, qtbot, action_names="", mode=LabelMode.TOGGLE):
    panel = window.workspace.record_panel
    window.live_page.tool_tabs.setCurrentWidget(panel)
    panel.actions_edit.setPlainText(action_names)
    panel.mode_combo.setCurrentIndex(mode)
    qtbot.mouseClick(panel.start_button, LEFT_BUTTON)


def stop_recording(window, qtbot, wait_until):
    """Stop the recording with Ctrl+R, and return its library entry."""
    qtbot.keyClick(window, Key.Key_R, CONTROL)
    wait_until(lambda: window.pipeline.recording_worker is None)
    return list_sessions(window)[-1]


def open_editor(window, path=None):
    page = window.workspace.library_page
    window.state.page_index.set_value(Page.LIBRARY)
    if path:
        page.session_list.select_session(path)
    page.editor.timeline.setFocus()
    return page.editor


def press_keys(qtbot, editor, *keys):
    """Send each key, or (key, modifier) tuple, to the editor's timeline."""
    for key in keys:
        qtbot.keyClick(editor.timeline, *(key if isinstance(key, tuple) else [key]))


def drag_mouse(qtbot, timeline, start, end):
    """Drag between two (time, person_id) positions."""
    qtbot.mousePress(timeline, LEFT_BUTTON, pos=timeline.map_to_point(*start).toPoint())
    qtbot.mouseMove(timeline, timeline.map_to_point(*end).toPoint())
    qtbot.mouseRelease(timeline, LEFT_BUTTON, pos=timeline.map_to_point(*end).toPoint())


def enter_name(qtbot, editor, name):
    assert editor.name_edit.hasFocus()
    editor.name_edit.insert(name)
    qtbot.keyClick(editor.name_edit, Key.Key_Return)


def read_stored_labels(editor):
    """Read (start, end, label, person_id) tuples from the open session's file."""
    with open_source(editor.path) as session:
        return [
            (round(segment.start, 1), round(segment.end, 1), segment.label, segment.person)
            for segment in session.info.labels
        ]


def find_wave_segment(path):
    return next(segment for segment in open_source(path).info.labels if segment.label == "wave")


def seek_before_wave(window, path, wait_until):
    """Play `path` from shortly before its wave."""
    wave = find_wave_segment(path)
    drop_files(window, path)
    source_picker = window.toolbar.source_picker
    wait_until(lambda: source_picker.currentText() == path.name and get_frame_time(window) >= 0)
    window.playback_controls.seek_to(wave.start - 0.8)
    wait_until(lambda: get_frame_time(window) > wave.start - 0.9)


def assert_wave_recognized(window, path, expected_label, wait_until):
    seek_before_wave(window, path, wait_until)
    wait_until(lambda: expected_label in [event.label for event in window.history.events])
    event = next(event for event in window.history.events if event.label == expected_label)
    wave = find_wave_segment(path)
    assert wave.start - 0.5 < (event.start + event.end) / 2 < wave.end + 0.5


@pytest.fixture
def editor(window):
    """The label editor, on a session that contains a wave and a kick."""
    recording = synthetic_person.create_recording(1.0, "wave", 2.0, "kick", 1.0, seed=4)
    return open_editor(window, Library().add(recording, "Ann"))


def test_workspace_action_taught_from_real_data_is_recognized_after_restart(
    public_data_root, create_window, qtbot, wait_until
):
    """Record, label, correct, teach, recognize, restart and recognize again."""
    training_path = public_data_root / "utkinect" / "joints_s01_e01.txt"
    test_path = public_data_root / "utkinect" / "joints_s01_e02.txt"
    action_name = "héllo <b>=/\"'"
    window = create_window(model=None)
    wave = find_wave_segment(training_path)

    seek_before_wave(window, training_path, wait_until)
    start_recording(window, qtbot, "typo")
    for toggle_time in (wave.start, wave.start + 1.5):  # The label deliberately ends too early.
        wait_until(lambda toggle_time=toggle_time: get_frame_time(window) >= toggle_time)
        qtbot.keyClick(window, Key.Key_1)
    wait_until(lambda: get_frame_time(window) > wave.end + 0.3)
    (segment,) = stop_recording(window, qtbot, wait_until).info.labels

    editor = open_editor(window)
    expected_end = segment.start + wave.end - wave.start
    drag_mouse(qtbot, editor.timeline, (segment.end - 0.01, None), (expected_end, None))
    press_keys(qtbot, editor, Key.Key_Return)
    enter_name(qtbot, editor, action_name)
    (corrected_segment,) = list_sessions(window)[0].info.labels
    assert corrected_segment.label == action_name
    assert corrected_segment.end == pytest.approx(expected_end, abs=0.05)

    qtbot.mouseClick(window.workspace.library_page.teach_button, LEFT_BUTTON)
    wait_until(lambda: action_name in window.loaded_model.model.labels)
    assert window.state.page_index.value == Page.LIVE
    assert "clap" in window.loaded_model.model.labels
    assert_wave_recognized(window, test_path, action_name, wait_until)
    window.close()
    assert_wave_recognized(create_window(model=None), test_path, action_name, wait_until)


def test_record_panel_held_key_labels_without_switching_layer(
    window, labeled_csv, qtbot, wait_until
):
    scene = window.viewport.scene
    drop_files(window, labeled_csv)
    wait_until(lambda: get_frame_time(window) >= 0)
    window.workspace.record_panel.subject_edit.setText("Zoë")
    start_recording(window, qtbot, "first\n\nsecond", LabelMode.HOLD)
    wait_until(lambda: get_recorded_seconds(window) > 0.2)
    qtbot.keyPress(window, Key.Key_2)
    wait_until(lambda: get_recorded_seconds(window) > 0.7 and "second" in scene.recording_status)
    qtbot.keyRelease(window, Key.Key_2)
    window.playback_controls.seek_to(0)
    wait_until(lambda: get_recorded_seconds(window) > 1.6)
    assert "skeletons only" in scene.recording_status
    assert scene.layer == 0

    entry = stop_recording(window, qtbot, wait_until)
    (segment,) = entry.info.labels
    assert (segment.label, entry.info.subject) == ("second", "Zoë")
    assert 0.2 < segment.start < segment.end < entry.duration_seconds
    assert not scene.recording_status
    qtbot.keyClick(window, Key.Key_2)
    wait_until(lambda: scene.layer == 1)


def test_record_panel_ctrl_k_saves_recent_frames(window, labeled_csv, qtbot, wait_until):
    drop_files(window, labeled_csv)
    wait_until(lambda: get_frame_time(window) > 1)
    qtbot.keyClick(window, Key.Key_K, CONTROL)
    wait_until(lambda: "Saved" in window.status_bar.currentMessage())
    with open_source(list_sessions(window)[0].path) as session:
        synthetic_person.assert_frames_equal(
            itertools.islice(session, 30), itertools.islice(open_source(labeled_csv), 30)
        )


def test_recording_status_indicates_video_and_camera_disconnection(
    create_window, stub_pose_options, fake_cameras, qtbot, wait_until
):
    image_shape = (368, 432, 3)
    fake_cameras.images = itertools.repeat(np.full(image_shape, 200, np.uint8))
    window = create_window(options=stub_pose_options)
    scene = window.viewport.scene
    window.open_source("webcam")
    wait_until(lambda: window.viewport.skeletons)
    window.workspace.record_panel.video_checkbox.setChecked(True)
    start_recording(window, qtbot)
    wait_until(lambda: "VIDEO" in scene.recording_status and get_recorded_seconds(window) > 0.5)
    fake_cameras.names = {}
    wait_until(lambda: "Poor tracking" in scene.recording_status)
    assert get_video_path(stop_recording(window, qtbot, wait_until).path).exists()
    assert open_editor(window).viewer.scene.display_frame.frame.image.shape == image_shape


def test_record_panel_without_source_shows_error(window, qtbot):
    start_recording(window, qtbot)
    assert "Choose a source" in window.banner.message_label.text()
    assert not list_sessions(window)


def test_teach_panel_add_and_remove_action_update_model_labels(window, tmp_path, qtbot, wait_until):
    session_path = tmp_path / "waves.kgs"
    convert(synthetic_person.create_recording(6.0, "wave", 4.0, "wave", 2.0), session_path)
    panel = window.workspace.teach_panel
    scene = window.viewport.scene
    window.live_page.tool_tabs.setCurrentWidget(panel)
    window.playback_controls.loop_button.setChecked(False)
    drop_files(window, session_path)
    wait_until(lambda: get_frame_time(window) >= 0)

    panel.name_edit.setText("hello")
    panel.repetitions_spin_box.setValue(1)
    qtbot.mouseClick(panel.start_button, LEFT_BUTTON)
    window.playback_controls.speed_combo.setCurrentIndex(3)
    wait_until(lambda: scene.prompt and scene.prompt.headline == "hello")
    wait_until(lambda: window.loaded_model.model.labels == (*synthetic_person.ACTIONS, "hello"))
    window.playback_controls.seek_to(11)
    window.pipeline.source_worker.replay.pause(False)
    wait_until(lambda: window.live_page.gallery.tiles["hello"].is_detected)

    panel.report_trained_checkbox.click()
    wait_until(lambda: window.loaded_model.model.labels == ("hello",))
    panel.action_list.setCurrentRow(0)
    qtbot.mouseClick(panel.forget_button, LEFT_BUTTON)
    wait_until(lambda: window.loaded_model.model.labels == synthetic_person.ACTIONS)


def test_editor_keyboard_edits_are_saved_and_undoable(editor, qtbot):
    wave, kick = read_stored_labels(editor)
    press_keys(qtbot, editor, Key.Key_Down, *[Key.Key_Right] * 16, Key.Key_Left, Key.Key_S)
    wave_halves = [(1.0, 1.5, "wave", None), (1.5, *wave[1:])]
    assert read_stored_labels(editor) == [*wave_halves, kick]

    seek_forward = (Key.Key_Right, SHIFT)
    press_keys(qtbot, editor, seek_forward, Key.Key_Up, Key.Key_Delete)
    press_keys(qtbot, editor, seek_forward, seek_forward, Key.Key_I)
    press_keys(qtbot, editor, *[Key.Key_Right] * 15, Key.Key_O)
    enter_name(qtbot, editor, "nod")
    assert read_stored_labels(editor) == [wave_halves[0], (3.5, 4.0, "nod", None), kick]

    press_keys(qtbot, editor, *[(Key.Key_Z, CONTROL)] * 9)
    assert read_stored_labels(editor) == [wave, kick]
    press_keys(qtbot, editor, (Key.Key_Y, CONTROL))
    assert read_stored_labels(editor) == [*wave_halves, kick]


def test_editor_mouse_drags_create_resize_and_move_labels(editor, qtbot):
    _, kick = read_stored_labels(editor)
    timeline = editor.timeline
    drag_mouse(qtbot, timeline, (3.9, 1), (3.0, 1))
    enter_name(qtbot, editor, "shrug")
    drag_mouse(qtbot, timeline, (1.01, None), (0.5, None))
    drag_mouse(qtbot, timeline, (3.5, 1), (3.7, None))
    stored_labels = read_stored_labels(editor)
    assert [(start, label, person_id) for start, _, label, person_id in stored_labels[:2]] == [
        (0.5, "wave", None),
        (3.2, "shrug", None),
    ]
    assert stored_labels[2] == kick
    assert editor.viewer.time == pytest.approx(3.7, abs=0.05)

    def measure_pixels_per_second():
        return timeline.map_to_point(4, None).x() - timeline.map_to_point(3, None).x()

    initial_scale = measure_pixels_per_second()
    press_keys(qtbot, editor, Key.Key_Plus)
    assert measure_pixels_per_second() == pytest.approx(1.5 * initial_scale)


def test_editor_propose_suggests_only_unlabeled_actions(editor, qtbot, wait_until):
    press_keys(qtbot, editor, Key.Key_Down, Key.Key_Delete, Key.Key_P)
    wait_until(lambda: editor.timeline.proposals)
    assert [proposal.label for proposal in editor.timeline.proposals] == ["wave"]
    assert len(read_stored_labels(editor)) == 1
    press_keys(qtbot, editor, Key.Key_A)
    assert [row[2:] for row in read_stored_labels(editor)] == [("wave", 1), ("kick", None)]
    assert not editor.timeline.proposals


def test_library_page_import_relabel_export_and_remove_update_files(
    window, editor, labeled_csv, tmp_path, wait_until, monkeypatch, trash_directory
):
    page = window.workspace.library_page
    drop_files(window, labeled_csv, tmp_path / "missing.csv")
    wait_until(lambda: len(page.session_list.visible_entries) == 2 and window.banner.isVisible())

    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("hi", True))
    page.controller.prompt_for_relabel("wave")
    wait_until(lambda: not window.workspace.tasks.pending_count)
    table = page.action_table
    rows = [table.topLevelItem(index) for index in range(table.topLevelItemCount())]
    assert [(row.text(0), row.text(1)) for row in rows] == [
        ("hi", "2"),
        ("kick", "1"),
        ("squat", "1"),
    ]

    page.session_list.search_edit.setText("squat")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    page.controller.prompt_for_export()
    page.findChild(ExportDialog).accept()
    wait_until(lambda: "Wrote 1" in window.status_bar.currentMessage())
    assert open_source(tmp_path / "export" / "take.csv").info.labels[0].label == "hi"
    assert open_source(labeled_csv).info.labels[0].label == "wave"

    page.session_list.select_session(Library().directory / "synthetic.kgs")
    monkeypatch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.Yes)
    page.controller.prompt_for_subject_removal()
    assert [entry.path.name for entry in page.session_list.visible_entries] == ["take.kgs"]
    assert [path.name for path in trash_directory.iterdir()] == ["synthetic.kgs"]


def test_train_page_cancel_and_resume_complete_during_playback(window, labeled_csv, qtbot):
    for seed in range(3):
        recording = synthetic_person.create_recording(0.5, "wave", 0.5, "kick", 0.5, seed=seed)
        Library().add(recording, f"subject {seed}")
    page = window.workspace.train_page
    directory = Library().directory

    def wait_until(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=TRAINING_TIMEOUT_MS)

    drop_files(window, labeled_csv)
    window.state.page_index.set_value(Page.TRAIN)
    page.epochs_spin_box.setValue(12)
    qtbot.mouseClick(page.start_button, LEFT_BUTTON)
    wait_until(lambda: list(directory.glob("*.checkpoint")))
    qtbot.mouseClick(page.start_button, LEFT_BUTTON)
    assert page.status_label.text() == "Cancelled."
    assert not list(directory.glob("*.safetensors"))

    qtbot.mouseClick(page.resume_button, LEFT_BUTTON)
    resume_time = get_frame_time(window)
    wait_until(lambda: "left" in page.status_label.text() and get_frame_time(window) != resume_time)
    assert not page.status_label.text().startswith("Epoch 1 ")
    wait_until(page.load_button.isEnabled)
    assert page.status_label.text().startswith(
        "Done: 100% of 2 cut clips right, on held-out subjects: subject "
    )
    assert page.results.event_scores_label.text().startswith("Event recall: ")
    plotted_epochs, _ = page.results.loss_curve.getData()
    assert plotted_epochs[-1] == 12
    assert not list(directory.glob("*.checkpoint"))

    matrix = page.results.confusion_matrix
    cell_center = matrix.visualItemRect(matrix.item(0, 0)).center()
    qtbot.mouseClick(matrix.viewport(), LEFT_BUTTON, pos=cell_center)
    assert page.results.caption_label.text().startswith("kick → kick")
    assert page.results.viewer.time > 2
    assert page.results.viewer.is_playing
    qtbot.mouseClick(page.load_button, LEFT_BUTTON)
    wait_until(lambda: window.loaded_model.model.labels == ("kick", "wave"))
