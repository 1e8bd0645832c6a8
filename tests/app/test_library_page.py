"""Tests of the Library page, without the main window."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox

from app.gui.library.export_dialog import ExportDialog
from app.gui.library.page import LibraryPage
from capture.formats.session import Session, get_video_path
from capture.formats.session_writer import SessionWriter
from kinegraph import Labelling, Library, SourceOptions
from recognition.offline.dataset_export import DATASET_SUFFIXES
from tests import synthetic_person
from tests.app.helpers import LEFT_BUTTON, count_pixels, read_csv_rows, select_item
from tests.app.test_workspace import drag_mouse, read_stored_labels
from tests.capture.test_track_edits import create_session, read_ids
from tests.capture.test_video_link import write_ramp_video

TIMEOUT_SECONDS = 30


def show_page(qtbot, page):
    qtbot.addWidget(page)
    page.resize(1300, 640)
    with qtbot.waitActive(page):
        page.show()
        page.activateWindow()
    return page


@pytest.fixture
def page(qtbot, tasks):
    return show_page(qtbot, LibraryPage(Library(), tasks, SourceOptions()))


def add_session(subject="Ann"):
    recording = synthetic_person.create_recording(1.0, "wave", 2.0, "kick", 1.0, seed=4)
    return Library().add(recording, subject)


def select_session(page, path):
    page.pending_selection = path
    page.reload_sessions()
    page.editor.timeline.setFocus()
    return page.editor


def trigger_track_item(editor, track_name, text):
    editor.track_menu.aboutToShow.emit()
    action = next(item for item in editor.track_menu.actions() if item.text() == track_name)
    next(item for item in action.parent().actions() if item.text() == text).trigger()


def test_new_label_opens_empty_name_field_and_letters_are_not_shortcuts(page, qtbot):
    editor = select_session(page, add_session())
    qtbot.keyClick(editor.timeline, Qt.Key.Key_Down)
    drag_mouse(qtbot, editor.timeline, (3.0, 1), (3.9, 1))
    assert (page.focusWidget(), editor.name_edit.text()) == (editor.name_edit, "")
    qtbot.keyClicks(editor.name_edit, "spa")
    qtbot.keyClick(editor.name_edit, Qt.Key.Key_Return)
    assert [row[2] for row in read_stored_labels(editor)] == ["wave", "spa", "kick"]
    assert page.focusWidget() is editor.timeline
    completer = editor.name_edit.completer()
    completer.setCompletionPrefix("WA")
    assert completer.currentCompletion() == "wave"


def test_time_fields_edit_label_and_revert_invalid_value(page, tasks, qtbot):
    editor = select_session(page, add_session())
    qtbot.keyClick(editor.timeline, Qt.Key.Key_Down)
    editor.start_spin_box.setValue(0.5)
    editor.end_spin_box.setValue(1.5)
    editor.end_spin_box.setValue(0.2)
    assert read_stored_labels(editor)[0] == (0.5, 1.5, "wave", None)
    assert editor.end_spin_box.value() == 1.5
    assert "must end after it starts" in tasks.errors[0]


def test_session_switch_disables_undo_and_clears_error(page, tasks, qtbot):
    first_path = add_session()
    editor = select_session(page, first_path)
    assert not editor.undo_button.isEnabled()
    for key in (Qt.Key.Key_Down, Qt.Key.Key_S, Qt.Key.Key_Delete):
        qtbot.keyClick(editor.timeline, key)
    assert editor.undo_button.isEnabled()
    assert tasks.errors
    select_session(page, add_session("Bo"))
    select_session(page, first_path)
    assert not editor.undo_button.isEnabled()
    assert not tasks.errors


def test_edit_conflict_shows_other_editors_labels(page, tasks, qtbot):
    editor = select_session(page, add_session())
    qtbot.keyClick(editor.timeline, Qt.Key.Key_Down)
    Labelling(editor.path).change(editor.timeline.selected_segment)
    editor.start_spin_box.setValue(0.5)
    assert "another editor" in tasks.errors[0]
    assert [label.label for label in editor.timeline.labels] == ["kick"]


def test_notes_edit_keeps_subject_from_other_process(page, qtbot):
    path = select_session(page, add_session()).path
    with SessionWriter(path) as writer:
        writer.set_metadata("Bo", None)
    page.notes_edit.setFocus()
    qtbot.keyClicks(page.notes_edit, "tired")
    qtbot.keyClick(page.notes_edit, Qt.Key.Key_Return)
    with Session(path) as session:
        assert (session.info.subject, session.info.notes) == ("Bo", "tired")
    assert page.subject_edit.text() == "Bo"


def test_playback_speed_scales_session_time(page, monkeypatch):
    editor = select_session(page, add_session())
    clock = [100.0]
    monkeypatch.setattr("app.gui.session_viewer.time.perf_counter", lambda: clock[0])
    bar = editor.playback_bar
    bar.speed_combo.setCurrentIndex(bar.speed_combo.count() - 1)
    bar.play_button.click()
    clock[0] += 0.75
    editor.viewer._advance_playback()
    assert editor.viewer.time == pytest.approx(3.0, abs=0.04)
    assert bar.play_button.text() == "Pause"
    clock[0] += 10
    editor.viewer._advance_playback()
    assert (editor.viewer.time, bar.play_button.text()) == (editor.viewer.span[1], "Play")


def test_position_slider_click_seeks_to_that_time(page, qtbot):
    editor = select_session(page, add_session())
    slider = editor.playback_bar.position_slider
    qtbot.mouseClick(slider, LEFT_BUTTON, pos=slider.rect().center())
    assert editor.viewer.time == pytest.approx(editor.viewer.span[1] / 2, abs=0.1)


def test_remove_subject_asks_which_of_sessions_subjects(page, monkeypatch):
    kept_path = add_session("Ann")
    shared_path = add_session("Ann")
    Labelling(shared_path).name_track(1, "Bo")
    select_session(page, shared_path)
    monkeypatch.setattr(QInputDialog, "getItem", lambda *arguments: (arguments[3][1], True))
    monkeypatch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.Yes)
    page.controller.prompt_for_subject_removal()
    assert [entry.path for entry in page.session_list.visible_entries] == [kept_path]


def test_step_frames_moves_by_one_frame_in_both_directions(page):
    viewer = select_session(page, add_session()).viewer
    times = []
    for frame_offset in (1, 1, 1, -1, 1):
        viewer.step_frames(frame_offset)
        times.append(viewer.time)
    assert times == pytest.approx([index / 30 for index in (1, 2, 3, 2, 3)])


def test_timeline_draws_color_per_action(page):
    timeline = select_session(page, add_session()).timeline
    wave_color, kick_color = map(timeline.get_action_color, ("wave", "kick"))
    assert abs(wave_color.hue() - kick_color.hue()) > 60
    assert min(count_pixels(timeline, wave_color), count_pixels(timeline, kick_color)) > 100


def test_track_menu_merges_names_and_undoes(page, wait_until, monkeypatch):
    Library().directory.mkdir()
    editor = select_session(page, create_session(Library().directory))

    wait_until(lambda: editor.timeline.person_ids == [1, 2, 3])
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("A & B", True))
    trigger_track_item(editor, "Person 1", "Name…")
    editor.viewer.seek_to(2)
    trigger_track_item(editor, "Person 3", "Merge into A && B")
    assert read_ids(editor.path)[0] == [[1, 2]] * 4
    assert [person.id for person in editor.viewer.scene.display_frame.frame.people] == [1, 2]
    assert editor.timeline.person_ids == [1, 2]
    editor.undo_button.click()
    assert editor.timeline.person_ids == [1, 2, 3]


def test_import_fills_list_shows_progress_and_cancels(page, labeled_csv, wait_until, monkeypatch):
    panel = page.import_panel
    resume_event = threading.Event()
    store_progress = panel._store_progress

    def block_in_second_file(fraction):
        store_progress(fraction)
        if fraction > 0.5 and list(Library().directory.glob("*.kgs")):
            resume_event.wait(TIMEOUT_SECONDS)

    monkeypatch.setattr(panel, "_store_progress", block_in_second_file)
    assert page.invitation.isVisible()
    page.controller.import_files([str(labeled_csv)] * 8)
    wait_until(lambda: page.session_list.visible_entries and panel.progress_bar.value() >= 50)
    assert panel.file_label.text() == "Importing 2 of 8: take.csv"
    assert not page.invitation.isVisible()
    panel.cancel_button.click()
    resume_event.set()
    wait_until(panel.isHidden)
    assert [path.name for path in Library().directory.iterdir()] == ["take.kgs"]


def test_moved_video_is_found_and_copied(
    page, tmp_path, stub_pose_options, wait_until, monkeypatch
):
    video_path = write_ramp_video(tmp_path / "take.mp4")
    session_path = Library().import_file(video_path, stub_pose_options)
    moved_path = video_path.rename(tmp_path / "moved.mp4")
    editor = select_session(page, session_path)
    editor.viewer.seek_to(0.3)
    assert editor.video_bar.status_label.text() == f"The video is missing: {video_path}"
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(moved_path), ""))
    editor.video_bar.find_button.click()
    assert editor.viewer.scene.display_frame.frame.image.mean() == pytest.approx(230, abs=4)
    editor.video_bar.copy_button.click()
    wait_until(editor.video_bar.isHidden)
    assert get_video_path(session_path).read_bytes() == moved_path.read_bytes()


def test_export_dialog_options_reach_dataset(page, tasks, tmp_path, wait_until, monkeypatch):
    add_session("Ann")
    Labelling(add_session("Ann")).name_track(1, "Bo")
    page.reload_sessions()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    page.controller.prompt_for_export()
    dialog = page.findChild(ExportDialog)
    format_combo = dialog.format_combo
    assert list(map(format_combo.itemData, range(format_combo.count()))) == list(DATASET_SUFFIXES)
    select_item(format_combo, "One pyskl pickle (.pkl)")
    dialog.subject_list.item(1).setCheckState(Qt.CheckState.Checked)
    dialog.codes_checkbox.click()
    dialog.key_checkbox.click()
    dialog.accept()
    wait_until(lambda: not tasks.pending_count)
    assert not tasks.errors
    codes = {row["name"]: row["code"] for row in read_csv_rows(tmp_path / "export key.csv")}
    rows = read_csv_rows(tmp_path / "export" / "index.csv")
    assert {(row["file"], row["subject"], row["split"]) for row in rows} == {
        ("actions.pkl", codes["Ann"], "train"),
        ("actions.pkl", codes["Bo"], "test"),
    }


def test_find_more_proposals_are_reviewed_across_sessions(page, tasks, qtbot, wait_until):
    recording = synthetic_person.create_recording(0.5, "wave", 0.5, "wave", 0.5, "wave", seed=5)
    recording.info = replace(recording.info, labels=())
    other_path = Library().add(recording)
    editor = select_session(page, add_session())
    bar = editor.proposal_bar
    qtbot.keyClick(editor.timeline, Qt.Key.Key_F)
    assert tasks.errors == ["Choose a label first, to find more like it."]
    for key in (Qt.Key.Key_Down, Qt.Key.Key_F):
        qtbot.keyClick(editor.timeline, key)
    wait_until(bar.next_button.isEnabled)
    assert bar.status_label.text() == "Proposals: 0 here, 3 in other sessions"
    bar.next_button.click()
    assert editor.path == other_path
    first, _, third = editor.timeline.proposals
    for key in (Qt.Key.Key_A, Qt.Key.Key_Delete, Qt.Key.Key_A):
        qtbot.keyClick(editor.timeline, key)
    assert Labelling(other_path).labels == (first, third)
    assert bar.isHidden()


def test_find_more_is_cancelled_by_closing_sessions(page, tasks, qtbot, wait_until):
    path = add_session()
    editor = select_session(page, path)
    editor.proposal_bar.find_similar([path], "absent action")
    page.close_sessions()
    wait_until(lambda: not tasks.pending_count)
    assert editor.proposal_bar.isHidden()
    assert not tasks.errors


def test_seek_shows_preview_then_original_image(
    page, tasks, tmp_path, stub_pose_options, wait_until, monkeypatch
):
    monkeypatch.setattr("capture.video.preview._MAX_DIRECT_SEEK_PIXELS", 0)
    video_path = write_ramp_video(tmp_path / "take.mp4")
    viewer = select_session(page, Library().import_file(video_path, stub_pose_options)).viewer
    wait_until(lambda: not tasks.pending_count)
    monkeypatch.setattr(viewer.preview, "read_image", lambda _: np.zeros((368, 432, 3), np.uint8))

    def get_brightness():
        return round(viewer.scene.display_frame.frame.image.mean(), -1)

    viewer.seek_to(0.4)
    assert (viewer.time, get_brightness()) == (pytest.approx(0.4), 0)
    wait_until(lambda: get_brightness() == 240)
    viewer.seek_to(0.1)
    viewer.start_playback()
    assert get_brightness() == 210
    wait_until(lambda: not viewer.is_playing)
    assert viewer.time == pytest.approx(0.5)


def test_seek_past_preview_hides_image_until_original_is_decoded(
    page, tasks, tmp_path, stub_pose_options, wait_until
):
    video_path = write_ramp_video(tmp_path / "take.mp4")
    viewer = select_session(page, Library().import_file(video_path, stub_pose_options)).viewer
    wait_until(lambda: not tasks.pending_count)
    viewer.preview = SimpleNamespace(end_time=0.0)

    def get_state():
        scene = viewer.scene
        return scene.skeleton_only, round(scene.display_frame.frame.image.mean(), -1)

    viewer.seek_to(0.4)
    assert (viewer.time, viewer.scene.skeleton_only) == (pytest.approx(0.4), True)
    wait_until(lambda: get_state() == (False, 240))
    viewer.seek_to(0.1)
    viewer.step_frames(1)
    assert get_state() == (False, 220)


def test_delete_session_waits_for_its_cancelled_reader(page, tasks, monkeypatch):
    is_reading = threading.Event()

    def read_until_cancelled(source):
        is_reading.set()
        while list(source):
            pass
        is_reading.clear()
        return {}

    monkeypatch.setattr("app.gui.library.editor.compute_motion_curves", read_until_cancelled)
    path = add_session()
    select_session(page, path)
    assert is_reading.wait(30)
    page.controller.delete_selected_sessions()
    assert not (is_reading.is_set() or path.exists() or tasks.errors)


def test_report_and_measure_write_files(page, tasks, tmp_path, wait_until, monkeypatch):
    select_session(page, add_session())
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "week"), ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    page.controller.prompt_for_report()
    page.controller.prompt_for_measurement()
    wait_until(lambda: not tasks.pending_count)
    assert not tasks.errors
    assert "kick" in (tmp_path / "week.html").read_text("utf-8")
    assert "left_knee_flexion" in read_csv_rows(tmp_path / "synthetic angles.csv")[0]
