"""The Library page: the session list on the left, and the label editor on the right."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit, QStackedWidget, QVBoxLayout, QWidget

from app.gui.library.controller import LibraryController
from app.gui.library.editor import SessionEditor
from app.gui.library.import_panel import ImportPanel
from app.gui.library.session_list import SessionList, count_actions, create_table_row
from app.gui.tasks import TaskRunner
from app.gui.widgets import create_button, create_label, create_row, create_splitter, create_table
from app.rendering.theme import em_to_pixels
from capture.formats.session import Session
from capture.formats.session_writer import SessionWriter
from capture.library.library import Library, SessionEntry
from capture.source import SourceOptions

_ACTION_COLUMN_WIDTHS_EM = {"Action": 13, "Labels": 5.5, "Subjects": 5.5}
_SIDEBAR_WIDTH_EM = 30
_EDITOR_WIDTH_EM = 70
_INVITATION = (
    "The library is empty.\n\n"
    "Drop videos or skeleton files here, or record a session on the Live page."
)


class LibraryPage(QWidget):
    """Browses and edits the library. It rescans the directory whenever it is shown.

    Attributes:
        pending_selection: Session to select at the next reload.
    """

    teach_requested = Signal(list)
    """The labels of these session paths should be added to the current model."""

    def __init__(self, library: Library, tasks: TaskRunner, options: SourceOptions) -> None:
        super().__init__()
        self._library = library
        self._tasks = tasks
        self._last_selected_path: Path | None = None
        self.pending_selection: Path | None = None

        self.session_list = SessionList()
        self.editor = SessionEditor(tasks)
        self.import_panel = ImportPanel(library, tasks, options)
        self.controller = LibraryController(
            self, library, tasks, self.import_panel, self.session_list
        )
        self.invitation = self._create_invitation()
        self._content_stack = QStackedWidget()
        self._content_stack.addWidget(self.editor)
        self._content_stack.addWidget(self.invitation)
        self.action_table = create_table(*_ACTION_COLUMN_WIDTHS_EM)
        for column, width in enumerate(_ACTION_COLUMN_WIDTHS_EM.values()):
            self.action_table.setColumnWidth(column, em_to_pixels(width))
        self.subject_edit = QLineEdit()
        self.notes_edit = QLineEdit()
        self.directory_label = create_label(muted=True)
        self.directory_label.setMinimumWidth(1)  # A long path must not widen the sidebar.
        self.teach_button = create_button(
            "Teach", "Add these sessions' labels to the model in use", self._request_teaching
        )

        editor_width = em_to_pixels(_EDITOR_WIDTH_EM)
        splitter = create_splitter(
            Qt.Orientation.Horizontal, self._create_sidebar(), self._content_stack, editor_width
        )
        splitter.setStretchFactor(0, 0)
        splitter.setStretchFactor(1, 1)
        splitter.setSizes([em_to_pixels(_SIDEBAR_WIDTH_EM), editor_width])
        create_row(splitter, parent=self).setContentsMargins(0, 0, 0, 0)
        self._connect_signals()

    def showEvent(self, event: QShowEvent) -> None:
        """Reload the sessions."""
        self.reload_sessions()

    def reload_sessions(self) -> None:
        """Rescan the library directory, and apply `pending_selection`."""
        self.directory_label.setText(str(self._library.directory))
        entries = self._library.entries(self._tasks.failed.emit)
        self.editor.library_paths = [entry.path for entry in entries]
        self._content_stack.setCurrentWidget(self.editor if entries else self.invitation)
        self.session_list.set_entries(entries)
        if self.pending_selection:
            self.session_list.select_session(self.pending_selection)
        self.pending_selection = None

    def close_sessions(self) -> None:
        """Close the open session, and discard the proposals of all sessions."""
        self.editor.proposal_bar.discard_all()
        self.editor.open_session(None)

    def _open_for_review(self, path: Path) -> None:
        self.session_list.select_session(path)
        self.editor.select_proposal(0)
        self.editor.timeline.setFocus()

    def _create_invitation(self) -> QWidget:
        button = create_button(
            "Import files…", "Choose recordings", self.controller.prompt_for_import
        )
        label = create_label(_INVITATION)
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        invitation = QWidget()
        layout = QVBoxLayout(invitation)
        layout.addStretch()
        layout.addWidget(label)
        layout.addWidget(button, alignment=Qt.AlignmentFlag.AlignCenter)
        layout.addStretch()
        return invitation

    def _create_sidebar(self) -> QWidget:
        controller = self.controller
        directory_row = create_row(
            self.directory_label,
            None,
            create_button("Folder…", "Use another", controller.prompt_for_directory),
        )
        metadata_row = create_row(
            create_label("Subject", muted=True),
            self.subject_edit,
            create_label("Notes", muted=True),
            self.notes_edit,
        )
        transfer_row = create_row(
            create_button(
                "Import…", "Copy in videos' and files' skeletons", controller.prompt_for_import
            ),
            create_button(
                "Export…", "Save the sessions for other software", controller.prompt_for_export
            ),
            self.teach_button,
        )
        results_row = create_row(
            create_button(
                "Measure…", "Save joint angles and repetitions", controller.prompt_for_measurement
            ),
            create_button(
                "Report…", "Save a printable page on the sessions", controller.prompt_for_report
            ),
        )
        edit_row = create_row(
            create_button(
                "Relabel…", "Rename the selected action in all sessions", self._relabel_action
            ),
            create_button(
                "Delete",
                "Move the selected sessions to the trash",
                controller.delete_selected_sessions,
            ),
            create_button(
                "Remove subject…", "Trash all their sessions", controller.prompt_for_subject_removal
            ),
        )
        sidebar = QWidget()
        layout = QVBoxLayout(sidebar)
        layout.addLayout(directory_row)
        layout.addWidget(self.session_list, stretch=3)
        layout.addWidget(self.import_panel)
        layout.addLayout(metadata_row)
        layout.addWidget(self.action_table, stretch=2)
        layout.addLayout(transfer_row)
        layout.addLayout(results_row)
        layout.addLayout(edit_row)
        return sidebar

    def _connect_signals(self) -> None:
        self.session_list.changed.connect(self._show_selection)
        self.session_list.table.itemActivated.connect(lambda: self.editor.timeline.setFocus())
        self.editor.changed.connect(self._update_open_entry)
        self.controller.about_to_modify.connect(self.close_sessions)
        self.editor.proposal_bar.session_requested.connect(self._open_for_review)
        self.controller.changed.connect(self.reload_sessions)
        for field in (self.subject_edit, self.notes_edit):
            field.editingFinished.connect(self._save_metadata)

    def _update_open_entry(self) -> None:
        """Reread the row and the fields of the open session, without a directory scan."""
        if path := self.editor.path:
            with self._tasks.report_errors():
                with Session(path) as session:
                    entry = SessionEntry(path, session.info)
                self._show_metadata(entry)
                self.session_list.update_entry(entry)

    def _show_metadata(self, entry: SessionEntry | None) -> None:
        self.subject_edit.setText(entry.info.subject if entry else "")
        self.notes_edit.setText(entry.info.notes if entry else "")

    def _show_selection(self) -> None:
        """Update the action table, and open the selected session if there is exactly one."""
        selected_entries = self.session_list.selected_entries
        counts_by_action = count_actions(self.session_list.visible_entries)
        self.action_table.clear()
        self.action_table.addTopLevelItems(
            [create_table_row(action, *counts) for action, counts in counts_by_action.items()]
        )
        self.editor.completion_model.setStringList(sorted(counts_by_action))
        entry = selected_entries[0] if len(selected_entries) == 1 else None
        path = entry.path if entry else None
        if path and self._last_selected_path not in (None, path):
            self._tasks.error_cleared.emit()
        self._last_selected_path = path
        if path != self.editor.path:
            self.editor.open_session(path)
            self._show_metadata(entry)
        for field in (self.subject_edit, self.notes_edit):
            field.setEnabled(entry is not None)

    def _save_metadata(self) -> None:
        # An unmodified field may be older than another process's edit, so it is not written.
        subject = self.subject_edit.text().strip() if self.subject_edit.isModified() else None
        notes = self.notes_edit.text() if self.notes_edit.isModified() else None
        if self.editor.path and (subject, notes) != (None, None):
            with self._tasks.report_errors():
                with SessionWriter(self.editor.path) as writer:
                    writer.set_metadata(subject, notes)
                self._update_open_entry()

    def _relabel_action(self) -> None:
        if item := self.action_table.currentItem():
            self.controller.prompt_for_relabel(item.text(0))
        else:
            self._tasks.failed.emit("Choose the action to rename in the list of actions.")

    def _request_teaching(self) -> None:
        entries = self.session_list.target_entries
        self.teach_requested.emit([entry.path for entry in entries if entry.info.labels])
