"""A searchable table of the library's sessions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from app.gui.widgets import create_table
from app.rendering.theme import em_to_pixels
from capture.library.library import SessionEntry, get_subject_key

_COLUMN_WIDTHS_EM = {"Session": 11.5, "Subject": 6, "Seconds": 5.5, "Labels": 4}


class ActionCounts(NamedTuple):
    """The number of labels of one action, and of distinct subjects who perform it."""

    label_count: int
    subject_count: int


def count_actions(entries: list[SessionEntry]) -> dict[str, ActionCounts]:
    """Count labels and subjects per action. Subject names are compared case-insensitively."""
    label_counts = Counter(segment.label for entry in entries for segment in entry.info.labels)
    action_subject_pairs = {
        (segment.label, get_subject_key(entry.info.get_subject(segment.person)))
        for entry in entries
        for segment in entry.info.labels
    }
    subject_counts = Counter(action for action, _ in action_subject_pairs)
    return {
        action: ActionCounts(label_count, subject_counts[action])
        for action, label_count in label_counts.items()
    }


def create_table_row(*cells: str | int) -> QTreeWidgetItem:
    """Create a row that keeps the type of each cell, so that integers sort numerically."""
    item = QTreeWidgetItem()
    _set_cells(item, cells)
    return item


def _set_cells(item: QTreeWidgetItem, cells: Sequence[str | int]) -> None:
    for column, cell in enumerate(cells):
        item.setData(column, Qt.ItemDataRole.DisplayRole, cell)


class SessionList(QWidget):
    """A search field above a multi-selection table of sessions."""

    changed = Signal()
    """The visible or the selected entries have changed."""

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[Path, tuple[SessionEntry, QTreeWidgetItem]] = {}
        self.search_edit = QLineEdit(clearButtonEnabled=True)
        self.search_edit.setPlaceholderText("Search names, subjects, notes and actions")
        self.search_edit.textChanged.connect(self._apply_filter)
        self.table = create_table(*_COLUMN_WIDTHS_EM)
        self.table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.table.itemSelectionChanged.connect(self.changed)
        for column, width in enumerate(_COLUMN_WIDTHS_EM.values()):
            self.table.setColumnWidth(column, em_to_pixels(width))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.search_edit)
        layout.addWidget(self.table)

    @property
    def visible_entries(self) -> list[SessionEntry]:
        """The entries that match the search query."""
        return [entry for entry, item in self._rows.values() if not item.isHidden()]

    @property
    def selected_entries(self) -> list[SessionEntry]:
        """The entries that are both visible and selected."""
        return [
            entry
            for entry, item in self._rows.values()
            if item.isSelected() and not item.isHidden()
        ]

    @property
    def target_entries(self) -> list[SessionEntry]:
        """The selected entries, or all visible ones if none is selected."""
        return self.selected_entries or self.visible_entries

    def set_entries(self, entries: list[SessionEntry]) -> None:
        """Replace all rows, preserving the selection by path."""
        selected_paths = {entry.path for entry in self.selected_entries}
        self.table.blockSignals(True)
        self._rows = {
            entry.path: (entry, create_table_row(*_list_cells(entry))) for entry in entries
        }
        self.table.clear()
        self.table.addTopLevelItems([item for _, item in self._rows.values()])
        for path in selected_paths.intersection(self._rows):
            _, item = self._rows[path]
            item.setSelected(True)
        self.table.blockSignals(False)
        self._apply_filter()

    def update_entry(self, entry: SessionEntry) -> None:
        """Show `entry` in the existing row of its path."""
        _, item = self._rows[entry.path]
        self._rows[entry.path] = (entry, item)
        _set_cells(item, _list_cells(entry))
        item.setHidden(not entry.matches_query(self.search_edit.text()))
        self.changed.emit()

    def select_session(self, path: Path) -> None:
        """Clear the search query and select the session at `path`, if it has a row."""
        if path in self._rows:
            self.search_edit.clear()
            _, item = self._rows[path]
            self.table.setCurrentItem(item)

    def _apply_filter(self) -> None:
        query = self.search_edit.text()
        for entry, item in self._rows.values():
            item.setHidden(not entry.matches_query(query))
        self.changed.emit()


def _list_cells(entry: SessionEntry) -> list[str | int]:
    subjects = ", ".join(entry.info.subjects)
    return [entry.path.stem, subjects, round(entry.duration_seconds), len(entry.info.labels)]
