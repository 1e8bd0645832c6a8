"""Opening the main window and running its event loop from a benchmark."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from app.benchmarks.harness import BenchmarkConfig
from app.gui.main_window import MainWindow
from app.gui.settings import save_state
from app.gui.state import AppState
from app.process import check_display, shorten_switch_interval
from app.rendering.theme import apply_theme
from capture.errors import KinegraphError

_WINDOW_SIZE = (1920, 1080)
_POLL_INTERVAL_SECONDS = 0.01


@contextmanager
def open_window(config: BenchmarkConfig) -> Iterator[MainWindow]:
    """Open the main window with temporary settings and library, and wait for its model."""
    check_display()
    shorten_switch_interval()
    if QApplication.instance() is None:
        apply_theme(QApplication(["kinegraph"]))
    settings_path = config.temporary_directory / "window.json"
    state = AppState()
    state.library_directory.set_value(str(config.temporary_directory / "library"))
    save_state(state, settings_path)
    window = MainWindow(settings_path, config.model_path, config.options)
    window.resize(*_WINDOW_SIZE)
    window.show()
    try:
        wait_until(window, lambda: window.loaded_model)
        yield window
    finally:
        window.close()


@contextmanager
def repeat_in_background(window: MainWindow, task: Callable[[], object]) -> Iterator[None]:
    """Repeat `task` in a worker thread of `window` until the block ends."""
    stop_event = threading.Event()

    def repeat_task() -> None:
        while not stop_event.is_set():
            task()

    window.workspace.tasks.submit_task(repeat_task, lambda _: None)
    try:
        yield
    finally:
        stop_event.set()
    wait_until(window, lambda: not window.workspace.tasks.pending_count)


def run_event_loop(seconds: float) -> None:
    """Process Qt events for `seconds`."""
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def wait_until(window: MainWindow, condition: Callable[[], object]) -> None:
    """Process Qt events until `condition` returns a true value.

    Raises:
        KinegraphError: If `window` shows an error banner in the meantime.
    """
    while not condition():
        run_event_loop(_POLL_INTERVAL_SECONDS)
        if window.banner.isVisible():
            raise KinegraphError(window.banner.message_label.text())
