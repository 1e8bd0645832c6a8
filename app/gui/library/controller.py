"""File operations of the Library page, and the dialogs that precede them."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from app.gui.library.export_dialog import ExportDialog
from app.gui.library.import_panel import ImportPanel
from app.gui.library.session_list import SessionList
from app.gui.tasks import TaskRunner
from app.runtime.child_process import run_in_child_process
from app.runtime.messages import WorkerOperation
from capture.errors import KinegraphError
from capture.formats.registry import SUFFIXES
from capture.library.library import Library, list_subjects
from capture.source import Source
from capture.sources.factory import open_source

_CANCEL_TIMEOUT_SECONDS = 1.0


class LibraryController(QObject):
    """Imports, exports, measures, relabels and deletes whole sessions."""

    about_to_modify = Signal()
    """Session files are about to be modified or moved, so open ones must be closed."""
    changed = Signal()
    """The library directory or its content may have changed."""

    def __init__(
        self,
        page: QWidget,
        library: Library,
        tasks: TaskRunner,
        import_panel: ImportPanel,
        session_list: SessionList,
    ) -> None:
        super().__init__(page)
        self._page = page
        self._library = library
        self._tasks = tasks
        self._session_list = session_list
        self._import_panel = import_panel
        import_panel.file_imported.connect(self.changed)

    def prompt_for_directory(self) -> None:
        """Ask for another library directory, and switch to it."""
        directory = QFileDialog.getExistingDirectory(
            self._page, "The library's folder", str(self._library.directory)
        )
        if directory:
            self.about_to_modify.emit()
            self._library.directory = Path(directory)
            self.changed.emit()

    def prompt_for_import(self) -> None:
        """Ask for files, and import them."""
        patterns = " ".join(f"*{suffix}" for suffix in SUFFIXES)
        name_filters = f"Recordings ({patterns});;All files (*)"
        paths, _ = QFileDialog.getOpenFileNames(self._page, "Import", "", name_filters)
        self.import_files(paths)

    def import_files(self, paths: Sequence[str]) -> None:
        """Import `paths` in a worker thread. A file that fails is reported and skipped."""
        self._import_panel.enqueue_files(paths)

    def prompt_for_export(self) -> None:
        """Ask for options and a directory, and export the target sessions in a child process."""
        if not (paths := self._list_target_paths()):
            return
        subjects = list_subjects(self._session_list.target_entries)
        dialog = ExportDialog(len(paths), subjects, self._page)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.accepted.connect(partial(self._start_export, paths, dialog))
        dialog.open()

    def prompt_for_report(self) -> None:
        """Ask for a file, and write the report on the target sessions in a worker thread."""
        if not (paths := self._list_target_paths()):
            return
        name, _ = QFileDialog.getSaveFileName(self._page, "Report", "report.html", "HTML (*.html)")
        if name:
            # The dialog has confirmed the replacement of only the name that was typed.
            has_suffix = name.lower().endswith((".html", ".htm"))
            output_path = Path(name if has_suffix else f"{name}.html")
            self._tasks.status_message.emit("Writing the report…")
            task = partial(_report_sessions, paths, output_path, overwrite=has_suffix)
            self._tasks.submit_task(task, self._report_completion)

    def prompt_for_measurement(self) -> None:
        """Ask for a directory, and write the target sessions' angles in a worker thread."""
        if (paths := self._list_target_paths()) and (
            directory := QFileDialog.getExistingDirectory(self._page, "Write the tables into")
        ):
            self._tasks.status_message.emit("Measuring…")
            task = partial(self._measure_sessions, paths, Library(directory))
            self._tasks.submit_task(task, self._report_completion)

    def prompt_for_relabel(self, old_label: str) -> None:
        """Ask for a new name, and rename `old_label` in every session."""
        new_label, accepted = QInputDialog.getText(
            self._page, "Relabel", "New name in all sessions", text=old_label
        )
        if accepted and new_label != old_label:
            self.relabel_action(old_label, new_label)

    def relabel_action(self, old_label: str, new_label: str) -> None:
        """Rename `old_label` in every session, in a worker thread."""

        def rename_labels(library: Library) -> str:
            with self._tasks.report_errors():
                return f"Renamed {library.relabel(old_label, new_label)} labels."
            return ""

        def show_result(message: str) -> None:
            self.about_to_modify.emit()  # A session that was opened meanwhile has stale labels.
            self._report_completion(message)

        self.about_to_modify.emit()
        self._tasks.status_message.emit("Renaming…")
        self._tasks.submit_task(
            partial(rename_labels, Library(self._library.directory)), show_result
        )

    def delete_selected_sessions(self) -> None:
        """Move the selected sessions to the trash."""
        if paths := [entry.path for entry in self._session_list.selected_entries]:
            self._close_session_files()
            with self._tasks.report_errors():
                self._library.remove(paths)
                self._tasks.status_message.emit(f"Moved {len(paths)} sessions to the trash.")
            self.changed.emit()

    def prompt_for_subject_removal(self) -> None:
        """After confirmation, move every session of the selected subject to the trash."""
        with self._tasks.report_errors():
            subject = self._prompt_for_subject()
            if subject and self._confirm_subject_removal(subject):
                self._close_session_files()
                session_count = len(self._library.remove_subject(subject))
                self._tasks.status_message.emit(f"Moved {session_count} sessions to the trash.")
        self.changed.emit()

    def _close_session_files(self) -> None:
        """Wait for the cancelled readers too, because Windows cannot move an open file."""
        self.about_to_modify.emit()
        self._tasks.wait_for_tasks(_CANCEL_TIMEOUT_SECONDS)

    def _start_export(self, paths: Sequence[Path], dialog: ExportDialog) -> None:
        format_name = dialog.format_combo.currentData()
        held_out = dialog.subject_list.checked_subjects
        use_codes = dialog.codes_checkbox.isChecked()
        has_key = use_codes and dialog.key_checkbox.isChecked()

        def export_sessions(parent: Library) -> str:
            from recognition.offline.dataset_export import export_dataset

            directory = parent.create_unique_path("", "export")
            key = parent.create_unique_path(".csv", f"{directory.name} key") if has_key else None
            export = partial(export_dataset, paths, directory, format_name)
            run_in_child_process(
                partial(export, held_out=held_out, use_codes=use_codes, key=key),
                WorkerOperation.EXPORTING,
            )
            return f"Wrote {len(paths)} sessions into {directory}."

        if parent_directory := QFileDialog.getExistingDirectory(self._page, "Export into"):
            self._tasks.status_message.emit("Exporting…")
            task = partial(export_sessions, Library(parent_directory))
            self._tasks.submit_task(task, self._report_completion)

    def _list_target_paths(self) -> list[Path]:
        """Return the paths of the target sessions, and report an error if there are none."""
        paths = [entry.path for entry in self._session_list.target_entries]
        if not paths:
            self._tasks.failed.emit("No session is listed; import or record one first.")
        return paths

    def _measure_sessions(self, paths: Sequence[Path], destination: Library) -> str:
        """Measure each session, skipping those that fail, and return a status message."""
        from recognition.measurement.tables import measure

        measured_count = 0
        for path in paths:
            with self._tasks.report_errors(), open_source(path) as source:
                measure(source, destination.create_unique_path(".csv", f"{path.stem} angles"))
                measured_count += 1
        return f"Measured {measured_count} of {len(paths)} sessions into {destination.directory}."

    def _prompt_for_subject(self) -> str | None:
        """Return the subject of the selected sessions, and ask if they have several."""
        subjects = list_subjects(self._session_list.selected_entries)
        if not subjects:
            raise KinegraphError("Select a session of the subject to remove.")
        if len(subjects) == 1:
            return subjects[0]
        subject, accepted = QInputDialog.getItem(
            self._page, "Remove subject", "Subject", subjects, 0, False
        )
        return subject if accepted else None

    def _confirm_subject_removal(self, subject: str) -> bool:
        buttons = QMessageBox.StandardButton
        question = (
            f"Move every session and video of {subject} to the trash?\n"
            "That includes sessions in which other subjects appear too.\n"
            "Models that were taught or trained from them stay."
        )
        dialog = QMessageBox(
            QMessageBox.Icon.Question,
            "Remove subject",
            question,
            buttons.Yes | buttons.No,
            self._page,
        )
        dialog.setTextFormat(Qt.TextFormat.PlainText)  # `subject` may contain markup.
        return dialog.exec() == buttons.Yes

    def _report_completion(self, message: str) -> None:
        self._tasks.status_message.emit(message)
        self.changed.emit()


def _report_sessions(session_paths: Sequence[Path], output_path: Path, overwrite: bool) -> str:
    """Write one report on all sessions, and return a status message."""
    from app.report.page import write_report

    def open_sources() -> Iterator[Source]:
        for path in session_paths:
            with open_source(path) as source:
                yield source

    write_report(open_sources(), output_path, overwrite=overwrite)
    return f"Wrote {output_path}."
