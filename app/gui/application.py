"""Starting Qt and showing the main window."""

import logging
import os
import signal
import sys
from functools import partial
from pathlib import Path
from types import TracebackType

from PySide6.QtWidgets import QApplication  # Before pyqtgraph, which would look for PyQt first.

from app.gui.main_window import MainWindow
from app.gui.settings import get_settings_path
from app.gui.setups import Setup, override_setup
from app.outputs.osc import DEFAULT_PORT
from app.process import shorten_switch_interval
from app.rendering.theme import apply_theme
from capture.source import SourceOptions

logger = logging.getLogger(__name__)

_INSPECTOR_TIMEOUT_SECONDS = 2.0


def run_window(
    source: str,
    options: SourceOptions,
    model: Path | None,
    osc: str | None,
    osc_skeletons: bool,
    setup: Setup | None = None,
) -> int:
    """Show the main window until it is closed.

    Args:
        source: Name or path of the source to open.
        options: Options for that source. The pose estimator and device also apply to later ones.
        model: Model file, or None for the one used last.
        osc: Port or HOST:PORT to send OSC messages to, or None.
        osc_skeletons: Whether to send skeletons too. Without `osc`, the default port is used.
        setup: A set-up to open. The other arguments override it.

    Returns:
        The exit status.
    """
    shorten_switch_interval()
    application = QApplication(["kinegraph"])
    apply_theme(application)
    window = MainWindow(get_settings_path(), model or (setup.model if setup else None), options)
    sys.excepthook = partial(_report_uncaught_exception, window)
    signal.signal(signal.SIGINT, lambda *_: window.close())
    window.show()
    if setup:
        window.open_setup(override_setup(setup, source, model), options)
    else:
        window.open_source(source, options)
    if osc_skeletons:
        window.state.osc_skeletons.set_value(True)
    if osc or osc_skeletons:
        window.output_controller.set_osc_address(osc or str(DEFAULT_PORT))
    exit_status = application.exec()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    window.workspace.tasks.wait_for_tasks()  # These tasks write files, so there is no timeout.
    if not window.inspector.controller.tasks.wait_for_tasks(_INSPECTOR_TIMEOUT_SECONDS):
        # Averaging over a dataset can take minutes and writes nothing, and the thread pool's
        # destructor would wait for it.
        logging.shutdown()
        os._exit(exit_status)
    return exit_status


def _report_uncaught_exception(
    window: MainWindow,
    error_type: type[BaseException],
    error: BaseException,
    traceback: TracebackType | None,
) -> None:
    logger.error("Unexpected error", exc_info=(error_type, error, traceback))
    window.banner.show_message(f"Unexpected error: {error!r}")
