"""Pages, the toolbar, keys and focus, the timeline, counts, and cancelling Teach."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog

from app.gui.actions import Scope, list_actions
from app.gui.inspector.ablation_panel import AblationPanel
from app.gui.state import Page
from app.rendering import theme
from app.rendering.history import ResultHistory
from app.rendering.scene import StageLayout
from capture.sources.demo import open_demo
from kinegraph import KinegraphError, convert
from recognition.events import Event, Update
from recognition.inspection.surgery import Edge
from tests import synthetic_person
from tests.app.helpers import LEFT_BUTTON, count_pixels, drop_files, get_frame_time, select_item

Key = Qt.Key


def click_tab(qtbot, tab_bar, index):
    qtbot.mouseClick(tab_bar, LEFT_BUTTON, pos=tab_bar.tabRect(index).center())
    QApplication.processEvents()


def test_page_tabs_and_keys_show_each_page(window, qtbot):
    tabs = window.toolbar.page_tabs
    assert [tabs.tabText(page) for page in Page] == ["Live", "Library", "Train", "Inspect"]
    workspace = window.workspace
    widgets = (
        window.live_page.side_panel,
        workspace.library_page,
        workspace.train_page,
        window.inspector,
    )
    for page, key in zip(Page, (Key.Key_F5, Key.Key_F6, Key.Key_F7, Key.Key_F8), strict=True):
        qtbot.keyClick(window, key)
        assert tabs.currentIndex() == page
        assert [widget for widget in widgets if widget.isVisible()] == [widgets[page]]
        assert window.toolbar.source_picker.isVisible() == page.shows_source
    qtbot.keyClick(window, Key.Key_I)
    assert window.live_page.side_panel.isVisible()
    click_tab(qtbot, tabs, Page.INSPECT)
    assert window.inspector.isVisible()
    assert window.viewport.isVisible()


@pytest.mark.parametrize(
    ("page", "expected_page"), [(Page.INSPECT, Page.INSPECT), (Page.TRAIN, Page.LIVE)]
)
def test_restart_restores_only_pages_that_show_source(window, create_window, page, expected_page):
    window.state.page_index.set_value(page)
    window.close()
    reopened = create_window()
    assert reopened.toolbar.page_tabs.currentIndex() == expected_page
    assert reopened.viewport.isVisible()


def test_layout_key_cycles_layouts_and_challenge_key_skips(paused_window, qtbot):
    window = paused_window
    scene = window.viewport.scene
    window.state.set_label_enabled("kick", False)
    assert scene.challenge_labels == ["wave", "squat"]
    qtbot.keyClick(window, Key.Key_V)
    assert scene.stage_layout is StageLayout.CHALLENGE
    assert scene.challenge.label == "wave"
    qtbot.keyClick(window, Key.Key_PageDown)
    assert scene.challenge.label == "squat"
    qtbot.keyClick(window, Key.Key_V)
    assert window.toolbar.layout_combo.currentText() == "How it works"
    assert not window.live_page.side_panel.isVisible()
    select_item(window.toolbar.layout_combo, "Stage")
    assert scene.stage_layout is StageLayout.STAGE
    assert window.live_page.side_panel.isVisible()


def test_tool_tabs_show_every_title(window):
    tab_bar = window.live_page.tool_tabs.tabBar()
    assert tab_bar.sizeHint().width() <= window.live_page.tool_tabs.width()


def test_redo_key_listed_first_is_documented_one():
    (redo,) = (spec for spec in list_actions(Scope.LABEL_TIMELINE) if spec.id == "redo")
    assert redo.keys[0] == "Ctrl+Shift+Z"


def test_space_toggles_playback_whichever_control_has_focus(paused_window, qtbot):
    window = paused_window
    replay = window.pipeline.source_worker.replay
    for index in (2, 0):  # Teach, then Things to try.
        click_tab(qtbot, window.live_page.tool_tabs.tabBar(), index)
    assert QApplication.focusWidget() is window.viewport
    for widget in (
        window.viewport,
        window.live_page.gallery.tiles["wave"],
        window.toolbar.record_button,
    ):
        was_paused = replay.paused
        widget.setFocus()
        qtbot.keyClick(widget, Key.Key_Space)
        assert replay.paused != was_paused
    assert not window.state.disabled_labels.value
    assert window.pipeline.recording_worker is None


def test_source_picker_with_focus_selects_nothing_by_key(window, qtbot):
    picker = window.toolbar.source_picker
    selected_names = []
    picker.selected.connect(selected_names.append)
    picker.setFocus()
    for key in (Key.Key_U, Key.Key_D, Key.Key_PageDown, Key.Key_Home):
        qtbot.keyClick(picker, key)
    qtbot.keyClick(picker, Key.Key_Return)
    assert picker.view().isVisible()
    assert not selected_names
    picker.hidePopup()


def test_source_picker_network_camera_opens_typed_address(window, monkeypatch):
    address = "rtsp://user:secret@127.0.0.1:8554/stream"
    opened_names = []
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: (f" {address}", True))
    monkeypatch.setattr(window.pipeline, "open_source", lambda name, _: opened_names.append(name))
    select_item(window.toolbar.source_picker, "Open a network camera…")
    assert opened_names == [address]
    assert "secret" not in window.viewport.scene.hint


def test_toolbar_buttons_follow_presentation_and_recording(window, labeled_csv, qtbot, wait_until):
    toolbar = window.toolbar
    qtbot.mouseClick(toolbar.record_button, LEFT_BUTTON)
    assert "Choose a source" in window.banner.message_label.text()
    assert not toolbar.record_button.isChecked()
    drop_files(window, labeled_csv)
    wait_until(lambda: get_frame_time(window) >= 0)
    qtbot.mouseClick(toolbar.record_button, LEFT_BUTTON)
    assert toolbar.record_button.text() == "Stop"
    wait_until(lambda: window.pipeline.recording_worker.elapsed_seconds > 0)
    qtbot.mouseClick(toolbar.record_button, LEFT_BUTTON)
    wait_until(lambda: not toolbar.record_button.isChecked())
    assert len(window.workspace.library.entries()) == 1

    qtbot.mouseClick(toolbar.present_button, LEFT_BUTTON)
    assert window.presentation.window.isVisible()
    assert toolbar.present_button.isChecked()
    window.presentation.window.close()
    wait_until(lambda: not toolbar.present_button.isChecked())


def test_sensor_bar_without_sensor_offers_file(window, labeled_csv, qtbot, wait_until, monkeypatch):
    monkeypatch.setattr("app.gui.live.sensor_bar.list_cameras", list)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(labeled_csv), ""))
    window.open_source("demo")
    wait_until(window.live_page.sensor_bar.isVisible)
    (button,) = window.live_page.sensor_bar.buttons
    qtbot.mouseClick(button, LEFT_BUTTON)
    wait_until(lambda: window.toolbar.source_picker.currentText() == labeled_csv.name)


def test_banner_keeps_layout_and_hides_on_page_change(window, wait_until):
    wait_until(lambda: window.height() == 700)
    geometry = window.viewport.geometry()
    window.workspace.tasks.failed.emit("No space left.")
    wait_until(window.banner.isVisible)
    assert window.viewport.geometry() == geometry
    window.state.page_index.set_value(Page.LIBRARY)
    assert not window.banner.isVisible()


def test_position_slider_click_seeks_to_cursor(paused_window, qtbot, wait_until):
    slider = paused_window.playback_controls.position_slider
    position = QPoint(round(0.6 * slider.width()), slider.height() // 2)
    qtbot.mouseClick(slider, LEFT_BUTTON, pos=position)
    expected_seconds = 0.6 * slider.maximum() / 1000
    wait_until(lambda: get_frame_time(paused_window) == pytest.approx(expected_seconds, abs=0.08))


def test_edge_plot_is_broken_at_gap_left_by_seek(qtbot):
    panel = AblationPanel()
    qtbot.addWidget(panel)
    panel._weights_by_time = dict.fromkeys((0.0, 0.1, 5.0, 5.1), np.ones((1, 2, 2), np.float32))
    panel.plot_edge(Edge(0, 0, 1))
    path = panel.weight_curve.curve.getPath()
    elements = [path.elementAt(index) for index in range(path.elementCount())]
    assert [element.x for element in elements if element.isLineTo()] == [0.1, 5.1]


def test_model_change_while_paused_shows_scores(paused_window, model_file, wait_until):
    window = paused_window
    previous_model = window.loaded_model
    paused_time = get_frame_time(window)
    window.load_model(str(model_file))
    wait_until(lambda: window.loaded_model is not previous_model and window.history.readings)
    wait_until(lambda: not window.display.stale_panels)
    assert window.live_page.side_panel.score_bars.rows
    assert get_frame_time(window) == paused_time


@pytest.mark.parametrize("person_count", [3, 6])
def test_timeline_shows_text_of_each_person(window, wait_until, person_count):
    window._poll_timer.stop()
    person_ids = range(1, person_count + 1)
    history = ResultHistory()
    history.add_update(Update(5, (), tuple(Event(id_, "wave", 1, 4, 1) for id_ in person_ids)))
    timeline = window.live_page.timeline
    timeline.show_history(5, open_demo().info, history)
    wait_until(lambda: timeline.height() >= timeline.minimumHeight())
    assert timeline.row_titles[:person_count] == [f"Person {id_}" for id_ in person_ids]
    timeline.grab()  # The plot resizes its items when it is painted.
    row_height = 1 / timeline._plot.getViewBox().viewPixelSize()[1]
    assert row_height >= theme.em_to_pixels()
    for person_id in person_ids:
        color = theme.get_person_color(person_id)
        pixel_count = count_pixels(timeline, color)
        spans = timeline.predicted_lane.spans
        spans[person_id - 1] = spans[person_id - 1]._replace(text="")
        assert count_pixels(timeline, color) > pixel_count + 20


def test_window_with_six_people_and_angle_plot_fits_laptop_screen(window, wait_until, tmp_path):
    recordings = [synthetic_person.create_recording(1.0)] * 6
    convert(synthetic_person.merge_recordings(*recordings), tmp_path / "six.kgs")
    drop_files(window, tmp_path / "six.kgs")
    timeline = window.live_page.timeline
    wait_until(lambda: len(timeline.row_titles) == 6)
    window.state.angle_names.set_value(("trunk_inclination",))
    wait_until(lambda: timeline.row_titles == ["Person 1"])
    assert window.minimumSizeHint().height() <= 700


def test_osc_counts_equal_displayed_counts(window, labeled_csv, qtbot, wait_until, osc_receiver):
    def wait_for_wave_counts(expected_counts):
        address = "/kinegraph/count/wave"
        wait_until(lambda: osc_receiver.get_messages(address) == [[n] for n in expected_counts])
        assert window.live_page.gallery.tiles["wave"].event_count == expected_counts[-1]

    window.state.loop.set_value(False)
    drop_files(window, labeled_csv)
    wait_until(lambda: window.history.events)
    window.output_controller.set_osc_address(str(osc_receiver.port))
    wait_for_wave_counts([1])
    qtbot.keyClick(window, Key.Key_C)
    wait_for_wave_counts([1, 0])
    drop_files(window, labeled_csv)
    wait_for_wave_counts([1, 0, 1])
    wait_until(lambda: window.viewport.scene.counts[1].get("wave") == 1)
    window.open_source(str(labeled_csv))
    wait_until(lambda: not window.history.events)
    window.pipeline.source_worker.replay.pause()
    wait_for_wave_counts([1, 0, 1, 0])


@pytest.mark.parametrize("method", ["escape", "close"])
def test_teach_cancelled_keeps_no_file(window, labeled_csv, qtbot, wait_until, method):
    drop_files(window, labeled_csv)
    wait_until(lambda: get_frame_time(window) >= 0)
    panel = window.workspace.teach_panel
    panel.name_edit.setText("bow")
    panel.start_button.click()
    wait_until(lambda: window.viewport.scene.prompt)
    if method == "close":
        window.close()
    else:
        qtbot.keyClick(window, Key.Key_Escape)
    wait_until(lambda: window.pipeline.recording_worker is None)
    assert not list(window.workspace.library.directory.iterdir())


def test_recording_write_error_is_not_reported_as_saved(paused_window, wait_until, monkeypatch):
    def raise_disk_full(*_):
        raise KinegraphError("No space left.")

    window = paused_window
    monkeypatch.setattr("capture.library.recorder.Recorder.add", raise_disk_full)
    window.toolbar.record_button.click()
    window.playback_controls.play_button.click()
    wait_until(lambda: window.banner.isVisible() and window.pipeline.recording_worker is None)
    assert "Saved" not in window.status_bar.currentMessage()
