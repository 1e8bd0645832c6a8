"""Fixtures for the command line and the main window."""

import pytest
from PySide6.QtCore import QCoreApplication, QEvent
from PySide6.QtWidgets import QWidget

from app.cli.main import main
from app.gui.main_window import MainWindow
from app.gui.tasks import TaskRunner
from app.rendering.theme import apply_theme
from kinegraph import SourceOptions
from tests.app.helpers import LEFT_BUTTON, OscReceiver, drop_files, get_frame_time

_TASK_TIMEOUT_SECONDS = 30

TIMEOUT_MS = 30_000
MAX_LAYOUT_DEPTH = 12


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command and returns (exit status, stdout, stderr)."""

    def run_command(*arguments):
        exit_status = main([str(argument) for argument in arguments])
        return exit_status, *capsys.readouterr()

    return run_command


@pytest.fixture
def create_window(qtbot, qapp, tmp_path, model_file):
    """A function that opens a window and waits for its model. All share one settings file."""
    if not qapp.styleSheet():
        apply_theme(qapp)

    def open_window(model=model_file, options=None):
        settings_path = tmp_path / "settings" / "window.json"
        window = MainWindow(settings_path, model, options or SourceOptions(device="cpu"))
        qtbot.addWidget(window)
        with qtbot.waitActive(window):
            window.show()
            window.activateWindow()
        qtbot.waitUntil(lambda: window.loaded_model is not None, timeout=TIMEOUT_MS)
        return window

    return open_window


@pytest.fixture
def window(create_window):
    """A main window at the size of a laptop screen."""
    window = create_window()
    window.resize(1366, 700)
    return window


@pytest.fixture
def wait_until(qtbot):
    """A function that waits for a condition and then for all pending layout changes."""

    def wait_for_condition(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)
        for _ in range(MAX_LAYOUT_DEPTH):  # Each pass propagates one level towards the window.
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)

    return wait_for_condition


@pytest.fixture
def paused_window(window, labeled_csv, qtbot, wait_until):
    """The window, paused during the "wave" action, with all panels up to date."""
    drop_files(window, labeled_csv)
    wait_until(lambda: (reading := window.history.focused_reading) and reading.state == "acting")
    qtbot.mouseClick(window.playback_controls.play_button, LEFT_BUTTON)
    wait_until(
        lambda: (
            window.history.motion_samples[-1].time == get_frame_time(window)
            and window.live_page.side_panel.score_bars.rows[0][0] == "wave"
        )
    )
    qtbot.wait(150)
    wait_until(lambda: not window.display.stale_panels)
    return window


@pytest.fixture
def osc_receiver():
    """An OSC receiver on a free loopback port."""
    receiver = OscReceiver()
    with receiver.socket:
        yield receiver


@pytest.fixture
def tasks(qapp):
    """A task runner, whose `errors` are the messages that a banner would show."""
    if not qapp.styleSheet():
        apply_theme(qapp)
    owner = QWidget()
    runner = TaskRunner(owner)
    runner.errors = []
    runner.failed.connect(runner.errors.append)
    runner.error_cleared.connect(runner.errors.clear)
    yield runner
    assert runner.wait_for_tasks(_TASK_TIMEOUT_SECONDS)
