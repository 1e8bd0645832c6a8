"""The main window, which connects the application state and the pipeline to the widgets."""

import logging
from functools import partial
from pathlib import Path

from PySide6.QtCore import QDir, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeyEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QInputDialog,
    QMainWindow,
    QStackedWidget,
)

from app.gui.actions import (
    LAYER_ACTION_IDS,
    PAGE_ACTION_IDS,
    Scope,
    find_action_id,
)
from app.gui.ambiguity_dialog import AmbiguityDialog
from app.gui.import_model_dialog import CHECKPOINT_SUFFIXES, ImportModelDialog
from app.gui.inspector.page import InspectorPage
from app.gui.live.output_controller import OutputController
from app.gui.live.playback_controls import PlaybackControls
from app.gui.live.presentation import PresentationController
from app.gui.live.setup_panel import SetupPanel
from app.gui.live.viewport import Viewport
from app.gui.live_display import DisplayController
from app.gui.live_page import LivePage
from app.gui.log_handler import WindowLogHandler
from app.gui.menus import ActionHandler, MenuController, ToggleHandler
from app.gui.settings import load_state, save_state
from app.gui.setups import SETUPS_FILE_NAME, Setup
from app.gui.shortcut_dialog import ShortcutDialog
from app.gui.state import DEFAULT_MODEL, Page
from app.gui.status_bar import StatusBar
from app.gui.toolbar import MODEL_SUFFIXES, Toolbar
from app.gui.widgets import (
    Banner,
    create_overlay,
    create_stack,
    decode_qt_state,
    encode_qt_state,
)
from app.gui.workspace import Workspace
from app.rendering.history import ResultHistory
from app.runtime.messages import (
    DeviceFallback,
    FrameResult,
    Message,
    ModelLoaded,
    OutputFailed,
    RecordingClosed,
    SourceOpened,
    StatusMessage,
    VideoClosed,
    WorkerError,
    WorkerOperation,
)
from app.runtime.pipeline import Pipeline
from assets import ICON
from capture.address import is_address, redact_address
from capture.errors import KinegraphError
from capture.formats.labels_csv import LABELS_SUFFIX
from capture.skeleton.ambiguity import AmbiguousFileError
from capture.source import SourceOptions
from capture.sources.factory import is_path

logger = logging.getLogger(__name__)

_POLL_INTERVAL_MS = 3
_FIRST_PAINT_TIMEOUT_MS = 500
_DEFAULT_SCREEN_FRACTION = 0.94
_NO_SOURCE_HINT = "Choose a webcam or Kinect under Source, or drop a video or recording here."


class MainWindow(QMainWindow):
    """The top-level window. It polls the pipeline, so it never blocks on a file or on inference.

    Attributes:
        loaded_model: The message for the model in use, or None before the first has loaded.
    """

    def __init__(
        self,
        settings_path: Path,
        model_path: Path | str | None = None,
        options: SourceOptions | None = None,
    ) -> None:
        """Create the window and request the model.

        Args:
            settings_path: The state is restored from this file, and saved to it on close. The
                set-ups file is in the same directory.
            model_path: The model to load, as for `load_model`, or None for the one used last.
            options: Its `pose`, `weights`, `device` and `every_frame` apply to every source. Its
                other fields describe a single file and are not used.
        """
        super().__init__()
        options = options or SourceOptions()
        self._source_options = SourceOptions(
            pose=options.pose,
            weights=options.weights,
            device=options.device,
            every_frame=options.every_frame,
        )
        self._settings_path = settings_path
        self.state = load_state(settings_path)
        self.state.setParent(self)
        self.pipeline = Pipeline(options.device)
        self.loaded_model: ModelLoaded | None = None
        self._requested_model = DEFAULT_MODEL
        self._requested_options = self._source_options

        self._create_components()
        self._build_layout()
        self._create_menus()
        self._bind_state()
        self._connect_components()
        self._log_handler = WindowLogHandler(self)
        self._log_handler.signals.warning_logged.connect(self.status_bar.show_temporary_message)
        self._log_handler.attach_to_loggers()

        self._startup_model = self.state.last_model.value if model_path is None else str(model_path)
        self.load_model(self._startup_model)
        self._poll_timer = QTimer(
            self, interval=_POLL_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer
        )
        self._poll_timer.timeout.connect(self._poll_pipeline)
        self._poll_timer.start()
        # Loading the model would delay the first paint. The timer covers a window that starts
        # hidden and is never painted.
        start_worker = self.pipeline.recognition_worker.start
        self.viewport.painted.connect(start_worker, Qt.ConnectionType.SingleShotConnection)
        QTimer.singleShot(_FIRST_PAINT_TIMEOUT_MS, self, start_worker)

    @property
    def history(self) -> ResultHistory:
        """Recognition results for the current source and model."""
        return self.display.history

    def open_source(self, name: str, options: SourceOptions | None = None) -> None:
        """Switch to a source. On failure, the banner shows why and the current source continues."""
        self.banner.hide()
        if is_path(name):
            name = QDir.toNativeSeparators(name)  # On Windows too, Qt's dialogs return slashes.
        worker = self.pipeline.source_worker
        if worker and name == worker.name:  # The picker lists a camera by its redacted address.
            name = worker.unredacted_name
        self.display.show_hint(f"Opening {Path(redact_address(name)).name}…")
        self._requested_options = options or self._source_options
        self.pipeline.open_source(name, self._requested_options)

    def load_model(self, name: str) -> None:
        """Switch to a model, given as a path or as a key of `BUILT_IN_MODELS`."""
        self.banner.hide()
        self.status_bar.device_label.setText("loading the model…")
        self._requested_model = name
        self.pipeline.load_model(None if name == DEFAULT_MODEL else Path(name))

    def open_model(self, name: str) -> None:
        """Load a model as `load_model` does or, for a PyTorch checkpoint, offer to import it."""
        if not name.lower().endswith(CHECKPOINT_SUFFIXES):
            self.load_model(name)
            return
        dialog = ImportModelDialog(Path(name), self)
        dialog.imported.connect(self.load_model)
        dialog.open()

    def open_setup(self, setup: Setup, options: SourceOptions | None = None) -> None:
        """Apply the settings of `setup`, open its model and source, and offer its outputs.

        Args:
            setup: The set-up. If its source is an address, a dialog asks for the complete one.
            options: Its fields that are not at their default override the set-up's.
        """
        state = self.state
        state.page_index.set_value(Page.LIVE)
        state.apply_setup_settings(setup.settings, setup.model)
        is_loading = self.pipeline.pending_model_count > 0
        if setup.model != (self._requested_model if is_loading else state.active_model.value):
            self.load_model(setup.model)
        self.live_page.setup_panel.show_outputs(setup.outputs)
        self.live_page.output_offer_bar.offer_outputs(setup.outputs, state.osc_address.value)
        name = setup.source
        if is_address(name) and name == redact_address(name):
            prompt = "The complete address. A set-up stores neither its path nor a password."
            name, is_accepted = QInputDialog.getText(self, "Network camera", prompt, text=name)
            if not is_accepted:
                return
        self.open_source(name, setup.merge_source_options(options or self._source_options))

    # Construction

    def _create_components(self) -> None:
        state = self.state
        self.toolbar = Toolbar(state)
        self.banner = Banner()
        self.viewport = Viewport()
        self.playback_controls = PlaybackControls(state)
        self.status_bar = StatusBar()
        self.workspace = Workspace(state, self.pipeline, self.viewport, self._source_options)
        self.inspector = InspectorPage(self.pipeline)
        setups_path = self._settings_path.with_name(SETUPS_FILE_NAME)
        self.live_page = LivePage(
            state,
            self.viewport,
            self.playback_controls,
            self.inspector,
            self.workspace,
            SetupPanel(setups_path, state, self.pipeline, self.workspace.tasks),
        )
        self.presentation = PresentationController(self.pipeline, self.viewport)
        self.display = DisplayController(
            state, self.pipeline, self.live_page, self.presentation, self.status_bar
        )
        self.output_controller = OutputController(
            state, self.pipeline, self.viewport, self.workspace.library, self.workspace.tasks
        )

    def _build_layout(self) -> None:
        self.setWindowTitle("Kinegraph")
        self.setWindowIcon(QIcon(str(ICON)))
        self.setAcceptDrops(True)
        self._page_stack = QStackedWidget()
        for page in (self.live_page, self.workspace.library_page, self.workspace.train_page):
            self._page_stack.addWidget(page)
        self.setCentralWidget(
            create_stack(self.toolbar, create_overlay(self._page_stack, self.banner))
        )
        self.setStatusBar(self.status_bar)
        self.resize(self.screen().availableSize() * _DEFAULT_SCREEN_FRACTION)
        self.restoreGeometry(decode_qt_state(self.state.window_geometry.value))
        self.viewport.scene.hint = _NO_SOURCE_HINT

    def _create_menus(self) -> None:
        self.menus = MenuController(self.menuBar(), self.state, self._create_action_handlers())
        self.presentation.window.addActions(list(self.menus.actions.values()))
        self.workspace.record_panel.add_shortcuts(self.presentation.window, has_stop_key=False)
        # Queued, because the presentation window is still visible during its close event.
        for changed in (self.presentation.changed, self.output_controller.changed):
            changed.connect(self.menus.update_actions, Qt.ConnectionType.QueuedConnection)
        full_screen_action = self.menus.actions["full_screen"]
        full_screen_action.toggled.connect(self.toolbar.present_button.setChecked)
        self.toolbar.present_button.clicked.connect(full_screen_action.trigger)

    def _create_action_handlers(self) -> dict[str, ActionHandler]:
        """Return the handler of each menu action, by its id in the action table."""
        state = self.state
        handlers: dict[str, ActionHandler] = {
            "open_source": self.toolbar.source_picker.open_file_dialog,
            "open_model": self.toolbar.model_picker.open_file_dialog,
            "quit": self.close,
            "next_layout": state.select_next_layout,
            "mirror": ToggleHandler.from_observable(state.mirror),
            "skeleton_only": ToggleHandler.from_observable(state.skeleton_only),
            "show_counts": ToggleHandler.from_observable(state.show_counts),
            "show_raw": ToggleHandler.from_observable(state.show_raw),
            "show_graph": ToggleHandler.from_observable(state.show_graph),
            "show_panel": ToggleHandler.from_observable(state.show_panel),
            "show_inspector": state.toggle_inspector,
            "show_settings": ToggleHandler.from_observable(state.show_settings),
            "loop": ToggleHandler.from_observable(state.loop),
            "show_shortcuts": lambda: ShortcutDialog(self).show(),
            **self.live_page.create_action_handlers(),
            **self.display.create_action_handlers(),
            **self.output_controller.create_action_handlers(),
        }
        for index, action_id in enumerate(LAYER_ACTION_IDS):
            handlers[action_id] = partial(state.select_layer, index)
        for index, action_id in enumerate(PAGE_ACTION_IDS):
            handlers[action_id] = partial(state.page_index.set_value, index)
        return handlers

    def _bind_state(self) -> None:
        state = self.state
        state.page_index.bind(self._show_page)
        state.preprocessing_changed.connect(self._apply_preprocessing)
        state.detection_settings_changed.connect(self._apply_detection_settings)
        self._apply_preprocessing()

    def _connect_components(self) -> None:
        page = self.live_page
        self.toolbar.source_picker.selected.connect(self.open_source)
        self.toolbar.model_picker.selected.connect(self.open_model)
        page.sensor_bar.sensor_selected.connect(self.open_source)
        page.sensor_bar.file_requested.connect(self.toolbar.source_picker.open_file_dialog)
        self.toolbar.record_button.clicked.connect(self._toggle_recording)
        self.workspace.recording_controller.changed.connect(self._show_recording)
        page.setup_panel.setup_selected.connect(self.open_setup)
        page.output_offer_bar.accepted.connect(self.output_controller.start_outputs)
        self.display.frame_changed.connect(self.output_controller.add_video_frame)
        self.output_controller.changed.connect(
            lambda: self.status_bar.show_outputs(self.output_controller.summary)
        )
        self.workspace.model_created.connect(self._activate_created_model)
        for tasks in (
            self.workspace.tasks,
            self.inspector.controller.tasks,
            page.measurement.tasks,
        ):
            tasks.failed.connect(self.banner.show_message)
            tasks.error_cleared.connect(self.banner.hide)
            tasks.status_message.connect(self.status_bar.show_temporary_message)

    # State changes and user actions

    def _apply_preprocessing(self) -> None:
        self.pipeline.preprocessing = self.state.preprocessing

    def _apply_detection_settings(self) -> None:
        if self.loaded_model:
            settings = self.state.detection_settings
            self.pipeline.recognition_worker.spotting = (self.loaded_model.model, settings)

    def _show_page(self, index: int) -> None:
        page = Page(index)
        self.banner.hide()
        self._page_stack.setFocus()  # Otherwise Qt would pass the focus to an arbitrary control.
        self._page_stack.setCurrentIndex(page if page is not Page.INSPECT else Page.LIVE)
        if page.shows_source:
            self.live_page.show_page(page)

    def _toggle_recording(self) -> None:
        self.workspace.record_panel.toggle_recording()
        self._show_recording()  # The button has toggled even if the recording did not start.

    def _show_recording(self) -> None:
        self.toolbar.show_recording(self.workspace.recording_controller.is_recording)

    def _activate_created_model(self, path: str) -> None:
        self.load_model(path)
        self.state.page_index.set_value(Page.LIVE)

    # Pipeline messages

    def _poll_pipeline(self) -> None:
        for message in self.pipeline.poll_messages():
            self.display.invalidate_panels()
            self._dispatch_message(message)
        self.display.paint_when_due()

    def _dispatch_message(self, message: Message) -> None:
        match message:
            case FrameResult():
                self.display.add_result(message)
            case SourceOpened():
                self._handle_source_opened(message)
            case ModelLoaded():
                self._handle_model_loaded(message)
            case DeviceFallback():
                self.banner.show_message(message.message)
                self.status_bar.device_label.setText("CPU")
            case StatusMessage():
                self._handle_status_message(message)
            case RecordingClosed():
                self.workspace.recording_controller.handle_recording_closed(message)
            case VideoClosed():
                self.output_controller.handle_video_closed(message)
            case OutputFailed():
                self.output_controller.handle_output_failed(message.output)
                self.banner.show_message(message.message)
            case WorkerError():
                self._handle_worker_error(message)

    def _handle_source_opened(self, message: SourceOpened) -> None:
        worker = message.worker
        info = worker.replay.source.info
        self.display.reset_history()
        self.state.set_source(worker.name if is_path(worker.name) else info.name)
        self.setWindowTitle(f"{info.name} - Kinegraph")
        self.playback_controls.set_replay(worker.replay)
        self.status_bar.show_source(info)
        self.presentation.lock_person(None)
        self.live_page.sensor_bar.update_for_source(info)
        self.inspector.controller.reset_source()
        is_loading = self.pipeline.pending_model_count > 0
        self.viewport.scene.hint = "Loading the model…" if is_loading else "No frames yet"
        self.viewport.show_frame(None)

    def _handle_model_loaded(self, message: ModelLoaded) -> None:
        model = message.model
        self.loaded_model = message
        self.display.set_model(model)
        self.workspace.set_model(model)
        self.inspector.set_model(model)
        self.status_bar.device_label.setText(message.device.upper())
        name = str(message.path or DEFAULT_MODEL)
        self.state.set_model(name, model.labels, model.preprocessing, message.graph_layer_count)
        self.playback_controls.repeat_paused_frame()

    def _handle_status_message(self, status: StatusMessage) -> None:
        if status.is_opening:
            self.display.show_hint(status.message)
        self.status_bar.show_temporary_message(status.message)

    def _handle_worker_error(self, error: WorkerError) -> None:
        text = error.message
        if isinstance(cause := error.cause, AmbiguousFileError):
            self.display.show_hint(_NO_SOURCE_HINT)
            dialog = AmbiguityDialog(cause, self._requested_options, self)
            dialog.resolved.connect(partial(self.open_source, str(cause.path)))
            dialog.open()
            return
        if error.activity is not WorkerOperation.LOADING_MODEL:
            self.display.show_hint(_NO_SOURCE_HINT)
        elif self.loaded_model is None and self._startup_model != DEFAULT_MODEL:
            self._startup_model = DEFAULT_MODEL
            self.load_model(DEFAULT_MODEL)
            text += " The shipped model is used instead."
        else:
            device_text = self.loaded_model.device.upper() if self.loaded_model else "no model"
            self.status_bar.device_label.setText(device_text)
        self.banner.show_message(text)

    # Qt events

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Press the focused control on Enter. Space cannot, since it plays and pauses."""
        is_enter = find_action_id(Scope.FOCUS, event) == "activate"
        focused_widget = self.focusWidget()
        if is_enter and isinstance(focused_widget, QAbstractButton):
            focused_widget.click()
        elif is_enter and isinstance(focused_widget, QComboBox) and not focused_widget.isEditable():
            focused_widget.showPopup()
        else:
            super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Accept local files."""
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        """Import the files on the Library page; elsewhere, open each as a model or a source."""
        paths = [url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()]
        if len(paths) > 1:  # The reader of a recording finds its sidecar labels by itself.
            paths = [path for path in paths if not path.lower().endswith(LABELS_SUFFIX)]
        if self.workspace.library_page.isVisible():
            self.workspace.library_page.controller.import_files(paths)
            return
        for path in paths:
            if path.lower().endswith(MODEL_SUFFIXES):
                self.open_model(path)
            else:
                self.open_source(path)

    def closeEvent(self, event: QCloseEvent) -> None:
        """Save the state, finish the open files and stop the workers."""
        self._poll_timer.stop()
        self._log_handler.detach_from_loggers()
        self._save_settings()
        self.presentation.window.close()
        self.output_controller.stop_video(wait=True)
        self.workspace.close_pages()
        self.pipeline.close()
        for message in self.pipeline.poll_messages():
            if isinstance(message, RecordingClosed):
                self.workspace.recording_controller.discard_if_unused(message)

    def _save_settings(self) -> None:
        self.state.window_geometry.set_value(encode_qt_state(self.saveGeometry()))
        self.live_page.store_splitter_states()
        try:
            save_state(self.state, self._settings_path)
        except (KinegraphError, OSError) as error:
            logger.warning("The settings were not saved: %s", error)
